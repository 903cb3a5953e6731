"""Finding the column names among the first rows of a table."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple, TypeAlias

from capsnet.formats._cells import is_missing, name_key, read_number

Row: TypeAlias = tuple[int, list[str]]
"""A row's number, from 1 as a spreadsheet shows it, and its cells."""

Keys: TypeAlias = frozenset[str]
"""The `name_key` of each name that the header is expected to hold."""

HEAD_ROWS = 200
"""How many filled rows are looked at to tell how a table is laid out."""


class Start(NamedTuple):
    """The cells of the header, if there is one, and the index of the first row of data."""

    header: list[str] | None
    data: int


def find_start(rows: Sequence[list[str]], expected: Keys) -> Start:
    """The header is the row with the expected names, or else the words above the numbers."""
    head = _Head(rows)
    index = head.row_with(expected)
    # pandas numbers the columns that have no names, and leaves the corner above its index empty.
    numbers = list(map(str, range(len(rows[0]))))
    if index is None and len(numbers) > 2 and rows[0] in (numbers, ["", *numbers[:-1]]):
        return Start(None if rows[0] == numbers else rows[0], 1)
    if index is None:
        index = head.row_of_words()
    return Start(None, head.first_data()) if index is None else Start(rows[index], index + 1)


def count_names(cells: Sequence[str], expected: Keys) -> int:
    """How many of the expected names are in the row. A few numbers may be there by chance."""
    found = expected.intersection(map(name_key, cells)) if expected else frozenset()
    by_chance = all(map(read_number, found)) and len(found) <= max(1, len(expected) // 2)
    return 0 if by_chance else len(found)


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


class _Head:
    """The first rows. Their lower half shows what the data looks like."""

    def __init__(self, rows: Sequence[list[str]]) -> None:
        self._rows = rows
        body = rows[len(rows) // 2 :]
        sizes = list(map(_size, body))
        self._width, usual = max(sizes), median_low(sizes)
        self.full = [i for i, cells in enumerate(rows) if 2 * _size(cells) > usual]
        """The rows that are more than a title."""
        votes = Counter[int]()
        for cells in body[:20]:
            for column, cell in enumerate(cells):
                votes[column] += 0 if is_missing(cell) else 1 if read_number(cell) else -1
        self._numeric = {column for column, vote in votes.items() if vote > 0}

    def row_with(self, expected: Keys) -> int | None:
        """The row with the most names. A title or a cell of data may hold one too."""
        counts = {i: count_names(cells, expected) for i, cells in enumerate(self._rows)}
        candidates = [
            i
            for i, count in counts.items()
            if count > 1 or (count and (i == self.full[0] or (i in self.full and self._words(i))))
        ]
        return max(candidates, key=lambda i: (counts[i], -self._misfit(i)), default=None)

    def row_of_words(self) -> int | None:
        """The row above the data that has words where the data has numbers."""
        data = next((i for i in self.full if self._given(i) and not self._words(i)), None)
        if data is not None:
            above = [i for i in self.full if i < data and self._words(i)]
            return min(above, key=self._misfit, default=None)
        # All is text, and a name is a word that its column does not repeat.
        first, *below = self._rows[self.full[0] :]
        recurs = any(a == b != "" for cells in below for a, b in zip(first, cells, strict=False))
        return None if recurs else self.full[0]

    def first_data(self) -> int:
        """Where a table without a header starts. A few numbers among gaps are no title."""
        start = self.full[0]
        width = len(self._rows[start])
        while start and len(self._rows[start - 1]) == width:
            if not self._given(start - 1) or self._words(start - 1):
                break
            start -= 1
        return start

    def _given(self, index: int) -> list[str]:
        """The row's cells in the columns of numbers."""
        cells = self._rows[index]
        return [cell for i, cell in enumerate(cells) if i in self._numeric and not is_missing(cell)]

    def _words(self, index: int) -> bool:
        return not all(map(read_number, self._given(index)))

    def _misfit(self, index: int) -> int:
        """How far the row is from having a name for each column."""
        cells = self._rows[index]
        extra = _size(cells) - self._width
        return 0 if extra == 1 and cells[0] == "#" else abs(extra)


def _size(cells: Sequence[str]) -> int:
    """The filled cells, and the first in any case: a header may leave its corner empty."""
    return 1 + filled(cells[1:])
