"""NumPy's .npy and .npz files, without pickles and without trusting the sizes in a header."""

import lzma
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._reading import damaged, open_file, read_array

__all__ = ["is_npy", "is_npz", "npy_shape", "npz_keys", "npz_shape", "read_npy", "read_npz"]

# A header is a Python literal after a length, and a false length can ask for 4 GB.
_HEADER_ERRORS = (ValueError, TypeError, SyntaxError, TokenError, MemoryError)
# zipfile reports an encrypted member or an unknown compression method as a RuntimeError.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


def is_npy(path: Path) -> bool:
    """Whether the file starts as a .npy file does."""
    with open_file(path) as file:
        return file.read(6) == b"\x93NUMPY"


def is_npz(path: Path) -> bool:
    """Whether the file starts as a zip archive does."""
    with open_file(path) as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def read_npy(path: Path) -> NDArray[Any]:
    """The array in a .npy file."""
    with open_file(path) as file:
        return _read(file, str(path))


def npy_shape(path: Path) -> tuple[int, ...]:
    """The shape of that array, without reading its values."""
    with open_file(path) as file:
        return _read_header(file, str(path))[0]


def npz_keys(path: Path) -> list[str]:
    """The names of the arrays in a .npz file."""
    with _open_archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz(path: Path, key: str) -> NDArray[Any]:
    """The array under one of `npz_keys(path)`. The others are not read, and may be anything."""
    with _open_archive(path) as archive, archive.open(f"{key}.npy") as member:
        return _read(member, f"{key} in {path}")


def npz_shape(path: Path, key: str) -> tuple[int, ...]:
    """The shape of that array, without reading its values."""
    with _open_archive(path) as archive, archive.open(f"{key}.npy") as member:
        return _read_header(member, f"{key} in {path}")[0]


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with open_file(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except _ZIP_ERRORS as error:
            raise damaged(path, error) from error


def _read_header(stream: IO[bytes], name: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        # NumPy warns of headers that Python 2 wrote, and reads them all the same.
        with warnings.catch_warnings(action="ignore"):
            if npy_format.read_magic(stream) == (1, 0):
                return npy_format.read_array_header_1_0(stream)
            return npy_format.read_array_header_2_0(stream)
    except _HEADER_ERRORS as error:
        raise damaged(name, "it has no valid .npy header") from error


def _read(stream: IO[bytes], name: str) -> NDArray[Any]:
    shape, fortran_order, dtype = _read_header(stream, name)
    if dtype.hasobject:
        raise InputError(
            f"{name} is an object array. That is a pickle, which can run code and is never opened. "
            "Save images of one size with np.stack(images), and text with labels.astype(str)."
        )
    return read_array(stream, name, shape, dtype, "F" if fortran_order else "C")
