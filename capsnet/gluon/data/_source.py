"""Whatever `--data` opens, as a data set."""

import copy
import operator
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Literal

import numpy as np

from capsnet.data._keywords import reading_from
from capsnet.data._open import open_source
from capsnet.data._order import chunk_friendly_order
from capsnet.data._part import Part
from capsnet.data._part_names import PARTS
from capsnet.data._prefetch import read_ahead
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._rows import Rows, row_bytes
from capsnet.errors import InputError
from capsnet.gluon.data.dataset import Dataset
from capsnet.nd import NDArray

_WINDOW_BYTES = 64 << 20


class SourceDataset(Dataset):
    """A `part` of a named set, a folder of pictures, or HDF5, NumPy or TFRecord files.

    A sample is `(image, label)`, or without `labelled` the image alone. An image is (C, H, W)
    float32 in [0, 1], as the built-in models see it, and a label an index into `synsets`.
    `settings` are those of `capsnet train` for reading, such as `image_size` and `x_key`, and
    `notes` says what the reader decided. Large data stays on disk, and a `DataLoader` reads ahead.
    """

    def __init__(
        self,
        data: Any,
        part: Literal["train", "valid", "test"] = "train",
        *,
        labelled: bool = True,
        **settings: Any,
    ) -> None:
        reading = reading_from(settings, "SourceDataset")
        source = open_source(data, needs_labels=labelled, reading=reading)
        parts = {name: found for name in PARTS if (found := getattr(source, name))}
        if part not in parts:
            raise InputError(f"{source.name} has no part {part!r}. It has {', '.join(parts)}.")
        self.synsets = list(source.class_names)
        self.notes = source.notes
        first = next(iter(parts.values()))
        self._preprocessing = Preprocessing.fit(first)
        chosen = first if parts[part] is first else self._preprocessing.conform(parts[part])
        if labelled and chosen.y is None:
            raise InputError(f"{chosen.name} has no labels. Open it with labelled=False.")
        self._part = Part(chosen.x, np.asarray(chosen.y, np.int32) if labelled else None)

    def __len__(self) -> int:
        return len(self._part)

    def __getitem__(self, idx: int) -> Any:
        row = range(len(self))[operator.index(idx)]
        image = NDArray(self._preprocessing.scale(self._part.x[row : row + 1])[0])
        return image if self._part.y is None else (image, self._part.y[row])

    def _stacked_rows(self, rows: list[int]) -> Any:
        if type(self) is not SourceDataset:
            return None
        x = NDArray(self._preprocessing.scale(self._part.x[np.array(rows)]))
        return x if self._part.y is None else [x, NDArray(self._part.y[rows])]

    def _shuffled_rows(self, rng: np.random.Generator) -> Any:
        x = self._part.x
        if not isinstance(x, Rows):
            return super()._shuffled_rows(rng)
        return chunk_friendly_order(x.chunks(), self._window(), rng)

    def _held_batches(
        self, batches: Iterator[list[int]], rng: np.random.Generator | None
    ) -> Iterator[tuple[Dataset, list[int]]]:
        part = self._part
        if not isinstance(part.x, Rows) or type(self) is not SourceDataset:
            return super()._held_batches(batches, rng)
        if rng:
            part = replace(part, x=part.x.vary(rng))

        def read(window: list[list[int]]) -> list[tuple[Dataset, list[int]]]:
            distinct = np.unique(np.concatenate(window))
            held = copy.copy(self)
            held._part = part.take(distinct).loaded()
            return [(held, distinct.searchsorted(rows).tolist()) for rows in window]

        return chain.from_iterable(read_ahead(read, _windows(batches, self._window())))

    def _window(self) -> int:
        return max(1, _WINDOW_BYTES // row_bytes(self._part.x))


def _windows(batches: Iterator[list[int]], most_rows: int) -> Iterator[list[list[int]]]:
    """Batches, as many at a time as fit in `most_rows` at the first one's size."""
    for first in batches:
        yield [first, *islice(batches, max(0, most_rows // len(first) - 1))]
