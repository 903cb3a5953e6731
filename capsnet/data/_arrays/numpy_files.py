"""The arrays in .npy and .npz files."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.array import Array, spooled
from capsnet.data._arrays.mapped import mapped
from capsnet.data._rows import BLOCK_BYTES, AnyRows
from capsnet.formats import _npy


class NpyArray(Array):
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)

    @cached_property
    def header(self) -> _npy.Header:
        return _npy.npy_header(self._path)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.header.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.header.dtype

    def read(self) -> NDArray[Any]:
        return _npy.read_npy(self._path)

    def stream(self, axis: int) -> AnyRows:
        return mapped(self._path, self.header, axis)


class NpzArray(NpyArray):
    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key, self.name = path, key, f"{key} in {path}"

    @cached_property
    def header(self) -> _npy.Header:
        return _npy.npz_header(self._path, self._key)

    def read(self) -> NDArray[Any]:
        return _npy.read_npz(self._path, self._key)

    def stream(self, axis: int) -> AnyRows:
        if self.header.offset is not None:
            for _ in _npy.npz_pieces(self._path, self._key, BLOCK_BYTES):
                pass  # Only reading to the end compares the checksum.
            return mapped(self._path, self.header, axis)
        if axis or self.header.is_fortran:
            # No row is complete before the last byte is unpacked.
            return np.moveaxis(self.read(), axis, 0)
        row_shape = self.shape[1:]
        size = math.prod(row_shape) * self.dtype.itemsize
        pieces = _npy.npz_pieces(self._path, self._key, max(1, BLOCK_BYTES // size) * size)
        blocks = (np.frombuffer(piece, self.dtype).reshape(-1, *row_shape) for piece in pieces)
        return spooled(blocks, row_shape, self.dtype)
