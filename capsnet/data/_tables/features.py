"""How one column becomes features. What is missing or unknown becomes 0: the training mean."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from capsnet.data._tables.dates import to_datetime64
from capsnet.data._tables.reader import Numbers, Reader
from capsnet.data._tables.texts import Texts, in_order

MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Quantity:
    """Numbers or dates, standardised. If training rows lack some, a second feature flags those."""

    name: str
    mean: float
    std: float
    missing_share: float = 0.0
    unit: str = ""
    date_format: str = ""

    @classmethod
    def fit(cls, name: str, numbers: Numbers, rows: NDArray[np.int64]) -> "Quantity | None":
        """None if those rows do not vary by more than rounding does."""
        values = numbers.values[rows].astype(np.float64)
        given = values[~np.isnan(values)]
        if not given.size or np.ptp(given) <= 4 * np.spacing(np.abs(given).max()):
            return None
        if not (std := float(given.std())):
            return None
        missing_share = 1 - given.size / values.size
        return cls(name, float(given.mean()), std, missing_share, numbers.unit, numbers.date_format)

    @property
    def width(self) -> int:
        return 2 if self.missing_share else 1

    def read(self, reader: Reader, column: str) -> Numbers:
        if self.date_format:
            return reader.dates(column, self.date_format)
        return reader.numbers(column, self.unit)

    def encode(self, numbers: Numbers) -> NDArray[Any]:
        """(width, N) features."""
        is_missing = np.isnan(numbers.values)
        standard = (numbers.values.astype(np.float64) - self.mean) / self.std
        standard[is_missing] = 0
        if self.missing_share:
            return np.stack([standard, is_missing - self.missing_share])
        return standard[None]

    def decode(self, standard: NDArray[Any]) -> NDArray[Any]:
        """The numbers or the dates that have these values of the feature."""
        values = self.mean + self.std * standard
        return to_datetime64(values) if self.date_format else values


@dataclass(frozen=True)
class Categories:
    """A feature for each of the `labels`: 1 or 0, less that label's share of the training rows.

    They are not divided by their deviation, which would make a rare label's feature huge.
    """

    name: str
    labels: tuple[str, ...]
    shares: tuple[float, ...]

    @classmethod
    def fit(cls, name: str, texts: Texts, rows: NDArray[np.int64]) -> "Categories | None":
        """The commonest labels that those rows repeat. None if that tells no rows apart."""
        counts = np.bincount(texts.codes[rows], minlength=len(texts.labels))
        repeated = {texts.labels[code]: int(counts[code]) for code in np.flatnonzero(counts > 1)}
        commonest = sorted(repeated, key=lambda label: (-repeated[label], label))
        labels = in_order(commonest[:MOST_CATEGORIES])
        if len(labels) < 2:
            return None
        return cls(name, labels, tuple(repeated[label] / len(rows) for label in labels))

    @property
    def width(self) -> int:
        return len(self.labels)

    def read(self, reader: Reader, column: str) -> Texts:
        return reader.texts(column)

    def encode(self, texts: Texts) -> NDArray[Any]:
        """(width, N) features."""
        # The last column, which the index -1 finds, is for labels that are not known.
        encodings = np.zeros((self.width, self.width + 1), np.float32)
        encodings[:, :-1] = np.eye(self.width) - np.array(self.shares)[:, None]
        return encodings[:, texts.indices_in(self.labels)]


Feature: TypeAlias = Quantity | Categories
