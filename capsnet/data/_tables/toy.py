"""The toy problem of Wu et al., "Deterministic variational inference" (ICLR 2019)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROWS = 500


def toy_regression() -> list[dict[str, NDArray[Any]]]:
    """The training and the test rows: a wave whose height and noise grow from left to right."""
    # NumPy promises the same numbers in every release only from this older generator.
    rng = np.random.RandomState(0)
    parts = []
    for _ in range(2):
        x = rng.uniform(-0.5, 0.5, _ROWS)
        noise = 0.45 * (x + 0.5) ** 2 * rng.standard_normal(_ROWS)
        parts.append({"x": x, "y": -(x + 0.5) * np.sin(3 * np.pi * x) + noise})
    return parts
