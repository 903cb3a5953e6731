"""The rarer functions of one floating-point array, each as its formula and its derivative."""

import math
from collections.abc import Callable
from typing import Any, Protocol

from capsnet._devices import Array
from capsnet.nd._array import NDArray
from capsnet.nd._op import floats, op, quiet, track
from capsnet.nd._unary import special


class _Elementwise(Protocol):
    def __call__(self, data: NDArray) -> NDArray: ...


def _define(
    name: str,
    summary: str,
    derivative: Callable[[Any, Array, Array], Array] | None,
    formula: Callable[[Any, Array], Array] | None = None,
) -> _Elementwise:
    """The op y = `formula(xp, x)`, by default `xp.name(x)`, with `derivative(xp, x, y)` or 0."""

    def function(data: NDArray) -> NDArray:
        xp, x = floats(data)
        y = (formula(xp, x) if formula else getattr(xp, name)(x)).astype(x.dtype, copy=False)
        return track(y, (data,), lambda g, needs: (derivative and g * derivative(xp, x, y),))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return op(quiet(function))


def _round(xp: Any, x: Array) -> Array:
    # Adding a half first would round the number just below one half up.
    whole = xp.trunc(x)
    return whole + xp.sign(x) * (xp.abs(x - whole) >= 0.5)


ceil = _define("ceil", "The nearest whole number at or above x. The gradient is 0.", None)
trunc = _define("trunc", "x without its fraction. The gradient is 0.", None)
round = _define(
    "round", "The nearest whole number; halves go away from 0. The gradient is 0.", None, _round
)
reciprocal = _define("reciprocal", "1 / x.", lambda xp, x, y: -y * y)
rsqrt = _define("rsqrt", "1 / √x.", lambda xp, x, y: -0.5 * y / x, lambda xp, x: 1 / xp.sqrt(x))
log2 = _define("log2", "The logarithm to base 2.", lambda xp, x, y: 1 / (x * math.log(2)))
log10 = _define("log10", "The logarithm to base 10.", lambda xp, x, y: 1 / (x * math.log(10)))
tan = _define("tan", "The tangent, of radians.", lambda xp, x, y: 1 + y * y)
arcsin = _define("arcsin", "The inverse of `sin`.", lambda xp, x, y: 1 / xp.sqrt(1 - x * x))
arccos = _define("arccos", "The inverse of `cos`.", lambda xp, x, y: -1 / xp.sqrt(1 - x * x))
arctan = _define("arctan", "The inverse of `tan`.", lambda xp, x, y: 1 / (1 + x * x))
sinh = _define("sinh", "The hyperbolic sine.", lambda xp, x, y: xp.cosh(x))
cosh = _define("cosh", "The hyperbolic cosine.", lambda xp, x, y: xp.sinh(x))
arctanh = _define("arctanh", "The inverse of `tanh`.", lambda xp, x, y: 1 / (1 - x * x))
gammaln = _define(
    "gammaln",
    "log |Γ(x)|.",
    lambda xp, x, y: special(xp).digamma(x).astype(x.dtype, copy=False),
    lambda xp, x: special(xp).gammaln(x),
)
erfinv = _define(
    "erfinv",
    "The inverse of `erf`.",
    lambda xp, x, y: xp.exp(y * y) * (math.sqrt(math.pi) / 2),
    lambda xp, x: special(xp).erfinv(x),
)


@op
def smooth_l1(data: NDArray, scalar: float = 1) -> NDArray:
    """(σx)² / 2 where |x| < 1 / σ², and |x| - 1 / 2σ² elsewhere. `scalar` is σ."""
    x, curvature = floats(data)[1], float(scalar) ** 2
    if not curvature > 0:
        raise ValueError(f"expected a scalar other than 0, got {scalar}")
    slope = (x * curvature).clip(-1, 1)
    return track(slope * (x - slope / (2 * curvature)), (data,), lambda g, needs: (g * slope,))
