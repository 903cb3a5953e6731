"""Rows of images or features, with their labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._rows import AnyRows, Index, Rows, selected


@dataclass(frozen=True, eq=False)
class Part:
    """The training, validation or test rows of a source, or a batch of them.

    `x` is (N, C, H, W) images or (N, T, C, H, W) videos in their stored dtype, or a table's
    (N, features) float32. `y` is (N,) int64 indices into the class names, (N, classes) booleans
    where a row may have several, (N, targets) float64 in the targets' own units, or None without
    labels. `name` says in messages where the rows came from.
    """

    x: AnyRows
    y: NDArray[Any] | None = None
    name: str = "the data"
    ids: NDArray[Any] | None = None
    """What names each row in its source: text such as a file's name, or its number there."""
    groups: NDArray[Any] | None = None
    """Rows with equal values here, such as one patient's, stay on one side of every split."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def is_multi_hot(self) -> bool:
        return self.y is not None and self.y.ndim == 2 and self.y.dtype == bool

    def take(self, rows: Index) -> "Part":
        """Those rows, in that order. What is unread stays so."""
        x = selected(self.x, rows)
        y, ids, groups = (None if a is None else a[rows] for a in (self.y, self.ids, self.groups))
        return Part(x, y, self.name, ids, groups)

    def loaded(self) -> "Part":
        """The same with `x` in memory."""
        return replace(self, x=self.x[:]) if isinstance(self.x, Rows) else self

    def row_names(self) -> NDArray[Any]:
        return np.arange(len(self)) if self.ids is None else self.ids
