"""From a column's cells to numbers, dates or labels."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._text import counted
from capsnet.data._tables import dates
from capsnet.data._tables.texts import Texts
from capsnet.data._tables.words import called, cell_at, quoted
from capsnet.errors import InputError
from capsnet.formats._body import BETWEEN_CELLS
from capsnet.formats._cells import MISSING, Number, is_missing, read_number
from capsnet.formats._table import Table

_AS_NAN = dict.fromkeys(MISSING, "nan")
_EITHER_MARK = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_CURRENCY = re.compile(r"[$¢£¥\u20a0-\u20c0]|CHF|EUR|GBP|USD")
_TRUTHS = {"false": Number({".": 0, ",": 0}, ""), "true": Number({".": 1, ",": 1}, "")}
_LARGEST = 1e100  # The square of a sum of such numbers is still finite.
_SAMPLE = 200


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column's `values`, NaN where missing, and the `unit` or `date_format` of its cells."""

    values: NDArray[Any]
    unit: str = ""
    date_format: str = ""


class Reader:
    """Reads the columns of one table, and keeps `notes` of all that the user should know.

    Where a column leaves its decimal mark open, `decimal` settles it. `usual_decimal` does so only
    if the rest of the table does not.
    """

    def __init__(self, table: Table, decimal: str | None, usual_decimal: str | None = None) -> None:
        self.table, self._decimal, self._usual_decimal = table, decimal, usual_decimal
        self.notes = list(table.notes)

    def infer(self, column: str, remedy: str) -> Numbers | Texts:
        """The column as what most of it is. `remedy` says how to have it taken for text."""
        if (values := self._plain(column)) is not None:
            return Numbers(self._finite(column, values))
        cells = self.table.cells(column)
        sample = _sample(cells)
        if all(map(_truth, sample)) or _mostly(read_number, sample):
            return self._spelled_out(column, remedy)
        if _mostly(dates.is_date, sample):
            return self.dates(column, "", remedy)
        return self.texts(column)

    def numbers(self, column: str, unit: str | None = None) -> Numbers:
        """The column as numbers, which must be in the `unit` of the training table, if given."""
        values = self._plain(column)
        if values is None:
            numbers = self._spelled_out(column, "")
        else:
            numbers = Numbers(self._finite(column, values))
        if unit and numbers.unit not in ("", unit):
            raise InputError(
                f"{called(column)} of {self.table.name} is in {numbers.unit!r}, but the run was "
                f"trained on {unit!r}. Convert it."
            )
        if unit == "" and numbers.unit:
            self.notes.append(
                f"{called(column)} is in {numbers.unit!r}, and the training table gave no unit; "
                "check that it was the same"
            )
        if unit == "%" and not numbers.unit:
            self.notes.append(f"{called(column)} has no % signs, so 0.12 is taken to mean 12%")
        return numbers

    def dates(self, column: str, usual: str, remedy: str = "") -> Numbers:
        """The column as days since 1970. The `usual` format settles whether days come first."""
        cells = self.table.cells(column)
        distinct = list(dict.fromkeys(cells))
        readings = {form: dates.read_dates(distinct, form) for form in dates.FORMATS}
        fitting = [form for form, days in readings.items() if len(days) == len(distinct)]
        if not fitting:
            read = max(map(len, readings.values()))
            wanted = "a date like those above it" if read else "a date such as 2024-01-31"
            raise self._stray(column, cells.index(distinct[read]), wanted, remedy)
        form = usual if usual in fitting else fitting[0]
        values = _look_up(readings[form], cells)
        for other in () if usual in fitting else fitting[1:]:
            differs = np.abs(_look_up(readings[other], cells) - values) > 0
            if differs.any():
                raise InputError(
                    f"{cell_at(self.table, column, int(differs.argmax()))}, and no cell shows "
                    "whether the day or the month comes first. Write the dates as 2024-01-31."
                    f"{remedy}"
                )
        return Numbers(values, date_format=form)

    def texts(self, column: str) -> Texts:
        texts = Texts.of(self.table.cells(column))
        if texts.respelled and not texts.is_near_unique:
            spelling, label = next(iter(texts.respelled.items()))
            others = len(texts.respelled) - 1
            rest = f", and likewise {counted(others, 'other spelling')}" if others else ""
            self.notes.append(
                f"in {called(column)}, {quoted(spelling)} counts as {quoted(label)}{rest}"
            )
        return texts

    def _plain(self, column: str) -> NDArray[Any] | None:
        """The quick way, for bare numbers whose decimal mark is not in doubt."""
        text = self.table.columns[column]
        if not isinstance(text, str):
            return text
        mark = "," if "," in text else "."
        if "_" in text or (mark == "," and "." in text):  # float() would read 1_0 as 10.
            return None
        cells = text.replace(",", ".").split(BETWEEN_CELLS)
        try:
            values = np.fromiter(map(float, map(_AS_NAN.get, cells, cells)), float, len(cells))
        except ValueError:
            return None
        if mark not in text or any("." in c and not _EITHER_MARK.fullmatch(c) for c in cells):
            return values
        return values if self._mark_for(column, mark) == mark else None

    def _spelled_out(self, column: str, remedy: str) -> Numbers:
        """The slow way, for numbers with thousands marks, units or rare signs."""
        cells = self.table.cells(column)
        values = dict.fromkeys(cells, math.nan)
        numbers = {}
        for cell in values:
            if number := read_number(cell) or _truth(cell):
                numbers[cell] = number
            elif not is_missing(cell):
                raise self._stray(column, cells.index(cell), "a number", remedy)
        unit = self._unit(column, numbers, remedy)
        mark = self._mark(column, numbers, remedy)
        values |= {cell: number.values[mark] for cell, number in numbers.items()}
        if unit == "%":
            self.notes.append(f"{called(column)} holds percentages, so 12% is read as 0.12")
        return Numbers(self._finite(column, _look_up(values, cells)), unit)

    def _unit(self, column: str, numbers: dict[str, Number], remedy: str) -> str:
        examples = {number.unit: cell for cell, number in reversed(numbers.items())}
        if any(map(_CURRENCY.search, examples)):
            examples.pop("", None)  # People leave out a currency sign, but not a % or a kg.
        if len(examples) > 1:
            raise self._mixed(column, examples.values(), "units", remedy)
        return next(iter(examples), "")

    def _mark(self, column: str, numbers: dict[str, Number], remedy: str) -> str:
        shown = {min(n.values): cell for cell, n in reversed(numbers.items()) if len(n.values) == 1}
        if len(shown) > 1:
            raise self._mixed(column, shown.values(), "decimal marks", remedy)
        if shown:
            return min(shown)
        cell = next((cell for cell, n in numbers.items() if n.values["."] != n.values[","]), None)
        if cell is None:
            return "."
        if (mark := self._mark_for(column, "," if "," in cell else ".")) is None:
            row = self.table.cells(column).index(cell)
            readings = " or ".join(f"{value:g}" for value in numbers[cell].values.values())
            raise InputError(
                f"{cell_at(self.table, column, row)}, which could be {readings}, and no other cell "
                "shows which. Name the decimal mark, with decimal=. or decimal=,"
            )
        if mark not in cell and not self._decimal:
            where = (
                "other columns have" if self._marks_shown == {mark} else "the training table had"
            )
            self.notes.append(
                f"in {called(column)}, {quoted(cell)} is read as {numbers[cell].values[mark]:g}, "
                f"as {where} the decimal mark {mark!r}; set decimal if that is wrong"
            )
        return mark

    def _mark_for(self, column: str, seen: str) -> str | None:
        """The decimal mark of a column such as 1,234, whose mark is always followed by 3 digits."""
        if self._decimal:
            return self._decimal
        separator = self.table.separator
        if separator is None or (seen, separator) == (".", ","):
            return "." if seen == "." else self._usual_decimal
        if len(self._marks_shown) == 1:
            return min(self._marks_shown)
        if self._usual_decimal:
            return self._usual_decimal
        # Semicolons are what programs write where the comma is the decimal mark, and 950 beside
        # 1.200 is how they write thousands there.
        has_bare = any(cell.strip(" -").isdecimal() for cell in self.table.cells(column))
        in_doubt = seen == "," or separator == ";" or self._marks_shown or has_bare
        return None if in_doubt else "."

    @cached_property
    def _marks_shown(self) -> set[str]:
        """The decimal marks that the table's columns of numbers leave no doubt about."""
        marks = set()
        for column in self.table.columns:
            numbers = [read_number(cell) for cell in _sample(self.table.cells(column))]
            if all(numbers):
                marks |= {min(n.values) for n in numbers if n and len(n.values) == 1}
        return marks

    def _finite(self, column: str, values: NDArray[Any]) -> NDArray[Any]:
        is_huge = np.abs(values) > np.float64(_LARGEST)
        if is_huge.any():
            raise InputError(
                f"{cell_at(self.table, column, int(is_huge.argmax()))}, which is infinite or too "
                "large to compute with. Correct it, or leave it empty if the value is missing."
            )
        return values

    def _stray(self, column: str, row: int, wanted: str, remedy: str) -> InputError:
        units = (
            " Delete the row if it holds units."
            if row == 0 and self.table.is_file and len(self.table) > 1
            else ""
        )
        return InputError(
            f"{cell_at(self.table, column, row)}, which is not {wanted}. Correct it, or leave it "
            f"empty if the value is missing.{units}{remedy}"
        )

    def _mixed(self, column: str, examples: Collection[str], what: str, remedy: str) -> InputError:
        cells = self.table.cells(column)
        first, second = sorted(map(cells.index, examples))[:2]
        return InputError(
            f"{cell_at(self.table, column, first)} but {quoted(cells[second])} in row "
            f"{self.table.row_numbers[second]}, which mixes {what}. Write them all alike.{remedy}"
        )


def _truth(cell: str) -> Number | None:
    return _TRUTHS.get(cell.strip().lower())


def _sample(cells: list[str]) -> list[str]:
    """Some filled cells, from all along the column."""
    gaps = {cell for cell in set(cells) if len(cell) < 12 and is_missing(cell)}
    given = [cell for cell in cells if cell not in gaps] if gaps else cells
    rows = np.random.default_rng(0).choice(len(given), min(len(given), _SAMPLE), replace=False)
    return [given[row] for row in rows]


def _mostly(holds: Callable[[str], object], sample: list[str]) -> bool:
    """Whether it holds for most cells, or for most of the different ones."""
    passed = {cell for cell in set(sample) if holds(cell)}
    return 2 * len(passed) > len(set(sample)) or 2 * sum(c in passed for c in sample) > len(sample)


def _look_up(values: dict[str, float], cells: list[str]) -> NDArray[np.float64]:
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
