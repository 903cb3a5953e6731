"""Labels in a file of their own: an array, or text with a line for each row."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._text import as_path
from capsnet.data._arrays.array import Array
from capsnet.data._arrays.datasets import Dataset
from capsnet.data._arrays.keys import LABEL_NAMES
from capsnet.data._arrays.numpy_files import NpyArray, NpzArray
from capsnet.data._labels import listing
from capsnet.data._reading import Reading
from capsnet.data._rows import AnyRows
from capsnet.data._tables.columns import choose_columns, describe_columns
from capsnet.errors import InputError
from capsnet.formats import _hdf5
from capsnet.formats._cells import name_key, read_number, tidy
from capsnet.formats._layout import Layout
from capsnet.formats._npy import is_npy, is_npz, npz_keys
from capsnet.formats._refusals import refuse_unread_kind
from capsnet.formats._table import Table, read_table

_LABEL_COLUMNS = ("label", "labels", "class", "target", "y")


def labels_in_file(reading: Reading, data: Path, x: Array) -> Array:
    """What the setting `labels` names, in the working folder or else beside the `data`."""
    path = as_path(reading.labels or "")
    if not path.exists() and (data.parent / path).exists():
        path = data.parent / path
    refuse_unread_kind(path)
    if is_npy(path):
        return NpyArray(path)
    if arrays := _arrays_in(path):
        return _labels_among(arrays, path, reading.y_key)
    return _Lines(path, reading.target, (*x.shape, 0)[0])


def _arrays_in(path: Path) -> dict[str, Array]:
    if is_npz(path):  # A workbook starts as one does, but has no arrays.
        return {key: NpzArray(path, key) for key in npz_keys(path)}
    if not _hdf5.is_hdf5(path):
        return {}
    with _hdf5.explaining(path), _hdf5.open_hdf5(path) as file:
        return {key: Dataset(path, key) for key in _hdf5.dataset_names(file)}


def _labels_among(arrays: dict[str, Array], path: Path, y_key: str | None) -> Array:
    wanted = [y_key] if y_key else list(arrays) if len(arrays) == 1 else LABEL_NAMES
    if found := [arrays[key] for key in wanted if key in arrays]:
        return found[0]
    raise InputError(
        f"cannot tell where the labels are in {path}. It holds {listing(list(arrays))}. Name one "
        "with --set y_key=NAME."
    )


class _Lines(Array):
    """A list or a column of a table. The `count` of rows shows whether it has a header."""

    def __init__(self, path: Path, target: tuple[str, ...], count: int) -> None:
        self._path, self._target, self._count, self.name = path, target, count, str(path)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    def read(self) -> NDArray[Any]:
        return self._values

    def stream(self, axis: int) -> AnyRows:
        return self._values

    @cached_property
    def _values(self) -> NDArray[Any]:
        cells = [tidy(cell) for cell in self._cells()]
        try:
            return np.array(cells, float)
        except ValueError:
            return np.array(cells)

    def _cells(self) -> list[str]:
        table = self._table()
        if len(table.columns) > 1:
            return table.cells(self._column(table))
        cells = table.cells(next(iter(table.columns)))
        if table.has_header:
            cells = [*table.columns, *cells]
        is_title = name_key(cells[0]) in (*_LABEL_COLUMNS, *map(name_key, self._target))
        is_extra = len(cells) == self._count + 1 and not read_number(cells[0])
        return cells[1:] if (is_title or is_extra) and cells[0] not in cells[1:] else cells

    def _table(self) -> Table:
        """Spaces part no columns here, as they are common in the names of classes."""
        as_lines = Layout(separator="tab", header_row=0)
        try:
            table = read_table(self._path, Layout(), self._target or _LABEL_COLUMNS)
        except InputError:
            lines = read_table(self._path, as_lines)
            first = lines.cells(next(iter(lines.columns)))[0]
            if self._target or len(lines.columns) > 1 or set(first) & set(",;|"):
                raise
            return lines
        has_columns = len(table.columns) > 1 and (table.separator != " " or self._target)
        return table if has_columns else read_table(self._path, as_lines)

    def _column(self, table: Table) -> str:
        usual = [column for column in table.columns if name_key(column) in _LABEL_COLUMNS]
        chosen = choose_columns(table, self._target, "--target") or usual
        if len(chosen) != 1:
            raise InputError(
                f"which column of {table.name} holds the labels? {describe_columns(table)} Name "
                "one with --target."
            )
        return chosen[0]
