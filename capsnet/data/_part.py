"""Rows of images with their labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Part:
    """The training, validation or test rows of a source, or a batch of them.

    `x` is (N, C, H, W) in its stored dtype. `y` is (N,) int64 indices into the class names, or
    None without labels. `name` says in messages where the rows came from.
    """

    x: NDArray[Any]
    y: NDArray[np.int64] | None = None
    name: str = "the data"

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: NDArray[np.integer[Any]] | slice) -> "Part":
        """Those rows, in that order."""
        return replace(self, x=self.x[rows], y=None if self.y is None else self.y[rows])
