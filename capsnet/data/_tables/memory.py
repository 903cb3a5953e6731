"""Tables that Python code holds: arrays, mappings of columns, lists of rows, and data frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._devices import to_host
from capsnet.errors import InputError
from capsnet.formats._body import BETWEEN_CELLS
from capsnet.formats._cells import as_text
from capsnet.formats._table import Table, column_names


def holds_table(value: Any) -> bool:
    """Whether `value` is rows of cells, and not images. It reads only the first cell of a list."""
    if _has_names(value):
        return True
    depth = 0
    while isinstance(value, list | tuple) and value and depth < 3:
        value, depth = value[0], depth + 1
    return depth + len(getattr(value, "shape", ())) in (1, 2)


def as_table(value: Any, name: str, *, is_row: bool = False) -> Table:
    """`value` as a table. A flat array is one column, or one row if `is_row`."""
    try:
        titles, columns = _named(value) if _has_names(value) else _numbered(value, is_row)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{name} cannot be read as a table: {error}. Give a 2-D array with a row for each "
            "example, a mapping of columns, a list of dicts or a data frame."
        ) from error
    if not columns or not len(columns[0]):
        raise InputError(f"{name} is empty. Give at least one row and one column.")
    # A frame that was made from an array has the numbers 0, 1, ... for names.
    has_header = titles != list(range(len(titles)))
    notes: list[str] = []
    names = column_names([str(title) if has_header else "" for title in titles], notes)
    stored = dict(zip(names, map(_stored, columns), strict=True))
    return Table(name, stored, has_header, range(len(columns[0])), notes=tuple(notes))


def _has_names(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Mapping)
    fields = getattr(getattr(value, "dtype", None), "names", None)
    return isinstance(value, Mapping) or hasattr(value, "columns") or bool(fields)


def _named(value: Any) -> tuple[list[Any], list[NDArray[Any]]]:
    if isinstance(value, list | tuple):
        titles = list({title: None for row in value for title in row})
        columns = [[row.get(title) for row in value] for title in titles]
    elif hasattr(value, "iloc"):  # By place, since pandas lets two columns share a name.
        titles = list(value.columns)
        columns = [value.iloc[:, place] for place in range(len(titles))]
    else:
        titles = list(value if isinstance(value, Mapping) else _fields(value))
        columns = [value[title] for title in titles]
    arrays = [_array(column) for column in columns]
    shapes = {array.shape for array in arrays} - {()} or {(1,)}
    if len(shapes) > 1 or len(min(shapes)) > 1:
        raise ValueError(f"its columns have the shapes {', '.join(map(str, sorted(shapes)))}")
    return titles, [np.broadcast_to(array, min(shapes)) for array in arrays]


def _fields(value: Any) -> Sequence[str]:
    return value.columns if hasattr(value, "columns") else value.dtype.names


def _numbered(value: Any, is_row: bool) -> tuple[list[Any], list[NDArray[Any]]]:
    array = _array(value)
    if array.ndim > 2:
        raise ValueError(f"it has the shape {array.shape}")
    if array.ndim == 2:
        return list(range(array.shape[1])), list(array.T)
    # A pandas Series is a frame's row, with names for an index, or its column, with a name.
    if is_row and hasattr(value, "keys") and all(isinstance(key, str) for key in value.keys()):  # noqa: SIM118
        return _named(dict(value))
    if is_row:
        return list(range(array.size)), list(array.reshape(-1, 1))
    name = getattr(value, "name", None)
    return [name if isinstance(name, str) else 0], [array.reshape(-1)]


def _array(value: Any) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.array(None), value.data)
    array = np.asarray(to_host(value))
    if array.dtype.kind in "cm":
        raise TypeError(f"it holds values of type {array.dtype}")
    # NumPy makes all of a list text if any of it is.
    return np.array(value, object) if array.dtype.kind == "U" else array


def _stored(column: NDArray[Any]) -> str | NDArray[Any]:
    if column.dtype.kind in "buif":
        return column
    return BETWEEN_CELLS.join(map(as_text, column))
