"""The rows below a table's header, checked and turned into columns."""

import re
from collections.abc import Iterable
from pathlib import Path

from capsnet.errors import InputError
from capsnet.formats._cells import read_number
from capsnet.formats._header import Row, filled
from capsnet.formats._refusals import check_columns

BETWEEN_CELLS = "\0"
"""A column is kept as one string, which takes a fifth of the memory of a string for each cell."""

_BLOCK_ROWS = 512
_FOOTER_ROWS = 10
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


class Body:
    """Takes in a table's rows. `row_numbers` are those of the rows that it kept."""

    def __init__(self, path: Path, header: list[str] | None, width: int, separator: str | None):
        check_columns(width, path)
        self._path, self._header, self._width, self._separator = path, header, width, separator
        self._blocks: list[list[str]] = []
        self._skipped: list[int] = []
        self._short: list[int] = []
        self.row_numbers: list[int] = []

    def read(self, rows: Iterable[Row]) -> list[str]:
        """Each column's cells, joined by `BETWEEN_CELLS`."""
        waiting: list[Row] = []
        for row in rows:
            if row[1] == self._header or (len(row[1]) != self._width and self._is_comment(row[1])):
                self._skipped.append(row[0])
                continue
            waiting.append(row)
            if len(waiting) == _BLOCK_ROWS + _FOOTER_ROWS:
                self._add(waiting[:_BLOCK_ROWS])
                del waiting[:_BLOCK_ROWS]
        while len(waiting) > 1 and self._is_footer(waiting[-1][1], waiting[:-1]):
            self._skipped.append(waiting.pop()[0])
        if not waiting:
            raise InputError(f"{self._path} has no rows of data. Check how it was saved.")
        self._add(waiting)
        return [BETWEEN_CELLS.join(blocks) for blocks in zip(*self._blocks, strict=True)]

    def notes(self) -> list[str]:
        events = {
            "left out, as a comment, a footer, a total or the header again": self._skipped,
            "too short, so the last cells count as missing": self._short,
        }
        return [f"{_some_rows(rows)} {what}" for what, rows in events.items() if rows]

    def _add(self, rows: list[Row]) -> None:
        numbers, block = zip(*rows, strict=True)
        if set(map(len, block)) != {self._width}:
            block = tuple(self._fitted(*row) for row in rows)
        self.row_numbers += numbers
        self._blocks.append(list(map(BETWEEN_CELLS.join, zip(*block, strict=True))))

    def _fitted(self, number: int, cells: list[str]) -> list[str]:
        lacking = self._width - len(cells)
        # Between spaces, nothing shows which cell it is that a short row lacks.
        if filled(cells[self._width :]) or (lacking and self._separator == " "):
            raise InputError(
                f"row {number} of {self._path} has {len(cells)} cells, but the table has "
                f"{self._width} columns when it is split at {self._separator!r}. Put quotes around "
                "a cell that holds the separator, and write NA for a missing one. If the file is "
                "laid out otherwise, set separator or header_row."
            )
        if lacking > 0:
            self._short.append(number)
        return cells[: self._width] + [""] * lacking

    def _is_comment(self, cells: list[str]) -> bool:
        return cells[0].startswith("#") and (len(cells) < self._width or self._separator == " ")

    def _is_footer(self, cells: list[str], above: list[Row]) -> bool:
        first = cells[_first_filled(cells)].strip()
        if _TOTAL.fullmatch(first):
            return not any(first in other for _, other in above)
        is_alone = filled(cells) == 1 and (filled(above[0][1]) > 2 or len(cells) < self._width)
        # A lone cell further right, or one that its column has had before, is a row with gaps.
        place = _first_filled(cells)
        is_value = place > _first_filled(above[0][1]) and len(cells) == self._width
        is_value |= any(other[place : place + 1] == [cells[place]] for _, other in above)
        return is_alone and not is_value and not read_number(first)


def _first_filled(cells: list[str]) -> int:
    return next(place for place, cell in enumerate(cells) if cell.strip())


def _some_rows(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"row {numbers[0]} is"
    return f"{len(numbers):,} rows, the first of them row {min(numbers)}, are"
