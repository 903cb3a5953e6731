"""How messages and notes speak of columns and cells."""

import re
from collections.abc import Iterable

from capsnet.formats._table import Table

_COLUMNS_SHOWN = 40
_LONGEST_QUOTE = 40


def called(column: str) -> str:
    return column if is_untitled(column) else f"column {quoted(column)}"


def is_untitled(column: str) -> bool:
    return bool(re.fullmatch(r"column \d+", column))


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…")


def listed(columns: Iterable[str]) -> str:
    """Column names for a message, which has room for more of them than of other lists."""
    names = [name if is_untitled(name) else quoted(name) for name in columns]
    rest = len(names) - _COLUMNS_SHOWN
    return ", ".join(names[:_COLUMNS_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def cell_at(table: Table, column: str, row: int) -> str:
    """The start of a sentence about one cell."""
    cell = quoted(table.cells(column)[row].strip())
    return f"{called(column)} of {table.name} holds {cell} in row {table.row_numbers[row]}"
