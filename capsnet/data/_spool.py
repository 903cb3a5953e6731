"""Rows that were decoded once: in memory while they are few, and else in a temporary file."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from capsnet.data._rows import CHUNK_BYTES, AnyRows, Rows, row_bytes, stretches
from capsnet.errors import InputError

_MOST_BYTES_IN_MEMORY = 64 << 20


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "capsnet"


class Spool:
    """Takes blocks of rows with `add`, and gives them all back with `finish`."""

    def __init__(self, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._none = np.empty((0, *row_shape), dtype)
        self._held = bytearray()
        self._file: IO[bytes] | None = None
        self._count = 0

    def add(self, block: NDArray[Any]) -> None:
        if block.shape[1:] != self._none.shape[1:]:
            raise ValueError(f"expected rows of shape {self._none.shape[1:]}, got {block.shape}")
        self._held += np.ascontiguousarray(block, self._none.dtype).tobytes()
        self._count += len(block)
        if len(self._held) > (CHUNK_BYTES if self._file else _MOST_BYTES_IN_MEMORY):
            self._write()

    def finish(self) -> AnyRows:
        shape = (self._count, *self._none.shape[1:])
        if self._file is None:
            return np.frombuffer(self._held, self._none.dtype).reshape(shape)
        self._write()
        return _Spooled(self, self._file, shape, self._none)

    def _write(self) -> None:
        with _explaining_disk():
            if self._file is None:
                self._file = _nameless_file()
                weakref.finalize(self, self._file.close)
            rest = memoryview(self._held)
            while rest:
                rest = rest[self._file.write(rest) :]
        self._held = bytearray()


class _Spooled(Rows):
    """Read and not mapped, since mapped pages would count as the process's memory."""

    def __init__(self, owner: Spool, file: Any, shape: tuple[int, ...], none: NDArray[Any]) -> None:
        super().__init__(shape, none.dtype, max(1, CHUNK_BYTES // row_bytes(none)))
        self._owner, self._file = owner, file  # The file closes with its owner.
        self._lock = threading.Lock()

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        size = row_bytes(self)
        out = np.empty(len(rows) * size, np.uint8)
        with self._lock:
            for start, stop in stretches(np.diff(rows) != 1):
                self._file.seek(int(rows[start]) * size)
                rest = out[start * size : stop * size]
                while rest.size:
                    if not (done := self._file.readinto(rest)):
                        raise OSError("the temporary file of decoded images was cut short")
                    rest = rest[done:]
        return out.view(self.dtype).reshape(len(rows), *self.shape[1:])


def _nameless_file() -> IO[bytes]:
    """A file that is gone when the process is. /tmp is often memory, so the cache comes first."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder(), buffering=0)
    except (OSError, RuntimeError):
        return tempfile.TemporaryFile(buffering=0)


@contextmanager
def _explaining_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot keep the decoded images in {cache_folder()}: {error.strerror}. Free some "
            "space, point XDG_CACHE_HOME to a larger disk, or lower --image-size."
        ) from error
