"""MXNet's binary files of arrays, as its `nd.save` and `save_parameters` write them.

    file:   u64 0x112 | u64 0 | u64 count | arrays | u64 0 or count | names (u64 length, UTF-8)
    array:  u32 version | i32 storage | i32 rank | i64 sizes | i32 × 2 device | i32 type | values

All is little-endian, and there is no checksum. Version 1 lacks the storage type. Before that an
array began with its rank, and its sizes were u32.
"""

import math
import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._atomic import whole_file
from capsnet.formats._reading import damaged, open_file

_FILE_MAGIC = struct.pack("<Q", 0x112)
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE, _SPARSE = 0, (1, 2)
_CPU = (1, 0)
# By type code. The last is bfloat16, which NumPy lacks: its bits are the top half of a float32.
_DTYPES = tuple(
    np.dtype(f"<{code}")
    for code in ("f4", "f8", "f2", "u1", "i4", "i1", "i8", "b1", "i2", "u2", "u4", "u8", "u2")
)
_BFLOAT16 = 12
_MAX_RANK = 32
_BLOCK_BYTES = 1 << 24


class Sliceable(Protocol):
    """An array, or anything that gives its rows as arrays, such as an h5py dataset."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def is_mxnet(path: Path) -> bool:
    """Whether the file starts as MXNet's do."""
    with open_file(path) as file:
        return file.read(len(_FILE_MAGIC)) == _FILE_MAGIC


def read_mxnet(path: Path) -> list[NDArray[Any]] | dict[str, NDArray[Any]]:
    """The file's arrays, by name if it has names. bfloat16 comes back as float32."""
    with open_file(path) as file:
        if file.read(len(_FILE_MAGIC)) != _FILE_MAGIC:
            raise InputError(f"{path} is not an MXNet file. Give one that nd.save has written.")
        return _Reader(file, path).contents()


def write_mxnet(path: Path, arrays: Sequence[Sliceable] | Mapping[str, Sliceable]) -> None:
    """Write a list or a map of arrays, whole or not at all, 16 MB of rows at a time.

    A single number gets the shape (1,), since MXNet takes a rank of 0 for no array at all.
    """
    names = [name.encode() for name in arrays] if isinstance(arrays, Mapping) else []
    with whole_file(path) as partial, partial.open("wb") as file:
        file.write(_FILE_MAGIC + struct.pack("<QQ", 0, len(arrays)))
        for array in arrays.values() if isinstance(arrays, Mapping) else arrays:
            _write_array(file, array if array.shape else np.asarray(array).reshape(1))
        file.write(struct.pack("<Q", len(names)))
        file.writelines(struct.pack("<Q", len(name)) + name for name in names)


def _write_array(file: IO[bytes], array: Sliceable) -> None:
    shape, dtype = array.shape, np.dtype(array.dtype).newbyteorder("<")
    if dtype not in _DTYPES:
        raise TypeError(f"MXNet's files hold real numbers and booleans, got {array.dtype}")
    header = (_V2, _DENSE, len(shape), *shape, *_CPU, _DTYPES.index(dtype))
    file.write(struct.pack(f"<Iii{len(shape)}qiii", *header))
    step = max(1, _BLOCK_BYTES // max(1, math.prod(shape[1:]) * dtype.itemsize))
    for start in range(0, shape[0], step):
        stop = min(start + step, shape[0])
        block = np.ascontiguousarray(array[start:stop], dtype)
        if block.shape != (stop - start, *shape[1:]):
            raise ValueError(f"rows {start} to {stop} of {shape} came with the shape {block.shape}")
        file.write(block.reshape(-1).view(np.uint8).data)


class _Reader:
    """Reads on from the magic number, and checks each size against what is left of the file."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._path = file, path
        self._size = os.fstat(file.fileno()).st_size
        self._part = "the header"

    def contents(self) -> list[NDArray[Any]] | dict[str, NDArray[Any]]:
        _, count = self._numbers("QQ")
        if 4 * count > self._size:
            raise self._damaged(f"declares {count:,} arrays in {self._size:,} bytes")
        arrays = []
        for number in range(1, count + 1):
            self._part = f"array {number} of {count}"
            arrays.append(self._array())
        names = self._names(count)
        if self._file.tell() != self._size:
            raise self._damaged("is followed by more")
        return dict(zip(names, arrays, strict=True)) if names else arrays

    def _array(self) -> NDArray[Any]:
        shape = self._shape()
        if shape is None:
            return np.empty(0, np.float32)
        *_, code = self._numbers("iii")
        if not 0 <= code < len(_DTYPES):
            raise self._damaged(f"has the unknown type {code}")
        dtype = _DTYPES[code]
        values = np.frombuffer(self._bytes(math.prod(shape) * dtype.itemsize), dtype)
        if code == _BFLOAT16:
            values = (values.astype(np.uint32) << 16).view(np.float32)
        try:
            return values.astype(values.dtype.type, copy=False).reshape(shape)
        except ValueError as error:  # a size of 0 lets absurd ones beside it come this far
            raise self._damaged(f"has the shape {shape}") from error

    def _shape(self) -> tuple[int, ...] | None:
        """None for the placeholder that MXNet saves of an array that was never filled."""
        (version,) = self._numbers("I")
        if version in (_V2, _V3):
            self._check_storage(*self._numbers("i"))
        is_oldest = version not in (_V1, _V2, _V3)
        rank = version if is_oldest else self._numbers("i")[0]
        # Version 3 follows NumPy, where a rank of 0 is a single number.
        if rank == (-1 if version == _V3 else 0):
            return None
        if not 0 <= rank <= _MAX_RANK:
            raise self._damaged(f"has {rank:,} axes, and the limit is {_MAX_RANK}")
        shape = self._numbers(f"{rank}{'I' if is_oldest else 'q'}")
        if min(shape, default=0) < 0:
            raise self._damaged(f"has the shape {shape}")
        return shape

    def _check_storage(self, storage: int) -> None:
        if storage in _SPARSE:
            raise InputError(
                f"{self._part} in {self._path} is sparse. Save it again from MXNet as "
                "array.tostype('default')."
            )
        if storage != _DENSE:
            raise self._damaged(f"has the unknown storage type {storage}")

    def _names(self, arrays: int) -> list[str]:
        self._part = "the list of names"
        (count,) = self._numbers("Q")
        if count not in (0, arrays):
            raise self._damaged(f"has {count:,} names for {arrays:,} arrays")
        try:
            names = [self._bytes(*self._numbers("Q")).decode() for _ in range(count)]
        except UnicodeDecodeError as error:
            raise self._damaged("is not UTF-8") from error
        if len(set(names)) != count:
            raise self._damaged("has a name twice")
        return names

    def _numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self._bytes(struct.calcsize(f"<{layout}")))

    def _bytes(self, size: int) -> bytearray:
        left = self._size - self._file.tell()
        if size > left:
            raise self._damaged(f"needs {size:,} more bytes, and {left:,} are left")
        content = bytearray(size)
        self._file.readinto(content)  # type: ignore[attr-defined]
        return content

    def _damaged(self, what: str) -> InputError:
        return damaged(self._path, f"at byte {self._file.tell():,}, {self._part} {what}")
