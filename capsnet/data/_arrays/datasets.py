"""The datasets of an HDF5 file, with what their attributes say of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.array import Array, spooled
from capsnet.data._arrays.chunks import Sliced, chunked, in_bands
from capsnet.data._arrays.mapped import mapped
from capsnet.data._rows import AnyRows, selected
from capsnet.errors import InputError
from capsnet.formats import _hdf5
from capsnet.formats._fuel import Selection
from capsnet.formats._npy import Header

_LETTERS = {
    "N": ("batch", "n", "sample", "samples", "example", "examples"),
    "T": ("time", "t", "frame", "frames"),
    "C": ("channel", "channels", "c", "band", "bands"),
    "H": ("height", "h", "y"),
    "W": ("width", "w", "x"),
}
_LETTER_OF = {label: letter for letter, labels in _LETTERS.items() for label in labels}


class _Facts(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Dataset(Array):
    """A dataset, or the `selection` of its rows. The file is open only while it is read."""

    def __init__(self, path: Path, key: str, selection: Selection | None = None) -> None:
        self._path, self._key, self._selection = path, key, selection
        self.name = f"{key} in {path}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with _hdf5.explaining(self.name), _hdf5.open_hdf5(self._path) as file:
            yield _hdf5.checked_dataset(file, self._key, self.name)

    @cached_property
    def _facts(self) -> _Facts:
        with self.opened() as dataset:
            rows = self._selection
            if rows is not None and len(rows) and rows[-1] >= (*dataset.shape, 0)[0]:
                raise InputError(
                    f"{self.name} has the shape {dataset.shape}, and so no row {rows[-1]:,}. Give "
                    "it a value for each row of the inputs."
                )
            return _Facts(dataset.shape, dataset.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        whole = self._facts.shape
        return whole if self._selection is None else (len(self._selection), *whole[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._facts.dtype

    def row_numbers(self) -> NDArray[np.int64]:
        rows = range(self.shape[0]) if self._selection is None else self._selection
        return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows

    def attributes(self) -> Mapping[str, Any]:
        """Those that `convert` writes."""
        with self.opened() as dataset:
            return {key: dataset.attrs[key] for key in dataset.attrs if key.startswith("capsnet_")}

    def axes(self) -> str | None:
        with self.opened() as dataset:
            return axes_called(_hdf5.axis_labels(dataset))

    def read(self) -> NDArray[Any]:
        are_images = len(self.shape) > 2 and self.dtype.kind in "buif"
        with self.opened() as dataset:
            if self._selection is not None and are_images:
                return Sliced(dataset, self.name)[self.row_numbers()]
            try:
                values = _hdf5.read_values(dataset)
            except UnicodeDecodeError as error:
                raise InputError(f"{self.name} is not UTF-8 text. Store it as such.") from error
        return values if self._selection is None else values[self.row_numbers()]

    def stream(self, axis: int) -> AnyRows:
        if axis and self._selection is not None:
            raise InputError(f"{self.name} is Fuel's, whose rows come first. Start axes with N.")
        rows = None if self._selection is None else self.row_numbers()
        with self.opened() as dataset:
            offset = _hdf5.plain_offset(dataset)
            if offset is None and axis:
                blocks = in_bands(dataset, self.name, np.arange(self.shape[axis]), axis)
                return spooled(blocks, self.shape[:axis] + self.shape[axis + 1 :], self.dtype)
        if offset is None:
            return chunked(self._path, self._key, self.name, rows)
        x = mapped(self._path, Header(self._facts.shape, self.dtype, False, offset), axis)
        return x if rows is None else selected(x, rows)


def axes_called(labels: list[str]) -> str | None:
    """Dimension labels as letters, if all are known."""
    letters = [_LETTER_OF.get(label.strip().lower(), "") for label in labels]
    is_known = all(letters) and len(set(letters)) == len(letters) and set(letters) >= set("NHW")
    return "".join(letters) if is_known else None
