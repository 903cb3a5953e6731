"""Keeping values in range: log standard deviations by force, and pixels by refusal."""

import math
from collections.abc import Sequence

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.nd import NDArray
from capsnet.nd._op import floats, op, track


@op
def limited(data: NDArray, *, low: float = -math.inf, high: float = math.inf) -> NDArray:
    """`nd.clip`, but a value out of range keeps any gradient whose descent leads back into it."""
    x = floats(data)[1]
    y = x.clip(low, high)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        return (g * (array_module(x).sign(x - y) * g >= 0),)

    return track(y, (data,), pullback)


def if_in_unit_range(result: Array, x: Array) -> Array:
    """`result` if `x` is in [0, 1]. Else an error, or on a GPU, which is not waited for, NaN."""
    if not x.size:
        return result
    low, high = x.min(), x.max()
    valid = (low >= 0) & (high <= 1)
    if is_gpu_array(x):
        return array_module(x).where(valid, result, math.nan)
    if math.isnan(low):
        raise ValueError("expected x from 0 to 1, got NaN. Fill in or drop the missing values.")
    if not valid:
        raise ValueError(
            f"expected x from 0 to 1, got values from {low!s} to {high!s}. Scale them, as by "
            "dividing pixels by 255, or use a Gaussian likelihood."
        )
    return result
