"""NumPy's .npy and .npz files, without pickles and without trusting the sizes in a header."""

import lzma
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._reading import check_size, damaged, open_file, read_array
from capsnet.formats._silence import silence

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


@dataclass(frozen=True)
class Header:
    """What a file says of an array. Its values start at `offset`, or are compressed if None."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool
    offset: int | None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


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


def npy_header(path: Path) -> Header:
    """The header of that array, checked against the size of the file."""
    with open_file(path) as file:
        return _checked_header(file, str(path), os.fstat(file.fileno()).st_size)


def npz_keys(path: Path) -> list[str]:
    """The names of the arrays in a .npz file."""
    with _open_archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz(path: Path, key: str) -> NDArray[Any]:
    """The array under one of `npz_keys(path)`. The others are not read, and may be anything."""
    with _open_archive(path) as archive, archive.open(f"{key}.npy") as member:
        return _read(member, f"{key} in {path}")


def npz_header(path: Path, key: str) -> Header:
    """The header of that array, checked against the size that the archive gives it."""
    with _open_archive(path) as archive, archive.open(f"{key}.npy") as member:
        entry = archive.getinfo(f"{key}.npy")
        header = _checked_header(member, f"{key} in {path}", entry.file_size)
        if entry.compress_type != zipfile.ZIP_STORED:
            return replace(header, offset=None)
        start = _start_of(entry, path)
        if start + entry.file_size > (size := path.stat().st_size):
            raise damaged(path, f"it ends at byte {size:,}, inside {key}")
        return replace(header, offset=start + member.tell())


def npz_pieces(path: Path, key: str, size: int) -> Iterator[bytes]:
    """That array's values, `size` bytes at a time. The last piece has passed the checksum."""
    name = f"{key} in {path}"
    with _open_archive(path) as archive, archive.open(f"{key}.npy") as member:
        header = _checked_header(member, name, archive.getinfo(f"{key}.npy").file_size)
        for start in range(0, header.nbytes, size):
            piece = member.read(size)
            if len(piece) < min(size, header.nbytes - start):
                check_size(name, header.shape, header.dtype, start + len(piece))
            yield piece


def _start_of(entry: zipfile.ZipInfo, path: Path) -> int:
    """Where a member's bytes start: after a header of 30 bytes, its name and its extra field."""
    with open_file(path) as file:
        file.seek(entry.header_offset + 26)
        return entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with open_file(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except _ZIP_ERRORS as error:
            raise damaged(path, _cause(error, path)) from error


def _cause(error: Exception, path: Path) -> object:
    if zipfile.is_zipfile(path):
        return error
    return f"it ends at byte {path.stat().st_size:,}, without the list of its members"


def _read_header(stream: IO[bytes], name: str) -> Header:
    try:
        # NumPy warns of headers that Python 2 wrote, and reads them all the same.
        with silence:
            if npy_format.read_magic(stream) == (1, 0):
                shape, is_fortran, dtype = npy_format.read_array_header_1_0(stream)
            else:
                shape, is_fortran, dtype = npy_format.read_array_header_2_0(stream)
    except _HEADER_ERRORS as error:
        raise damaged(name, "it has no valid .npy header") from error
    if dtype.hasobject:
        raise InputError(
            f"{name} is an object array. That is a pickle, which can run code and is never opened. "
            "Save images of one size with np.stack(images), text with labels.astype(str), and "
            "weights with np.savez(file, *arrays)."
        )
    return Header(shape, dtype, is_fortran, stream.tell())


def _checked_header(stream: IO[bytes], name: str, size: int) -> Header:
    header = _read_header(stream, name)
    check_size(name, header.shape, header.dtype, size - stream.tell())
    return header


def _read(stream: IO[bytes], name: str) -> NDArray[Any]:
    header = _read_header(stream, name)
    return read_array(stream, name, header.shape, header.dtype, "F" if header.is_fortran else "C")
