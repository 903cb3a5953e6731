"""KL(posterior ‖ prior) of one tensor of weights, on raw arrays.

The posterior is N(`mean`, σ²), element by element. Each function gives the KL, summed over the
tensor, and a closure from its gradient to those of `mean` and log σ.
"""

import math
from collections.abc import Callable
from importlib import import_module
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from capsnet._devices import Array

PriorName: TypeAlias = Literal["empirical", "gaussian", "laplace"]
ScaleName: TypeAlias = Literal["standard", "wide", "narrow", "glorot", "xavier", "he", "wider_he"]
Divergence: TypeAlias = tuple[Array, Callable[[Array], tuple[Array, Array]]]

LOG_STD_LIMIT = 15.0
"""A larger log σ counts as this, so that sums and ratios of variances stay within float32."""

# The shape of the inverse-gamma hyperprior, as in the code of Wu et al.
_ALPHA = 4.4798

_SCALES: dict[str, Callable[[int, int], float]] = {
    "standard": lambda fan_in, fan_out: 1.0,
    "wide": lambda fan_in, fan_out: 100.0,
    "narrow": lambda fan_in, fan_out: 0.01,
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),
    "xavier": lambda fan_in, fan_out: 1 / fan_in,
    "he": lambda fan_in, fan_out: 2 / fan_in,
    "wider_he": lambda fan_in, fan_out: 5 / fan_in,
}


def check_prior(name: object, variance: object) -> None:
    if name not in PRIORS:
        raise ValueError(f"prior must be one of {', '.join(PRIORS)}, got {name!r}")
    if not (0 < float(variance) < math.inf if isinstance(variance, Real) else variance in _SCALES):
        raise ValueError(
            f"prior_variance must be a positive number or one of {', '.join(_SCALES)}, "
            f"got {variance!r}"
        )


def variance_for(scale: str | float, weight_shape: tuple[int, ...]) -> float:
    """The variance that `scale` stands for, in a layer whose weight is (out, in, kernel...)."""
    if not isinstance(scale, str):
        return float(scale)
    outputs, inputs, *kernel = weight_shape
    taps = math.prod(kernel)
    return _SCALES[scale](inputs * taps, outputs * taps)


def _gaussian(xp: Any, mean: Array, log_std: Array, s: float) -> Divergence:
    """The prior N(0, s)."""
    var, count = xp.exp(2 * log_std), mean.size
    squares = (mean * mean + var).sum()
    kl = squares * (0.5 / s) - log_std.sum() + 0.5 * count * (math.log(s) - 1)
    return kl, lambda g: (mean * (g / s), var * (g / s) - g)


def _empirical(xp: Any, mean: Array, log_std: Array, mode: float) -> Divergence:
    """The prior N(0, s), with the s that best fits the posterior and a hyperprior of that mode."""
    var, count = xp.exp(2 * log_std), mean.size
    squares = (mean * mean + var).sum()
    evidence = count + 2 * _ALPHA + 2
    s = (squares + 2 * (1 + _ALPHA) * mode) / evidence
    fit = squares / s
    kl = 0.5 * (count * xp.log(s) + fit - count) - log_std.sum()

    def pullback(g: Array) -> tuple[Array, Array]:
        # The second term is the way through s.
        slope = g / s * (1 + (count - fit) / evidence)
        return mean * slope, var * slope - g

    return kl, pullback


def _laplace(xp: Any, mean: Array, log_std: Array, s: float) -> Divergence:
    """The Laplace prior of mean 0 and variance s."""
    special = import_module("scipy.special" if xp is np else "cupyx.scipy.special")
    b, std = math.sqrt(s / 2), xp.exp(log_std)
    # Both functions of u are flat long before these limits.
    u = xp.clip(mean / xp.maximum(std, 1e-20), -10, 10)
    sign = special.erf(u * math.sqrt(0.5)).astype(mean.dtype, copy=False)
    spread = std * xp.exp(-0.5 * u * u) * math.sqrt(2 / math.pi)
    constant = 0.5 * mean.size * (math.log(s / math.pi) - 1)
    kl = (spread + mean * sign).sum() / b - log_std.sum() + constant  # the first sum is of E|w|
    return kl, lambda g: (sign * (g / b), spread * (g / b) - g)


def from_stored(xp: Any, mean: Array, log_std: Array, prior: Array) -> Divergence:
    """The Gaussian prior whose means are `prior[0]` and whose log σ are `prior[1]`."""
    precision = xp.exp(-2 * xp.clip(prior[1], -LOG_STD_LIMIT, LOG_STD_LIMIT))
    shift, log_ratio = mean - prior[0], log_std - prior[1]
    pull = shift * precision
    excess = xp.expm1(2 * xp.minimum(log_ratio, LOG_STD_LIMIT))
    kl = (0.5 * (shift * pull + excess) - log_ratio).sum()
    return kl, lambda g: (pull * g, excess * g)


PRIORS: dict[str, Callable[[Any, Array, Array, float], Divergence]] = {
    "empirical": _empirical,
    "gaussian": _gaussian,
    "laplace": _laplace,
}
