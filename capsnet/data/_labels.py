"""Labels as users store them, checked and turned into class indices."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._images import as_array
from capsnet.errors import InputError
from capsnet.formats._refusals import check_classes

_NAMES_SHOWN = 12
_WIDEST_GAP = 10
_RARE = 0.1


@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct labels as text, in class order, and each row's index into them.

    Multi-hot `rows` are booleans, with a column for each of them.
    """

    distinct: tuple[str, ...]
    rows: NDArray[Any]
    are_numbers: bool
    name: str

    @property
    def are_multi_hot(self) -> bool:
        return self.rows.ndim == 2

    def indices_in(self, known: Sequence[str], whose: str, remedy: str) -> NDArray[Any]:
        """`rows`, for the classes `known`. A row's label that is not there is an error."""
        places = {label: index for index, label in enumerate(known)}
        indices = np.array([places.get(label, -1) for label in self.distinct], np.int64)
        rows, labels = self.rows.nonzero() if self.are_multi_hot else (None, self.rows)
        indices = indices[labels]
        if (indices < 0).any():
            first = indices.argmin()
            raise InputError(
                f"{self.name} has the label {self.distinct[labels[first]]!r} in row "
                f"{first if rows is None else rows[first]}, which is out of range: {whose} "
                f"{listing(known)}. {remedy}"
            )
        if rows is None:
            return indices
        present = np.zeros((len(self.rows), len(known)), bool)
        present[rows, indices] = True
        return present


class LostLabels(str):
    """The note that labels had a fault, and were dropped since the model can do without them."""

    __slots__ = ()

    @classmethod
    def because(cls, fault: object) -> "LostLabels":
        return cls(f"the labels are left out, as the model needs none: {fault}")


@contextmanager
def losing_labels(are_needed: bool, notes: list[str]) -> Iterator[None]:
    """Unless labels are needed, a fault in reading them ends the scope with a note."""
    try:
        yield
    except InputError as error:
        if are_needed:
            raise
        notes.append(LostLabels.because(error))


def as_labels(value: Any, name: str) -> Labels:
    """Read (N,) or (N, 1) whole numbers, booleans or text, or (N, classes) zeros and ones.

    Rows that are all one-hot count as single labels.
    """
    y = as_array(value, name)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "buif":
        y = _as_flags(y, name)
        if (y.sum(axis=1) != 1).any():
            check_classes(y.shape[1], name)
            return Labels(numbers_up_to(y.shape[1]), y, True, name)
        y = y.argmax(axis=1)
    if y.ndim != 1 or y.dtype.kind not in "buifSU":
        raise InputError(
            f"{name} has the shape {y.shape} and the type {y.dtype}. Labels must be whole numbers "
            "or text of shape (N,), or one-hot or multi-hot rows of shape (N, classes)."
        )
    if y.dtype.kind in "SU":
        return _from_text(y, name)
    if y.dtype.kind == "f":
        _check_numbers(y, name)
    values = np.unique(y)  # Its own inverse takes several times the memory of a search.
    check_classes(len(values), name)
    rows = np.searchsorted(values, y).astype(np.int64, copy=False)
    return Labels(tuple(str(int(value)) for value in values), rows, True, name)


def as_multi_hot(y: NDArray[Any], classes: int) -> NDArray[np.bool_]:
    """Class indices, or rows that are multi-hot already."""
    return y if y.ndim == 2 else y[:, None] == np.arange(classes)


def refuse_strays(labels: Labels) -> None:
    """Refuse a number such as 255 or -1 among 0 to 9, which marks a missing label and is no class.

    Strays lie beside a run that counts up from 0 or 1, and are far from it or rare.
    """
    if not labels.are_numbers or labels.are_multi_hot:
        return
    values = [int(label) for label in labels.distinct]
    counts = np.bincount(labels.rows)
    if _starts_with_a_stray(values, counts):
        raise _stray(labels, 0, f"the other labels run from {values[1]} to {values[-1]}")
    for size in range(max(2, len(values) // 2), len(values)):
        top, stray = values[size - 1], values[size]
        if abs(values[0]) > 1 or stray == top + 1 or top >= 2 * size:
            continue
        is_far = stray - top > max(_WIDEST_GAP, size)
        if is_far or counts[size:].sum() < _RARE * counts[:size].min():
            raise _stray(labels, size, f"the labels below it run from {values[0]} to {top}")


def _starts_with_a_stray(values: list[int], counts: NDArray[np.int64]) -> bool:
    """Whether one negative number stands before such a run. In -1, 0, 1 it may well be a class."""
    others = len(values) - 1
    if others < 2 or values[0] >= 0 or values[1] not in (0, 1):
        return False
    is_far = values[0] < -_WIDEST_GAP and values[-1] < 2 * others
    return is_far or bool(counts[0] <= (_RARE if others == 2 else 0.5) * counts[1:].min())


def _stray(labels: Labels, index: int, others: str) -> InputError:
    return InputError(
        f"{labels.name} has the label {labels.distinct[index]} in row "
        f"{np.argmax(labels.rows == index)}, which is out of range: {others}. Correct or drop such "
        "rows. If it is a real class, store the labels as text, with y.astype(str)."
    )


def numbers_up_to(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def listing(names: Sequence[str]) -> str:
    """`names` for a message: quoted, and cut short if there are many."""
    if len(names) > 2 and tuple(names) == numbers_up_to(len(names)):
        return f"0 to {len(names) - 1}"
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN} more"


def natural_order(text: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that puts "img2" before "img10"."""
    pieces = re.split(r"0*([0-9]+)", text)
    return [(len(piece), piece) if i % 2 else piece for i, piece in enumerate(pieces)], text


def _check_numbers(y: NDArray[Any], name: str) -> None:
    faults = (
        (~np.isfinite(y), "Give those rows a class or drop them."),
        (y != np.floor(y), "Classes are whole numbers or text, not measurements."),
    )
    for is_bad, remedy in faults:
        if is_bad.any():
            row = np.argmax(is_bad)
            raise InputError(
                f"{name} has the label {y[row]} in row {row}, which is out of range. {remedy}"
            )


def _as_flags(y: NDArray[Any], name: str) -> NDArray[np.bool_]:
    flags: NDArray[np.bool_] = y == 1
    if (is_other := ~flags & (y != 0)).any():
        row, column = np.unravel_index(is_other.argmax(), y.shape)
        raise InputError(
            f"{name} has the shape {y.shape}, but row {row} is not one-hot or multi-hot: it holds "
            f"{y[row, column]:g}. Give each class a column, with 1 where the image has it and "
            "else 0."
        )
    return flags


def _from_text(y: NDArray[Any], name: str) -> Labels:
    values, rows = np.unique(y, return_inverse=True)
    check_classes(len(values), name)
    try:
        texts = [(v if isinstance(v, bytes) else v.encode()).decode() for v in values.tolist()]
    except (ValueError, SystemError) as error:
        raise InputError(f"{name} is not valid text. Store it as str or UTF-8 bytes.") from error
    # Padding, and the way macOS spells accents, must not split a class in two.
    texts = [unicodedata.normalize("NFC", text).strip() for text in texts]
    for index, text in enumerate(texts):
        if text in ("", "nan"):  # "nan" is what astype(str) makes of a missing value.
            raise InputError(
                f"{name} has no label in row {np.argmax(rows == index)}: it holds {text!r}. "
                "Give those rows a class or drop them."
            )
    distinct = tuple(sorted(set(texts), key=natural_order))
    places = {text: index for index, text in enumerate(distinct)}
    return Labels(distinct, np.array([places[text] for text in texts], np.int64)[rows], False, name)
