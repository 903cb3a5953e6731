"""Tables as 2-D arrays, with a note that keeps what an array alone would lose."""

import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.array import Array
from capsnet.data._tables.memory import as_table
from capsnet.data._tables.reader import Reader
from capsnet.errors import InputError
from capsnet.formats._body import BETWEEN_CELLS
from capsnet.formats._fuel import Column
from capsnet.formats._reading import damaged
from capsnet.formats._refusals import check_columns
from capsnet.formats._table import Table

_NOTE = "capsnet_table"
_TEXT = "text"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_PLAIN = re.compile(r"(-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?)?")


def table_of(array: Array) -> Table:
    check_columns(array.shape[1] if len(array.shape) == 2 else 1, array.name)
    values = array.read()
    if (note := array.attributes().get(_NOTE)) is None:
        return as_table(values, array.name)
    try:
        said = json.loads(note)
        kinds = said["columns"].items()
        columns = {n: _restored(c, kind) for (n, kind), c in zip(kinds, values.T, strict=True)}
        facts = bool(said["has_header"]), range(len(values)), bool(said["is_file"])
        return Table(array.name, columns, *facts, said["separator"])
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise damaged(array.name, f"its attribute {_NOTE} does not describe it") from error


def column_of(tables: list[Table], decimal: str | None) -> Column:
    """The tables one below another: as numbers if that loses nothing, and else as their cells."""
    first = tables[0]
    for table in tables:
        if list(table.columns) != list(first.columns):
            raise InputError(f"{table.name} has other columns than {first.name}. Make them alike.")
    joined = {name: _joined(tables, name) for name in first.columns}
    numbers = _as_numbers(first, joined, decimal)
    if numbers is None:
        values = np.array([_cells(column) for column in joined.values()], object).T
    else:
        values = np.stack(list(numbers.values()), axis=1)
    kinds = {
        n: _TEXT if isinstance(c, str) else c.dtype.name for n, c in (numbers or joined).items()
    }
    facts = {key: getattr(first, key) for key in ("has_header", "is_file", "separator")}
    return Column.of(values, "batch", "feature", **{_NOTE: json.dumps(facts | {"columns": kinds})})


def _joined(tables: list[Table], name: str) -> str | NDArray[Any]:
    pieces = [table.columns[name] for table in tables]
    if any(isinstance(piece, str) for piece in pieces):
        return BETWEEN_CELLS.join(cell for table in tables for cell in table.cells(name))
    return np.concatenate(pieces)


def _as_numbers(
    first: Table, columns: dict[str, str | NDArray[Any]], decimal: str | None
) -> dict[str, NDArray[Any]] | None:
    count = len(_cells(next(iter(columns.values()))))
    table = Table(first.name, columns, first.has_header, range(count), separator=first.separator)
    reader, numbers = Reader(table, decimal), {}
    for name, column in columns.items():
        values = _parsed(reader, name) if isinstance(column, str) else column
        if values is None or (values.dtype.kind in "ui" and np.abs(values).max() > 2**53):
            return None
        numbers[name] = values
    return numbers


def _parsed(reader: Reader, name: str) -> NDArray[Any] | None:
    """Not for "007", for "1.1" beside "1.10", or for "1.234" where that may be a thousand."""
    cells = reader.table.cells(name)
    distinct = set(cells)
    if all(map(_WHOLE.fullmatch, distinct)):
        return np.array(cells, np.int64)
    if not all(map(_PLAIN.fullmatch, distinct)):
        return None
    values = np.array([cell or "nan" for cell in cells], float)
    try:
        is_same = np.array_equal(reader.numbers(name).values, values, equal_nan=True)
    except InputError:
        return None
    return values if is_same and len(np.unique(values)) == len(distinct) else None


def _cells(column: str | NDArray[Any]) -> list[str]:
    if isinstance(column, str):
        return column.split(BETWEEN_CELLS)
    return list(map(str, column.view(np.uint8) if column.dtype == bool else column))


def _restored(column: NDArray[Any], kind: str) -> str | NDArray[Any]:
    if kind == _TEXT:
        return BETWEEN_CELLS.join(column)
    if np.dtype(kind).kind not in "buif":
        raise TypeError(kind)
    return column.astype(np.uint8).astype(bool) if kind == "bool" else column.astype(kind)
