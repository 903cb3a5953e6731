"""From columns that have been read to the matrix of features, with a count of what was lacking."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._text import counted
from capsnet.data._tables.features import Categories, Feature
from capsnet.data._tables.reader import Numbers, Reader
from capsnet.data._tables.texts import Texts
from capsnet.data._tables.words import called, cell_at, listed, quoted
from capsnet.errors import InputError

_FARTHEST = 1e12  # A model squares its inputs, in float32.
_COUNTS_SHOWN = 8


def encode(
    reader: Reader, features: Sequence[Feature], columns: Sequence[str], values: Sequence[Any]
) -> NDArray[np.float32]:
    """(N, features). Each feature comes with its column in the table, and what that holds."""
    x = np.empty((sum(feature.width for feature in features), len(reader.table)), np.float32)
    start = 0
    for feature, column, held in zip(features, columns, values, strict=True):
        with np.errstate(over="ignore"):
            block = feature.encode(held)
        if isinstance(feature, Categories):
            _note_unknown(reader, feature, column, held)
        elif (is_far := np.abs(block[0]) > _FARTHEST).any():
            raise InputError(
                f"{cell_at(reader.table, column, int(is_far.argmax()))}, which is too far from "
                f"the training rows, whose mean is {feature.mean:g}. Check the value and its unit."
            )
        x[start : start + feature.width] = block
        start += feature.width
    _note_missing(reader, columns, values)
    return np.ascontiguousarray(x.T)


def _note_unknown(reader: Reader, feature: Categories, column: str, texts: Texts) -> None:
    rows = np.flatnonzero((texts.indices_in(feature.labels) < 0) & ~texts.is_missing)
    if rows.size:
        example = quoted(texts.labels[texts.codes[rows[0]]])
        reader.notes.append(
            f"{called(column)} has {counted(rows.size, 'cell')} with a category that is rare or "
            f"absent in the training rows, first {example} in row "
            f"{reader.table.row_numbers[rows[0]]}; such a cell counts as the average category"
        )


def _note_missing(
    reader: Reader, columns: Sequence[str], values: Sequence[Numbers | Texts]
) -> None:
    counts = {
        column: int((held.is_missing if isinstance(held, Texts) else np.isnan(held.values)).sum())
        for column, held in zip(columns, values, strict=True)
    }
    if where := [f"{count:,} in {listed([column])}" for column, count in counts.items() if count]:
        shown = ", ".join(where[:_COUNTS_SHOWN]) + (", …" if len(where) > _COUNTS_SHOWN else "")
        reader.notes.append(
            f"{counted(sum(counts.values()), 'missing cell')} ({shown}): each takes its column's "
            "training mean, and where training rows have gaps too, a feature marks the gap"
        )
