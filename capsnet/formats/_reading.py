"""What the readers share: opening a file, and reading no more than it really holds."""

import gzip
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError

Stream: TypeAlias = IO[bytes] | BufferedIOBase

FETCH_AGAIN = "Copy, download or save it again."
_CHUNK_BYTES = 1 << 20


def damaged(name: object, cause: object) -> InputError:
    return InputError(f"{name} is damaged or cut off ({cause}). {FETCH_AGAIN}")


def unreadable(path: Path, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path} does not exist. Check the path.")
    cause = error.strerror or error
    return InputError(f"cannot read {path} ({cause}). Check the path and its permissions.")


def list_folder(folder: Path) -> list[Path]:
    """What `folder` holds, in name order."""
    try:
        return sorted(folder.iterdir(), key=lambda path: path.name)
    except OSError as error:
        raise unreadable(folder, error) from error


@contextmanager
def open_file(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, with the system's errors turned into `InputError`."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise unreadable(path, error) from error


@contextmanager
def open_unzipped(path: Path) -> Iterator[Stream]:
    """The bytes of a file, decompressed if they are gzip. Browsers unpack without renaming."""
    with open_file(path) as file:
        is_gzip = file.read(3) == b"\x1f\x8b\x08"
        file.seek(0)
        if not is_gzip:
            yield file
            return
        try:
            with gzip.GzipFile(fileobj=file) as unzipped:
                yield unzipped
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise damaged(path, f"{error}, by byte {file.tell():,}") from error


def unzipped_suffix(path: Path) -> str:
    """In lower case, and without any ".gz" after it."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_up_to(stream: Stream, size: int) -> bytearray:
    """At most `size` bytes. Memory grows with what arrives, so a false `size` costs nothing."""
    content = bytearray()
    while chunk := stream.read(min(_CHUNK_BYTES, size - len(content))):
        content += chunk
    return content


def check_size(name: object, shape: tuple[int, ...], dtype: np.dtype[Any], held: int) -> None:
    """Refuses a header whose array does not take just the `held` bytes that follow it."""
    if any(side < 0 for side in shape):
        raise damaged(name, f"its header gives the shape {shape}")
    size = math.prod(shape) * dtype.itemsize
    if held != size:
        found = "more" if held > size else f"{held:,}"
        raise damaged(name, f"the shape {shape} takes {size:,} bytes, and it holds {found}")


def read_array(
    stream: Stream,
    name: object,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    order: Literal["C", "F"] = "C",
) -> NDArray[Any]:
    """The rest of `stream` as the array that its header promised, in native byte order."""
    content = read_up_to(stream, max(0, math.prod(shape)) * dtype.itemsize + 1)
    check_size(name, shape, dtype, len(content))
    try:
        array = np.frombuffer(content, dtype).reshape(shape, order=order)
    except (ValueError, TypeError) as error:
        raise damaged(name, f"its header gives the shape {shape}") from error
    return array.astype(dtype.newbyteorder("="), copy=False)
