"""Finding the column names among the first rows of a table."""

from collections.abc import Collection, Sequence
from statistics import median_low
from typing import NamedTuple, TypeAlias

from capsnet.formats.cells import is_missing, name_key, read_number

Row: TypeAlias = tuple[int, list[str]]
"""A row's number, from 1 as a spreadsheet shows it, and its cells."""

HEAD_ROWS = 200
"""How many filled rows are looked at to tell how a table is laid out."""


class Start(NamedTuple):
    """The cells of the header, if there is one, and the index of the first row of data."""

    header: list[str] | None
    data: int


def find_start(head: Sequence[Row], expected: Collection[str]) -> Start:
    """The header is the row with the `expected` names, or else the words above the numbers."""
    rows = [cells for _, cells in head]
    named = [count_names(cells, expected) for cells in rows]
    if any(named):
        # A title may repeat a name, but it fills fewer cells.
        index = max(range(len(rows)), key=lambda i: (named[i], -_misfit(rows[i], rows)))
        return Start(rows[index], index + 1)
    if len(rows[0]) > 2 and rows[0] == [str(number) for number in range(len(rows[0]))]:
        return Start(None, 1)  # pandas numbers the columns that have no names.
    return _start_by_content(rows)


def count_names(cells: Sequence[str], expected: Collection[str]) -> int:
    """How many of the `expected` names are in the row. A number or two may be there by chance."""
    keys = {name_key(name) for name in expected}
    found = keys.intersection(name_key(cell.removeprefix("#")) for cell in cells) - {""}
    by_chance = all(map(read_number, found)) and len(found) <= max(1, len(keys) // 2)
    return 0 if by_chance else len(found)


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _start_by_content(rows: Sequence[list[str]]) -> Start:
    body = rows[len(rows) // 2 :]
    usual = median_low(map(filled, body))
    full = [i for i, cells in enumerate(rows) if _is_full(cells, usual)]
    numeric = _numeric_columns(body)
    data = next((i for i in full if _is_data(rows[i], numeric)), None)
    if data is None:  # All is text, and a name is a word that its column does not repeat.
        first, below = rows[full[0]], rows[full[0] + 1 :]
        recurs = any(a == b != "" for cells in below for a, b in zip(first, cells, strict=False))
        return Start(None, full[0]) if recurs else Start(first, full[0] + 1)
    above = [i for i in full if i < data]
    worded = [i for i in above if _looks_like_names(rows[i], numeric)]
    if not worded:
        return Start(None, full[0])
    index = min(worded, key=lambda i: _misfit(rows[i], rows))
    return Start(rows[index], index + 1)


def _is_full(cells: Sequence[str], usual: int) -> bool:
    """Whether the row is more than a title. A header may leave its corner empty."""
    return 2 * (filled(cells) + (not cells[0].strip() and usual == 2)) > usual


def _misfit(cells: Sequence[str], rows: Sequence[list[str]]) -> int:
    """How far the row is from having a name for each column."""
    return abs(filled(cells) - (cells[0] == "#") - max(map(filled, rows[len(rows) // 2 :])))


def _numeric_columns(rows: Sequence[list[str]]) -> set[int]:
    votes: dict[int, int] = {}
    for cells in rows[:20]:
        for column, cell in enumerate(cells):
            if not is_missing(cell):
                votes[column] = votes.get(column, 0) + (1 if read_number(cell) else -1)
    return {column for column, vote in votes.items() if vote > 0}


def _is_data(cells: Sequence[str], numeric: set[int]) -> bool:
    given = [cell for i, cell in enumerate(cells) if i in numeric and not is_missing(cell)]
    return bool(given) and all(map(read_number, given))


def _looks_like_names(cells: Sequence[str], numeric: set[int]) -> bool:
    return any(
        i in numeric and not is_missing(cell) and not read_number(cell)
        for i, cell in enumerate(cells)
    )
