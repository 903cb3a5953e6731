"""Rows of HDF5 datasets that lie in chunks, which may be compressed and of any shape."""

import math
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.array import spooled
from capsnet.data._rows import BLOCK_BYTES, CHUNK_BYTES, AnyRows, Rows, row_bytes, stretches
from capsnet.data._spool import cache_folder
from capsnet.formats import _hdf5

# A band is the rows that share their chunks. Larger ones would come shuffled in too few groups.
_MOST_BYTES_PER_BAND = 1 << 20
_MOST_BYTES_UNPACKED_AT_ONCE = 128 << 20


def chunked(path: Path, key: str, name: str, rows: NDArray[np.int64] | None) -> Rows:
    """The dataset, or those increasing `rows` of it. The file stays open while they live."""
    file = _hdf5.open_hdf5(path)
    with _hdf5.explaining(name):
        is_plain = _is_plain(file[key])
        # Without a cache, HDF5 reads no more of a plain chunk than it is asked for.
        direct = Sliced(_hdf5.with_cache(file, key, 0 if is_plain else _MOST_BYTES_PER_BAND), name)
    if is_plain:
        return direct if rows is None else direct.select(rows)
    return _Unpacked(direct, np.arange(len(direct)) if rows is None else rows)


def in_bands(
    dataset: Any, name: str, wanted: NDArray[np.int64], axis: int = 0
) -> Iterator[NDArray[Any]]:
    """The `wanted` rows along `axis`. Each chunk is unpacked once, if memory allows."""
    band, size = (
        dataset.chunks[axis] if dataset.chunks else 1,
        dataset.nbytes // dataset.shape[axis],
    )
    piece = max(1, BLOCK_BYTES // size)
    step = min(max(band, piece // band * band), max(1, _MOST_BYTES_UNPACKED_AT_ONCE // size))
    for rows in np.split(wanted, np.flatnonzero(np.diff(wanted // step)) + 1):
        block = np.moveaxis(_span(dataset, name, rows[0], rows[-1] + 1, axis), axis, 0)
        for start in range(0, len(rows), piece):
            yield block[rows[start : start + piece] - rows[0]]
        del block


class Sliced(Rows):
    """Reads slices, for h5py is slow to read a list of rows, and unpacks no chunk twice."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.dataset, self.name = dataset, name
        self._band = 1 if _is_plain(dataset) else dataset.chunks[0]
        self.band_bytes = self._band * math.prod(dataset.shape[1:]) * dataset.dtype.itemsize
        self.chunk = self._band * max(1, CHUNK_BYTES // max(1, self.band_bytes))
        super().__init__(dataset.shape, dataset.dtype.newbyteorder("="), self.chunk)

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        out = np.empty((len(rows), *self.shape[1:]), self.dtype)
        step = max(1, BLOCK_BYTES // row_bytes(self))
        step = step // self._band * self._band or step
        is_apart = (np.diff(rows) > 1) & (np.diff(rows // self.chunk) > 0)
        for start, stop in stretches(is_apart | (np.diff(rows // step) > 0)):
            first = int(rows[start])
            span = _span(self.dataset, self.name, first, int(rows[stop - 1]) + 1)
            out[start:stop] = span if len(span) == stop - start else span[rows[start:stop] - first]
        return out


class _Unpacked(Rows):
    """Read in place while one pass in order is all that is asked, and then from an unpacked copy.

    Small bands do without the copy if the disk is short of room. `chunks` is the same either way,
    so the order of training does not depend on the disk.
    """

    def __init__(self, direct: Sliced, rows: NDArray[np.int64]) -> None:
        super().__init__((len(rows), *direct.shape[1:]), direct.dtype)
        self._direct, self._rows = direct, rows
        self._needs_copy = direct.band_bytes > _MOST_BYTES_PER_BAND
        self._copy: AnyRows | None = None
        self._last_start = 0
        self._lock = threading.Lock()

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        with self._lock:
            if self._copy is None and self._is_worth_a_copy(rows):
                blocks = in_bands(self._direct.dataset, self._direct.name, self._rows)
                self._copy = spooled(blocks, self.shape[1:], self.dtype)
            self._last_start = rows[0]
        return self._direct.read(self._rows[rows]) if self._copy is None else self._copy[rows]

    def chunks(self) -> NDArray[np.int64]:
        if self._needs_copy:
            return np.arange(len(self)) // max(1, CHUNK_BYTES // row_bytes(self))
        return self._rows // self._direct.chunk

    def _is_worth_a_copy(self, rows: NDArray[np.int64]) -> bool:
        if self._needs_copy:
            return bool(rows[-1])  # The first row alone is only a glance at the shape.
        return rows[0] < self._last_start and 2 * len(self) * row_bytes(self) < _free_bytes()


def _free_bytes() -> int:
    try:
        folder = cache_folder()
        return shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    except (OSError, RuntimeError):
        return 0


def _span(dataset: Any, name: str, start: int, stop: int, axis: int = 0) -> NDArray[Any]:
    with _hdf5.explaining(f"{name}, in rows {start:,} to {stop - 1:,},"):
        return dataset[(*[slice(None)] * axis, slice(start, stop))]


def _is_plain(dataset: Any) -> bool:
    """Whether a row can be read alone, in one piece."""
    is_filtered = dataset.id.get_create_plist().get_nfilters() > 0
    return not is_filtered and (dataset.chunks or dataset.shape)[1:] == dataset.shape[1:]
