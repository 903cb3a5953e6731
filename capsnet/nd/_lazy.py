"""A weight's gradient that waits to be computed straight into its buffer, which saves a copy."""

from typing import Any

import numpy as np

from capsnet._devices import Array
from capsnet.kernels._products import matmul, multiply

_FEWEST_ELEMENTS = 1 << 18  # a smaller result is still in the cache when it is copied


class LazyProduct:
    """`a @ b` on the host. Added to another gradient, it becomes an ordinary array."""

    def __init__(self, a: Array, b: Array) -> None:
        self._factors = a, b
        self.shape = len(a), b.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(matmul(*self._factors), dtype)

    def __add__(self, other: Array) -> Array:
        return np.add(self, other)

    def write(self, buffer: Array) -> None:
        a, b = self._factors
        if np.may_share_memory(buffer, b):
            buffer[...] = matmul(a, b)
        else:
            multiply(a, b, buffer)


def leaf_product(a: Array, b: Array) -> Array:
    """`a @ b` as the gradient of a leaf, which no pullback will read. `b` may be a user's array."""
    if type(b) is np.ndarray and a.dtype == b.dtype and len(a) * b.shape[1] >= _FEWEST_ELEMENTS:
        return LazyProduct(a, b)
    return matmul(a, b)
