"""Functions of one array, element by element."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from capsnet._devices import Array, array_module
from capsnet.nd._array import NDArray
from capsnet.nd._op import floats, op, quiet, track


@op
def negative(data: NDArray) -> NDArray:
    """-x."""
    return track(-data.raw, (data,), lambda g, needs: (-g,))


@op
def abs(data: NDArray) -> NDArray:
    """|x|. The gradient at 0 is 0."""
    xp, x = array_module(data.raw), data.raw
    return track(xp.abs(x), (data,), lambda g, needs: (g * xp.sign(x),))


@op
def sign(data: NDArray) -> NDArray:
    """-1, 0 or 1. The gradient is 0."""
    return track(array_module(data.raw).sign(data.raw), (data,), lambda g, needs: (None,))


@op
def floor(data: NDArray) -> NDArray:
    """The nearest whole number at or below x. The gradient is 0."""
    xp, x = floats(data)
    return track(xp.floor(x), (data,), lambda g, needs: (None,))


@op
def square(data: NDArray) -> NDArray:
    """x²."""
    x = data.raw
    return track(x * x, (data,), lambda g, needs: (2 * g * x,))


@op
@quiet
def sqrt(data: NDArray) -> NDArray:
    """√x. The gradient at 0 is infinite, so take lengths with `norm`."""
    xp, x = floats(data)
    y = xp.sqrt(x)
    return track(y, (data,), lambda g, needs: (0.5 * g / y,))


@op
@quiet
def exp(data: NDArray) -> NDArray:
    """eˣ."""
    xp, x = floats(data)
    y = xp.exp(x)
    return track(y, (data,), lambda g, needs: (g * y,))


@op
@quiet
def expm1(data: NDArray) -> NDArray:
    """eˣ - 1, accurate for small x."""
    xp, x = floats(data)
    return track(xp.expm1(x), (data,), lambda g, needs: (g * xp.exp(x),))


@op
@quiet
def log(data: NDArray) -> NDArray:
    """The natural logarithm."""
    xp, x = floats(data)
    return track(xp.log(x), (data,), lambda g, needs: (g / x,))


@op
@quiet
def log1p(data: NDArray) -> NDArray:
    """log(1 + x), accurate for small x."""
    xp, x = floats(data)
    return track(xp.log1p(x), (data,), lambda g, needs: (g / (1 + x),))


@op
def sin(data: NDArray) -> NDArray:
    """The sine, of radians."""
    xp, x = floats(data)
    return track(xp.sin(x), (data,), lambda g, needs: (g * xp.cos(x),))


@op
def cos(data: NDArray) -> NDArray:
    """The cosine, of radians."""
    xp, x = floats(data)
    return track(xp.cos(x), (data,), lambda g, needs: (-g * xp.sin(x),))


def special(xp: Any) -> Any:
    """SciPy's special functions for the array module, imported on first use."""
    return import_module("scipy.special" if xp is np else "cupyx.scipy.special")


@op
def erf(data: NDArray) -> NDArray:
    """The Gauss error function."""
    xp, x = floats(data)
    y = special(xp).erf(x).astype(x.dtype, copy=False)
    return track(y, (data,), lambda g, needs: (g * xp.exp(-x * x) * (2 / math.sqrt(math.pi)),))


@op
def clip(data: NDArray, a_min: float, a_max: float) -> NDArray:
    """x limited to `[a_min, a_max]`. The gradient passes at the bounds too."""
    if a_min > a_max:
        raise ValueError(f"expected a_min <= a_max, got {a_min} and {a_max}")
    x, low, high = data.raw, float(a_min), float(a_max)
    y = x.clip(low, high).astype(x.dtype, copy=False)
    return track(y, (data,), lambda g, needs: (g * (y == x),))


@op
def relu(data: NDArray) -> NDArray:
    """max(x, 0). The gradient at 0 is 0."""
    y = array_module(data.raw).maximum(data.raw, 0)
    return track(y, (data,), lambda g, needs: (g * (y > 0),))


@op
def leaky_relu(data: NDArray, slope: float = 0.25) -> NDArray:
    """x where it is positive, and `slope` · x elsewhere."""
    (xp, x), slope = floats(data), float(slope)
    positive = x > 0
    y = xp.where(positive, x, slope * x)
    return track(y, (data,), lambda g, needs: (xp.where(positive, g, slope * g),))


@quiet
def _logistic(xp: Any, x: Array) -> Array:
    # Where the exponential overflows, 1 / inf is the right answer.
    return 1 / (1 + xp.exp(-x))


@op
def sigmoid(data: NDArray) -> NDArray:
    """1 / (1 + e⁻ˣ)."""
    y = _logistic(*floats(data))
    return track(y, (data,), lambda g, needs: (g * y * (1 - y),))


@op
def softplus(data: NDArray) -> NDArray:
    """log(1 + eˣ), which MXNet calls softrelu."""
    xp, x = floats(data)
    y = xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x)))
    return track(y, (data,), lambda g, needs: (g * _logistic(xp, x),))


@op
def softsign(data: NDArray) -> NDArray:
    """x / (1 + |x|)."""
    xp, x = floats(data)
    divisor = 1 + xp.abs(x)
    return track(x / divisor, (data,), lambda g, needs: (g / (divisor * divisor),))


@op
def tanh(data: NDArray) -> NDArray:
    """The hyperbolic tangent."""
    xp, x = floats(data)
    y = xp.tanh(x)
    return track(y, (data,), lambda g, needs: (g * (1 - y * y),))
