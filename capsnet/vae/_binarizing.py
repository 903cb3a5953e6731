"""From grey levels to the 0s and 1s that a Bernoulli likelihood describes."""

from collections.abc import Iterator

import numpy as np

from capsnet import nd
from capsnet.nd import NDArray


def binarized(x: NDArray, how: str) -> NDArray:
    """With "dynamic", a pixel is 1 with its grey level as the probability, afresh at each call."""
    if how == "dynamic":
        return x > nd.random.uniform(shape=x.shape, dtype=x.dtype, ctx=x.context)
    return x >= 0.5 if how == "fixed" else x


def binarizations(x: NDArray, how: str, count: int) -> Iterator[NDArray]:
    """`count` draws of `binarized` that repeat: all rows, calls and devices share the thresholds.

    Each pixel's thresholds are evenly spread, so that a few draws average to its grey level.
    """
    if how != "dynamic":
        yield from [binarized(x, how)] * count
        return
    start = nd.array(np.random.default_rng(0).random(x.shape[1:]), x.context, x.dtype)
    for draw in range(count):
        yield x > (start + draw / count) % 1
