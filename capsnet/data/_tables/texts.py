"""A column of text, as labels and a code for each row."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capsnet.data._labels import natural_order
from capsnet.formats._cells import MISSING, read_number, tidy

_WHOLE_NUMBER = re.compile(r"-?\d{1,15}(\.0*|,00?)|-?\d\.\d+[eE]\+\d\d")
_LONGEST_CODE = 2
_FEW = 10


@dataclass(frozen=True, eq=False)
class Texts:
    """`codes` index the `labels`, among which "" stands for a missing cell.

    `respelled` has the label for each rarer spelling of it.
    """

    labels: list[str]
    codes: NDArray[np.int64]
    respelled: dict[str, str]

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Texts":
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int64)
        spellings = [_spelling(cell) for cell in places]
        merged = np.empty(len(spellings), np.int64)
        labels: list[str] = []
        by_key: dict[str, int] = {}
        respelled = {}
        for place in np.argsort(-np.bincount(codes), kind="stable").tolist():
            spelling = spellings[place]
            merged[place] = code = by_key.setdefault(_key(spelling), len(labels))
            if code == len(labels):
                labels.append(spelling)
            elif spelling != labels[code]:
                respelled[spelling] = labels[code]
        return cls(labels, merged[codes], respelled)

    @property
    def is_near_unique(self) -> bool:
        """Whether these are names or free text, and not a few values that recur."""
        distinct = len(self.labels) - ("" in self.labels)
        return distinct > max(_FEW, (~self.is_missing).sum() / 2)

    @property
    def is_missing(self) -> NDArray[np.bool_]:
        return self.codes == (self.labels.index("") if "" in self.labels else -1)

    def indices_in(self, known: Sequence[str]) -> NDArray[np.int64]:
        """Each row's index into `known`, or -1. Letter case counts only where `known` needs it."""
        exact = {_key(label): index for index, label in enumerate(known)}
        loose: dict[str, int] = {}
        for key, index in exact.items():
            loose[key.casefold()] = -1 if key.casefold() in loose else index
        found = [exact.get(key, loose.get(key.casefold(), -1)) for key in map(_key, self.labels)]
        return np.array(found, np.int64)[self.codes]


def in_order(labels: Sequence[str]) -> tuple[str, ...]:
    """Numbers by value, or else words as a person would sort them."""
    numbers = {label: read_number(label) for label in labels}
    values = {label: min(number.values.values()) for label, number in numbers.items() if number}
    if len(values) == len(labels):
        return tuple(sorted(labels, key=lambda label: (values[label], label)))
    return tuple(sorted(labels, key=lambda label: natural_order(_key(label))))


def _spelling(cell: str) -> str:
    text = tidy(cell)
    if text in MISSING:
        return ""
    # One missing value is enough to make pandas write a column of 3 as 3.0.
    if _WHOLE_NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        return str(int(value)) if value.is_integer() else text
    return text


def _key(label: str) -> str:
    """Equal for "Lyon", "LYON" and "Lyon.", but not for codes such as "Aa" and "AA"."""
    if len(label) <= _LONGEST_CODE:
        return label
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
