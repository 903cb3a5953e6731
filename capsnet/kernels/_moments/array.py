"""The array body of the moment kernels: their specification, for NumPy and CuPy.

A unit is N(m, σ²), with μ = m / σ. φ and Φ are the normal density and distribution function, and
SR(μ) = φ(μ) + μ Φ(μ). For two units of correlation ρ, with t = sin θ and y = (μj - t μk) / cos θ,

    step:  cov           = ∫ φ(μk) φ(y) dθ                       from 0 to asin ρ
    ReLU:  cov / (σj σk) = ∫ φ(μk) φ(y) (ρ - t) dθ + ρ Φ(μj) Φ(μk)

Gauss-Legendre quadrature in u = tan(θ / 2) needs no trigonometry, and converges faster than in θ.
By Price's theorem, the derivative of the second line in ρ is the first plus Φ(μj) Φ(μk).
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels._kernel import Backward
from capsnet.kernels._memory import empty
from capsnet.kernels._moments.linear import Arrays, Passes, by_products, diagonal_of
from capsnet.kernels._threads import cut, each

_FAR = 40.0  # a μ beyond which φ is 0, even in float64
_TASK_ELEMENTS = 1 << 14  # so that the many temporaries stay in the cache


def linear(layer: Arrays, full: bool) -> tuple[tuple[Array, Array], Backward]:
    return by_products(layer, full, Passes(symmetrise, add_product, add_biases))


def symmetrise(x: Array, diagonal: Array | None, out: Array) -> None:
    out[...] = _symmetric(x)
    if diagonal is not None:
        _set_diagonal(out, diagonal_of(out) + diagonal)


def add_product(base: Array | None, scale: float, a: Array, b: Array, out: Array) -> None:
    product = a * b if scale == 1 else scale * a * b
    array_module(out).add(0 if base is None else base, product, out=out)


def add_biases(mean: Array, var: Array, bias_mean: Array | None, bias_var: Array | None) -> None:
    if bias_mean is not None:
        mean += bias_mean
    if bias_var is not None:
        var += bias_var


def activation(mean: Array, cov: Array, step: bool) -> tuple[Array, Array]:
    return _in_tasks(_activation, step, mean, cov)


def activation_gradient(
    mean: Array, cov: Array, gmean: Array, gcov: Array, step: bool
) -> tuple[Array, Array]:
    return _in_tasks(_activation_gradient, step, mean, cov, gmean, gcov)


def _in_tasks(
    function: Callable[..., tuple[Array, Array]], step: bool, *arrays: Array
) -> tuple[Array, Array]:
    """`function`, on a few examples at a time."""
    mean, cov = (empty(array.shape, array) for array in arrays[:2])

    def task(part: slice) -> None:
        with np.errstate(all="ignore"):  # as in the other bodies
            mean[part], cov[part] = function(step, *(array[part] for array in arrays))

    if cov.size:
        most = len(cov) if is_gpu_array(cov) else _TASK_ELEMENTS * len(cov) // cov.size
        each(task, cut(len(cov), most))
    return mean, cov


class _Units(NamedTuple):
    """A certain unit has `sigma` and `inverse` 0, and `mu` far out on its mean's side."""

    sigma: Array
    inverse: Array  # 1 / σ
    mu: Array
    pdf: Array  # φ(μ)
    cdf: Array  # Φ(μ)
    tail: Array  # Φ(-μ)
    excess: Array  # SR(-|μ|), by which SR(μ) exceeds max(μ, 0)

    def as_rows(self) -> "_Units":
        return _Units(*(field[:, :, None] for field in self))

    def as_columns(self) -> "_Units":
        return _Units(*(field[:, None, :] for field in self))


def _units(mean: Array, var: Array) -> _Units:
    xp = array_module(mean)
    certain = var < np.finfo(var.dtype).tiny
    sigma = xp.where(certain, 0, xp.sqrt(var))
    inverse = xp.where(certain, 0, 1 / sigma)
    side = xp.where(mean == 0, -1, xp.sign(mean))
    mu = xp.where(certain, side * _FAR, mean * inverse).clip(-_FAR, _FAR)
    pdf, cdf, tail = _pdf(mu), _cdf(mu), _cdf(-mu)
    return _Units(sigma, inverse, mu, pdf, cdf, tail, pdf - abs(mu) * xp.minimum(cdf, tail))


def _activation(step: bool, mean: Array, cov: Array) -> tuple[Array, Array]:
    units = _units(mean, diagonal_of(cov))
    sigma, _, mu, _, cdf, tail, excess = units
    if step:
        mean, var = cdf, cdf * tail
    else:
        # No cancellation for large μ. Far below 0, underflow could turn a difference negative.
        maximum = array_module(mean).maximum
        mean = maximum(mean, 0) + sigma * maximum(excess, 0)
        var = sigma * sigma * maximum(cdf - (abs(mu) + excess) * excess, 0)
    if cov.ndim == 2:
        return mean, var
    j, k = units.as_rows(), units.as_columns()
    rho = _correlation(cov, j, k)
    nodes = _nodes(rho, j, k, step)
    if step:
        out = sum(node.weight for node in nodes)
    else:
        integral = sum(node.weight * (rho - node.sin) for node in nodes)
        out = j.sigma * k.sigma * (integral + rho * j.cdf * k.cdf)
    out = _symmetric(out)
    _set_diagonal(out, var)
    return mean, out


def _activation_gradient(
    step: bool, mean: Array, cov: Array, gmean: Array, gcov: Array
) -> tuple[Array, Array]:
    units, g = _units(mean, diagonal_of(cov)), diagonal_of(gcov)
    sigma, inverse, mu, pdf, cdf, tail, excess = units
    if step:
        gm = (gmean + g * (tail - cdf)) * pdf * inverse
        gv = -0.5 * gm * mu * inverse
    else:
        ramp = array_module(mean).maximum(mu, 0) + excess  # SR(μ)
        gm = gmean * cdf + 2 * g * sigma * (ramp * tail)
        gv = 0.5 * gmean * pdf * inverse + g * (cdf - ramp * pdf) * (sigma > 0)
    if cov.ndim == 2:
        return gm, gv
    j, k = units.as_rows(), units.as_columns()
    slopes = (_step_slopes if step else _relu_slopes)(_correlation(cov, j, k), j, k)
    g = _symmetric(gcov)
    by_cov, by_mean, by_var = terms = [g * slope for slope in slopes]
    for term in terms:
        _set_diagonal(term, 0)
    # A pair stands in the result twice.
    by_cov = _symmetric(by_cov)
    _set_diagonal(by_cov, gv + 2 * by_var.sum(axis=2))
    return gm + 2 * by_mean.sum(axis=2), by_cov


def _relu_slopes(rho: Array, j: _Units, k: _Units) -> tuple[Array, Array, Array]:
    """The derivatives of a pair's result in its covariance, and in j's mean and variance."""
    by_rho, by_mu, sines = j.cdf * k.cdf, rho * j.pdf * k.cdf, 0
    for node in _nodes(rho, j, k, step=False):
        by_rho = by_rho + node.weight
        by_mu = by_mu - node.weight * (rho - node.sin) * node.y / node.cos
        sines = sines + node.weight * node.sin
    by_var = -0.5 * (sines + j.mu * by_mu) * k.sigma * j.inverse
    return by_rho * ((j.sigma > 0) & (k.sigma > 0)), k.sigma * by_mu, by_var


def _step_slopes(rho: Array, j: _Units, k: _Units) -> tuple[Array, Array, Array]:
    """As `_relu_slopes`. These have closed forms, of which one has a pole at ρ = ±1."""
    xp = array_module(rho)
    cos = xp.sqrt(xp.maximum((1 - rho) * (1 + rho), np.finfo(rho.dtype).eps))
    y = (k.mu - rho * j.mu) / cos
    by_rho, by_mu = j.pdf * _pdf(y) / cos, j.pdf * (_cdf(y) - k.cdf)
    by_var = -0.5 * (j.mu * by_mu + rho * by_rho) * j.inverse * j.inverse
    return by_rho * j.inverse * k.inverse, by_mu * j.inverse, by_var


class _Node(NamedTuple):
    weight: Array  # φ(μk) φ(y) dθ
    sin: Array
    cos: Array
    y: Array


def _nodes(rho: Array, j: _Units, k: _Units, step: bool) -> Iterator[_Node]:
    end = rho / (1 + array_module(rho).sqrt((1 - rho) * (1 + rho)))
    for place, weight in _gauss_legendre(16 if rho.itemsize == 8 else 12 if step else 5):
        u = place * end
        slope = 2 / (1 + u * u)  # dθ / du
        sin, cos = u * slope, slope - 1
        y = (j.mu - sin * k.mu) / cos
        yield _Node(weight * end * slope * k.pdf * _pdf(y), sin, cos, y)


@cache
def _gauss_legendre(count: int) -> list[tuple[float, float]]:
    """Places and weights on (0, 1)."""
    places, weights = np.polynomial.legendre.leggauss(count)
    return list(zip(((places + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def _correlation(cov: Array, j: _Units, k: _Units) -> Array:
    return (_symmetric(cov) * j.inverse * k.inverse).clip(-1, 1)


def _pdf(x: Array) -> Array:
    return array_module(x).exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def _cdf(x: Array) -> Array:
    return import_module("cupyx.scipy.special" if is_gpu_array(x) else "scipy.special").ndtr(x)


def _symmetric(matrices: Array) -> Array:
    half = 0.5 * matrices
    return half + half.transpose(0, 2, 1)


def _set_diagonal(matrices: Array, values: Array | float) -> None:
    units = array_module(matrices).arange(matrices.shape[1])
    matrices[:, units, units] = values
