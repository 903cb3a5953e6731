"""The peers' maths, written once for PyTorch and JAX. `xp` is `torch` or `jax.numpy`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Tensor = Any
Moments = tuple[Tensor, Tensor]
Cdf = Callable[[Tensor], Tensor]
"""The standard normal's."""

_EPSILON = 1e-6
_ALPHA = 4.4798  # the shape of the empirical prior's hyperprior
_NODES = [
    (float(1 + place) / 2, float(weight) / (4 * math.pi))
    for place, weight in zip(*np.polynomial.legendre.leggauss(5), strict=True)
]


def diagonal_relu(xp: Any, cdf: Cdf, mean: Tensor, var: Tensor) -> Moments:
    std = xp.sqrt(var)
    mu = mean / std
    below = cdf(mu)
    soft = xp.exp(-0.5 * mu * mu) * (2 * math.pi) ** -0.5 + mu * below
    return std * soft, var * (below + soft * (mu - soft))


class _Pairs:
    """What the full formulas share. The diagonal has closed forms, so its ρ is taken as 0."""

    def __init__(self, xp: Any, cdf: Cdf, eye: Tensor, mean: Tensor, cov: Tensor) -> None:
        self.var = cov.diagonal(0, 1, 2)
        self.std = xp.sqrt(self.var)
        mu = mean / self.std
        self.below = cdf(mu)
        self.off_diagonal = cov * (1 - eye)
        self.rho = xp.clip(self.off_diagonal * _outer(1 / self.std), _EPSILON - 1, 1 - _EPSILON)
        self.products, self.squares = _outer(mu), (mu * mu)[:, :, None] + (mu * mu)[:, None]

    def integral(self, xp: Any, factor: Callable[[Tensor], Any]) -> Tensor:
        """Of factor(sin θ) K(θ) from 0 to asin ρ, by 5 Gauss-Legendre nodes."""
        angle, half, total = xp.asin(self.rho), 0.5 * self.squares, 0
        for place, weight in _NODES:
            t = xp.sin(angle * place)
            total = total + weight * factor(t) * xp.exp((t * self.products - half) / (1 - t * t))
        return angle * total


def _outer(vectors: Tensor) -> Tensor:
    return vectors[:, :, None] * vectors[:, None]


def approximate_relu(xp: Any, cdf: Cdf, eye: Tensor, mean: Tensor, cov: Tensor) -> Moments:
    """Wu et al. (2019): an asymptote and one Gaussian bump."""
    pairs = _Pairs(xp, cdf, eye, mean, cov)
    rho = pairs.rho
    angle, root = xp.asin(rho), 1 + xp.sqrt(1 - rho * rho)
    height = angle - rho / root
    size, tall = abs(rho) + _EPSILON, abs(height) + _EPSILON / 2
    exponent = ((angle - rho) / size * pairs.products - size / (2 * root) * pairs.squares) / tall
    slope = _outer(pairs.below) + height * xp.exp(exponent) * (0.5 / math.pi)
    mean, var = diagonal_relu(xp, cdf, mean, pairs.var)
    return mean, pairs.off_diagonal * slope + eye * var[:, None]


def relu(xp: Any, cdf: Cdf, eye: Tensor, mean: Tensor, cov: Tensor) -> Moments:
    """By the integral that capsnet evaluates."""
    pairs = _Pairs(xp, cdf, eye, mean, cov)
    rest = _outer(pairs.std) * pairs.integral(xp, lambda t: pairs.rho - t)
    mean, var = diagonal_relu(xp, cdf, mean, pairs.var)
    return mean, pairs.off_diagonal * _outer(pairs.below) + rest + eye * var[:, None]


def heaviside(xp: Any, cdf: Cdf, eye: Tensor, mean: Tensor, cov: Tensor) -> Moments:
    pairs = _Pairs(xp, cdf, eye, mean, cov)
    var = pairs.below * (1 - pairs.below)
    return pairs.below, pairs.integral(xp, lambda t: 1) + eye * var[:, None]


def linear(
    eye: Tensor, z: Tensor, cov: Tensor, M: Tensor, V: Tensor, b: Tensor, vb: Tensor
) -> Moments:
    own = (cov.diagonal(0, 1, 2) + z * z) @ V.T + vb
    return z @ M.T + b, M @ (cov @ M.T) + eye * own[:, None]


def posterior(xp: Any, p: dict[str, Tensor], layer: str) -> tuple[list[Tensor], Tensor]:
    """A layer's M, V, b and vb, and its KL from the empirical prior of the scale 5 / fan-in."""
    beta = (1 + _ALPHA) * 5 / math.prod(p[f"{layer}.weight_mean"].shape[1:])
    moments, kl = [], 0
    for name in "weight", "bias":
        mean, log_std = p[f"{layer}.{name}_mean"], p[f"{layer}.{name}_log_std"]
        var, count = xp.exp(2 * log_std), math.prod(mean.shape)
        total = (mean * mean + var).sum()
        s = (total + 2 * beta) / (count + 2 * _ALPHA + 2)
        kl = kl + 0.5 * (count * xp.log(s) + total / s - count) - log_std.sum()
        moments += [mean, var]
    return moments, kl


def dvi_loss(xp: Any, cdf: Cdf, p: dict[str, Tensor], x: Tensor, y: Tensor, rows: int) -> Tensor:
    """The mean negative ELBO of one hidden layer, with heteroscedastic noise."""
    (M, V, b, vb), first_kl = posterior(xp, p, "body.0")
    z, c = diagonal_relu(xp, cdf, x @ M.T + b, (x * x) @ V.T + vb)
    (M, V, b, vb), second_kl = posterior(xp, p, "head")
    mean, log_var = (z @ M.T + b).T
    mean_var, log_var_var = (c @ (M * M + V).T + (z * z) @ V.T + vb).T
    error = mean - c @ (M[0] * M[1]) - y[:, 0]
    nll = log_var + xp.exp(0.5 * log_var_var - log_var) * (mean_var + error * error)
    return 0.5 * (nll.mean() + math.log(2 * math.pi)) + (first_kl + second_kl) / rows
