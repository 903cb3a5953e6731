"""A data set of tables: a file, a .npz of 2-D arrays, rows in Python, or the toy problem."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from capsnet.data._files import npz_arrays, npz_parts, read_array_file
from capsnet.data._open import TOY, as_pair, as_path, is_named
from capsnet.data._source import Stored
from capsnet.data._tables.memory import as_table, holds_table
from capsnet.data._tables.toy import toy_regression
from capsnet.errors import InputError
from capsnet.formats.layout import Layout
from capsnet.formats.npy import is_npy, is_npz, npy_shape, npz_shape
from capsnet.formats.table import Table, is_table_file, read_table


@dataclass(frozen=True, eq=False)
class Rows:
    """A table, and its targets if they came apart from it, as in `(x, y)`."""

    x: Table
    y: Table | None = None


@dataclass(frozen=True, eq=False)
class TableSource:
    """At least one part is there. `name` opens it again, unless it was given in Python."""

    name: str
    train: Rows | None = None
    valid: Rows | None = None
    test: Rows | None = None


def is_table(data: Any) -> bool:
    """Whether `data` is a table, and not images. It reads no more than a file's headers."""
    if data is None:
        return False
    if not isinstance(data, str | os.PathLike):
        return holds_table(as_pair(data)[0])
    if is_named(data):
        return data == TOY
    try:
        return _is_table_path(as_path(data))
    except (InputError, OSError):
        return False  # Opening it will say what is wrong.


def open_tables(
    data: Any, layout: Layout, expected: Collection[str] = (), *, needs_labels: bool = True
) -> TableSource:
    """Reads `data`, for which `is_table` holds. `expected` names help to find a file's header."""
    if not isinstance(data, str | os.PathLike):
        x, y = as_pair(data)
        return TableSource("arrays", _rows(Stored(x, y, "the data" if y is None else "x", "y")))
    if data == TOY:
        train, test = (Rows(as_table(part, TOY)) for part in toy_regression())
        return TableSource(TOY, train, test=test)
    path = as_path(data)
    name = str(path.resolve())
    if is_table_file(path) or is_npy(path):
        return TableSource(name, Rows(read_one_table(path, layout, expected)))
    parts = {part: _rows(stored) for part, stored in npz_arrays(path, needs_labels).items()}
    return TableSource(name, parts.get("train"), parts.get("valid"), parts.get("test"))


def read_one_table(path: Path, layout: Layout, expected: Collection[str]) -> Table:
    """The rows in a table file or an array file, whether or not they have targets."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the table files themselves.")
    if is_table_file(path):
        return read_table(path, layout, expected)
    if (array := read_array_file(path)) is None:
        raise InputError(
            f"{path} is not a table, and the run was trained on one. Give a CSV, text, .xlsx or "
            ".npy file."
        )
    return as_table(array, str(path))


def _is_table_path(path: Path) -> bool:
    if not path.is_file():
        return False
    if is_table_file(path):
        return True
    if is_npy(path):
        return len(npy_shape(path)) in (1, 2)
    keys = [x_key for x_key, _ in npz_parts(path, False).values()] if is_npz(path) else []
    return bool(keys) and len(npz_shape(path, keys[0])) in (1, 2)


def _rows(stored: Stored) -> Rows:
    x = as_table(stored.x, stored.x_name)
    if stored.y is None:
        return Rows(x)
    y = as_table(stored.y, stored.y_name)
    if len(x) != len(y):
        raise InputError(
            f"{x.name} has {len(x):,} rows, but {y.name} has {len(y):,}. Give one target for each "
            "row."
        )
    if not y.has_header:
        names = [f"y{n}" for n in range(len(y.columns))] if len(y.columns) > 1 else ["y"]
        names = [f"target {name}" if name in x.columns else name for name in names]
        y = replace(y, columns=dict(zip(names, y.columns.values(), strict=True)))
    return Rows(x, y)


def from_one_hot(y: Table) -> Table:
    """A column of class numbers if every row of `y` is a single 1 among zeros, or else `y`."""
    columns = [column for column in y.columns.values() if isinstance(column, np.ndarray)]
    if y.has_header or not 1 < len(columns) == len(y.columns):
        return y
    values = np.stack(columns, axis=1)
    if not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
        return y
    return replace(y, columns={"class of y": values.argmax(axis=1)})
