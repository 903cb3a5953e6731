"""From a table's columns to the standardised float32 features that models see."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.context import Array


@dataclass(frozen=True)
class TablePreprocessing:
    shape: tuple[int]
    value_range: tuple[float, float]
    target_mean: NDArray[np.float64]
    target_std: NDArray[np.float64]
    single_input: tuple[str, float, float] | None
    black = 0.0

    def __call__(self, x: Any) -> NDArray[np.float32]:
        raise NotImplementedError

    def scale(self, batch: Array) -> Array:
        return batch

    def describe(self) -> str:
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        raise NotImplementedError
