"""The columns to predict: whether they hold classes or quantities, and their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._text import counted
from capsnet.data._labels import listing
from capsnet.data._tables.reader import Numbers, Reader
from capsnet.data._tables.texts import Texts, in_order
from capsnet.data._tables.words import called, cell_at, listed
from capsnet.errors import InputError
from capsnet.formats._cells import is_missing, read_number
from capsnet.formats._refusals import check_classes

_MOST_CLASS_CODES = 20
_ROWS_PER_CODE = 3


@dataclass(frozen=True, eq=False)
class Answers:
    """A `y` for every row of a table: class indices, -1 if missing, or numbers, NaN if missing."""

    y: NDArray[Any]
    classes: tuple[str, ...] = ()
    units: tuple[str, ...] = ()

    def given_rows(self, reader: Reader, columns: Sequence[str]) -> NDArray[np.int64]:
        """The rows that have every target. The others are counted in the notes."""
        lacks = self.y < 0 if self.classes else np.isnan(self.y).any(axis=1)
        if lacks.all():
            raise InputError(
                f"no row of {reader.table.name} has a value for {listed(columns)}. Fill in the "
                "target, or choose another."
            )
        if lacks.any():
            reader.notes.append(
                f"left out {counted(int(lacks.sum()), 'row')} without a target, first row "
                f"{reader.table.row_numbers[int(lacks.argmax())]}"
            )
        return np.flatnonzero(~lacks)


def infer_answers(reader: Reader, columns: Sequence[str], task: str) -> Answers:
    """The training table's targets. Unless `task` says what they are, a note says why."""
    if task == "classification" and len(columns) > 1:
        raise InputError(
            f"classification takes one target, got {listed(columns)}. Train a run for each."
        )
    if task == "classification":
        return _classes(reader, columns[0], reader.texts(columns[0]))
    if task == "regression" or len(columns) > 1:
        return _quantities([reader.numbers(column) for column in columns])
    column = columns[0]
    held = reader.infer(column, " If the column holds classes, set task=classification.")
    if isinstance(held, Texts):
        reader.notes.append(f"classification, because the target, {called(column)}, holds text")
        return _classes(reader, column, held)
    if held.date_format:
        raise InputError(
            f"the target, {called(column)} of {reader.table.name}, holds dates. Give it as a "
            "number, such as the days since a start."
        )
    are_codes, reason = _are_class_codes(held)
    task, other = ("classification", "regression")[:: 1 if are_codes else -1]
    remedy = "" if reason == "fractions" else f"; set task={other} if that is wrong"
    reader.notes.append(f"{task}, because the target, {called(column)}, holds {reason}{remedy}")
    return _classes(reader, column, reader.texts(column)) if are_codes else _quantities([held])


def read_quantities(reader: Reader, columns: Sequence[str], units: Sequence[str]) -> Answers:
    return _quantities([reader.numbers(c, unit) for c, unit in zip(columns, units, strict=True)])


def read_classes(reader: Reader, column: str, classes: tuple[str, ...]) -> Answers:
    """A later table's labels, each of which must be one of the run's `classes`."""
    texts = reader.texts(column)
    y = texts.indices_in(classes)
    is_gap = np.array(list(map(is_missing, texts.labels)))[texts.codes]
    if (is_unknown := (y < 0) & ~is_gap).any():
        raise InputError(
            f"{cell_at(reader.table, column, int(is_unknown.argmax()))}, but the run's classes are "
            f"{listing(classes)}. Correct or drop such rows, or train on rows of that class."
        )
    return Answers(y, classes)


def _are_class_codes(numbers: Numbers) -> tuple[bool, str]:
    """Whether the numbers stand for classes, and what it is about them that says so."""
    given = numbers.values[~np.isnan(numbers.values)]
    values = np.unique(given).astype(np.float64)
    if not values.size or (values != np.floor(values)).any():
        return False, "fractions"
    low, high = values[0], values[-1]
    if values.size == 2 and not numbers.unit:
        return True, f"only {low:.0f} and {high:.0f}"
    counts_up = low in (0, 1) and high - low + 1 == values.size and not numbers.unit
    if counts_up and 1 < values.size <= min(_MOST_CLASS_CODES, given.size / _ROWS_PER_CODE):
        return True, f"just the numbers {low:.0f} to {high:.0f}, as class codes do"
    return False, f"{values.size:,} different whole numbers from {low:.0f} to {high:.0f}"


def _quantities(columns: Sequence[Numbers]) -> Answers:
    y = np.stack([column.values for column in columns], axis=1, dtype=np.float64)
    return Answers(y, units=tuple(column.unit for column in columns))


def _classes(reader: Reader, column: str, texts: Texts) -> Answers:
    target = f"the target, {called(column)} of {reader.table.name},"
    if texts.is_near_unique:
        raise InputError(
            f"{target} has {len(texts.labels):,} different values in {len(texts.codes):,} rows, "
            "too many to be classes. Choose another target, or make it a column of numbers to "
            "predict with task=regression."
        )
    labels = [label for label in texts.labels if label]
    certain = [label for label in labels if not is_missing(label)]
    classes = in_order(certain if all(map(read_number, certain)) else labels)
    if len(classes) < 2:
        held = f"is constant: it is always {classes[0]!r}" if classes else "is empty"
        raise InputError(f"{target} {held}, which leaves nothing to learn. Choose another target.")
    check_classes(len(classes), target)
    return Answers(texts.indices_in(classes), classes)
