"""From grey levels to the 0s and 1s that a Bernoulli likelihood describes."""

from collections.abc import Iterator

import numpy as np

from capsnet import nd
from capsnet.nd import NDArray
from capsnet.nd._op import op
from capsnet.vae._limits import if_in_unit_range


def binarized(x: NDArray, how: str) -> NDArray:
    """With "dynamic", a pixel is 1 with its grey level as the probability, afresh at each call."""
    if how == "dynamic":
        return _checked(x > nd.random.uniform(shape=x.shape, dtype=x.dtype, ctx=x.context), x)
    return _checked(x >= 0.5, x) if how == "fixed" else x


def repeatable_draws(x: NDArray, how: str, count: int) -> Iterator[NDArray]:
    """`count` draws of `binarized`, or the one that there is, alike for all rows and devices.

    Each pixel's thresholds are evenly spread, so that a few draws average to its grey level.
    """
    if how != "dynamic":
        yield binarized(x, how)
        return
    start = nd.array(np.random.default_rng(0).random(x.shape[1:]), x.context, x.dtype)
    for draw in range(count):
        yield _checked(x > (start + draw / count) % 1, x)


@op
def _checked(bits: NDArray, x: NDArray) -> NDArray:
    """A threshold would hide from the likelihood that `x` is out of range."""
    return NDArray(if_in_unit_range(bits.raw, x.raw))
