"""A new HDF5 file on a disk that may fill up, which HDF5 itself answers with a crash."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py


@contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """Writes through a Python file, so that a failure is an OSError."""
    with path.open("wb+") as raw:
        guarded = _Guarded(raw)
        with h5py.File(guarded, "w") as file:
            try:
                yield file
            finally:
                guarded.is_closing = True
        if guarded.error:
            raise guarded.error


class _Guarded:
    """Holds back errors while HDF5 closes the file: if that fails, 1.14 crashes at the exit."""

    def __init__(self, raw: BinaryIO) -> None:
        self._raw = raw
        self.is_closing = False
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._raw, name)

        def call(*args: Any) -> Any:
            try:
                return method(*args)
            except OSError as error:
                if not self.is_closing:
                    raise
                self.error = self.error or error
                return 0

        return call
