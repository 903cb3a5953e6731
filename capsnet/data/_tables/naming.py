"""The names and the groups of a table's rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from capsnet.data._part import Part
from capsnet.data._tables.columns import choose_columns, match_names
from capsnet.data._tables.source import TableRows
from capsnet.data._tables.words import called, listed
from capsnet.errors import InputError
from capsnet.formats._cells import tidy
from capsnet.formats._table import Table


def with_groups(part: Part, rows: TableRows, group: str | None) -> Part:
    """`part`, whose `ids` are places in `rows`, with their groups or those in that column."""
    if rows.groups is not None:
        return replace(part, groups=rows.groups[part.row_names()])
    if group is None:
        return part
    table = rows.x
    columns = choose_columns(table, [group], "the setting group")
    if len(columns) > 1:
        raise InputError(f"group takes one column, got {listed(columns)}. Join them in one.")
    groups = _cells(table, columns[0])[part.row_names()]
    if (missing := np.flatnonzero(groups == "")).size:
        raise InputError(
            f"{called(columns[0])} of {table.name} is empty in row "
            f"{table.row_numbers[part.row_names()[missing[0]]]}. Give every row a group."
        )
    return replace(part, groups=groups)


def with_names(part: Part, table: Table, id_column: str | None) -> Part:
    """The same `part` with the cells of the id column, or else the user's row numbers, as `ids`."""
    found = match_names(filter(None, [id_column]), table.columns)
    names = _cells(table, found[id_column]) if id_column in found else np.array(table.row_numbers)
    return replace(part, ids=names[part.row_names()])


def _cells(table: Table, column: str) -> NDArray[np.str_]:
    return np.array([tidy(cell) for cell in table.cells(column)])
