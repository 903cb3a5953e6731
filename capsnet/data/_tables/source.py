"""A data set of tables: a file, 2-D arrays in .npz or HDF5, rows in Python, or the toy problem."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._text import as_path
from capsnet.data._arrays.array import Arrays
from capsnet.data._arrays.inputs import inputs_in, read_idx_file
from capsnet.data._arrays.stores import is_store, read_store
from capsnet.data._arrays.tables import table_of
from capsnet.data._labels import losing_labels
from capsnet.data._open import TOY, as_pair, is_named
from capsnet.data._part_names import PARTS
from capsnet.data._reading import Reading
from capsnet.data._records import is_records
from capsnet.data._tables.memory import as_table, holds_table
from capsnet.data._tables.toy import toy_regression
from capsnet.errors import InputError
from capsnet.formats._layout import Layout
from capsnet.formats._refusals import refuse_unread_kind
from capsnet.formats._table import Table, is_table_file, read_table


@dataclass(frozen=True, eq=False)
class TableRows:
    """A table, and its targets if they came apart from it, as in `(x, y)`."""

    x: Table
    y: Table | None = None
    groups: NDArray[Any] | None = None
    """The array that the setting `group` names, if that is no column of `x`."""


@dataclass(frozen=True, eq=False)
class TableSource:
    """At least one part is there. `name` opens it again, unless it was given in Python."""

    name: str
    train: TableRows | None = None
    valid: TableRows | None = None
    test: TableRows | None = None

    @property
    def parts(self) -> dict[str, TableRows]:
        """Those that are there, in the order of `PARTS`."""
        return {name: rows for name in PARTS if (rows := getattr(self, name)) is not None}


def is_table(data: Any, reading: Reading | None = None) -> bool:
    """Whether `data` is a table, and not images. It reads no more than a file's headers."""
    if data is None:
        return False
    if not isinstance(data, str | os.PathLike):
        return holds_table(as_pair(data)[0])
    if is_named(data):
        return data == TOY
    try:
        return _is_table_path(as_path(data), reading or Reading())
    except (InputError, OSError):
        return False  # Opening it will say what is wrong.


def open_tables(
    data: Any,
    layout: Layout,
    expected: Collection[str] = (),
    *,
    needs_labels: bool = True,
    reading: Reading | None = None,
) -> TableSource:
    """Reads `data`, for which `is_table` holds. `expected` names help to find a file's header."""
    if not isinstance(data, str | os.PathLike):
        x, y = as_pair(data)
        inputs = as_table(x, "the data" if y is None else "x")
        return TableSource("arrays", _rows(inputs, None if y is None else as_table(y, "y")))
    if data == TOY:
        train, test = (TableRows(as_table(part, TOY)) for part in toy_regression())
        return TableSource(TOY, train, test=test)
    path = as_path(data)
    name, reading = str(path.resolve()), reading or Reading()
    if not is_store(path, reading):
        return TableSource(name, TableRows(read_one_table(path, layout, expected)))
    store = read_store(path, reading, needs_labels)
    parts = {part: _stored_rows(arrays, needs_labels) for part, arrays in store.parts.items()}
    first, rows = next(iter(parts.items()))
    parts[first] = replace(rows, x=replace(rows.x, notes=(*rows.x.notes, *store.notes)))
    return TableSource(name, parts.get("train"), parts.get("valid"), parts.get("test"))


def read_one_table(
    path: Path, layout: Layout, expected: Collection[str], reading: Reading | None = None
) -> Table:
    """The rows in a table file or an array file, whether or not they have targets."""
    if (stored := inputs_in(path, reading or Reading())) is not None:
        return table_of(stored)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the table files themselves.")
    refuse_unread_kind(path)
    if is_table_file(path):
        return read_table(path, layout, expected)
    if (array := read_idx_file(path)) is None:
        raise InputError(
            f"{path} is not a table, and the run was trained on one. Give a CSV, text, .xlsx, "
            ".npy, .npz or HDF5 file."
        )
    return as_table(array, str(path))


def _is_table_path(path: Path, reading: Reading) -> bool:
    if (stored := inputs_in(path, reading)) is not None:
        return stored.is_table
    if not path.is_file() or is_records(path):
        return False
    refuse_unread_kind(path)
    return is_table_file(path)


def _stored_rows(arrays: Arrays, needs_labels: bool) -> TableRows:
    x = table_of(arrays.x)
    y, notes = None, list(x.notes)
    with losing_labels(needs_labels, notes):
        y = None if arrays.y is None else table_of(arrays.y)
    x = replace(x, notes=tuple(notes))
    if arrays.groups is None:
        return _rows(x, y)
    if arrays.groups.shape not in ((len(x),), (len(x), 1)):
        raise InputError(
            f"{x.name} has {len(x):,} rows, but {arrays.groups.name} has the shape "
            f"{arrays.groups.shape}. Give one group for each row."
        )
    return replace(_rows(x, y), groups=arrays.groups.read().reshape(-1))


def _rows(x: Table, y: Table | None) -> TableRows:
    if y is None:
        return TableRows(x)
    if len(x) != len(y):
        raise InputError(
            f"{x.name} has {len(x):,} rows, but {y.name} has {len(y):,}. Give one target for each "
            "row."
        )
    if not y.has_header:
        names = [f"y{n}" for n in range(len(y.columns))] if len(y.columns) > 1 else ["y"]
        names = [f"target {name}" if name in x.columns else name for name in names]
        y = replace(y, columns=dict(zip(names, y.columns.values(), strict=True)))
    return TableRows(x, y)


def from_one_hot(y: Table) -> Table:
    """A column of class numbers if every row of `y` is a single 1 among zeros, or else `y`."""
    columns = [column for column in y.columns.values() if isinstance(column, np.ndarray)]
    if y.has_header or not 1 < len(columns) == len(y.columns):
        return y
    values = np.stack(columns, axis=1)
    if not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
        return y
    return replace(y, columns={"class of y": values.argmax(axis=1)})
