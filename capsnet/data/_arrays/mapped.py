"""Arrays that lie in a file as they would in memory."""

import math
import mmap
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.array import spooled
from capsnet.data._rows import BLOCK_BYTES, CHUNK_BYTES, AnyRows, Rows, in_blocks, stretches
from capsnet.errors import InputError
from capsnet.formats._npy import Header
from capsnet.formats._reading import damaged


def mapped(path: Path, header: Header, axis: int) -> AnyRows:
    """The array with `axis` first. Rows that are strewn all over the file are gathered once."""
    rows = _MemoryMapped(path, header, axis)
    return rows if rows.are_whole else spooled(in_blocks(rows), rows.shape[1:], rows.dtype)


class _MemoryMapped(Rows):
    """Sees the file as bytes of the shape (slabs, rows, run).

    Mapped pages count as the process's memory, so a map is dropped after each block.
    """

    def __init__(self, path: Path, header: Header, axis: int) -> None:
        assert header.offset is not None
        self._path, self._header, self._axis = path, header, axis
        self._before, self._after = header.shape[:axis], header.shape[axis + 1 :]
        if header.is_fortran:
            self._before, self._after = self._after[::-1], self._before[::-1]
        self._slabs = math.prod(self._before)
        self._run = math.prod(self._after) * header.dtype.itemsize
        self.are_whole = self._slabs == 1
        shape = (header.shape[axis], *header.shape[:axis], *header.shape[axis + 1 :])
        super().__init__(shape, header.dtype.newbyteorder("="), max(1, CHUNK_BYTES // self._run))
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        self._stamp = self._current_stamp()
        if (size := self._stamp[0]) < (end := header.offset + header.nbytes):
            raise damaged(path, f"it ends at byte {size:,} of {end:,}")

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        # Touching a map past the end of its file would kill the process.
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self._path} has changed since it was opened. Start again.")
        out = np.empty((self._slabs, len(rows), self._run), np.uint8)
        step = max(1, BLOCK_BYTES // (len(self) * self._run))
        blocks = stretches(np.diff(rows * self._run // BLOCK_BYTES))
        for first in range(0, self._slabs, step):
            slabs = slice(first, first + step)
            for start, stop in blocks:
                self._map()[slabs].take(rows[start:stop], 1, out[slabs, start:stop], "clip")
        values = out.reshape(-1).view(self._header.dtype)
        values = values.reshape(*self._before, len(rows), *self._after)
        values = np.moveaxis(values.T if self._header.is_fortran else values, self._axis, 0)
        return values.astype(self.dtype, copy=False)

    def _map(self) -> NDArray[np.uint8]:
        pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        shape = (self._slabs, len(self), self._run)
        return np.ndarray(shape, np.uint8, pages, self._header.offset or 0)

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns
