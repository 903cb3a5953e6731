"""Rows of images or features, with their labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Part:
    """The training, validation or test rows of a source, or a batch of them.

    `x` is (N, C, H, W) images in their stored dtype, or a table's (N, features) float32. `y` is
    (N,) int64 indices into the class names, (N, targets) float64 in the targets' own units, or
    None without labels. `name` says in messages where the rows came from.
    """

    x: NDArray[Any]
    y: NDArray[Any] | None = None
    name: str = "the data"

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: NDArray[np.integer[Any]] | slice) -> "Part":
        """Those rows, in that order."""
        return Part(self.x[rows], None if self.y is None else self.y[rows], self.name)
