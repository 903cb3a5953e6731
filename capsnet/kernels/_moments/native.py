"""The C++ body of the moment kernels: allocates the results for kernels/moments."""

from collections.abc import Sequence

import numpy as np

from capsnet._devices import Array
from capsnet.kernels import _backend
from capsnet.kernels._kernel import Backward
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._moments.linear import Arrays, Passes, by_products
from capsnet.kernels._threads import free_threads

# The one-call body is the faster up to about this many weights times examples. Summing across its
# vectors costs as much as 64 more examples, and a full result's extra terms cost little.
_SMALL_LAYER = 1 << 19


def linear(layer: Arrays, full: bool) -> tuple[tuple[Array, Array], Backward]:
    layer = [a if a is None or a.ndim == 3 else contiguous(a) for a in layer]
    mean, cov, weight = layer[:3]
    (B, I), O = mean.shape, len(weight)
    work = (B + 64) * I * O * (1 + O // 8 if full else 1)
    if work <= _SMALL_LAYER and (cov is None or cov.ndim == 2):
        return _small_linear(layer, full)
    return by_products(layer, full, Passes(symmetrise, add_product, add_biases))


def _small_linear(layer: Arrays, full: bool) -> tuple[tuple[Array, Array], Backward]:
    native, dtype = _backend.native(), layer[0].dtype
    B, O = len(layer[0]), len(layer[2])
    results = np.empty((B, O), dtype), np.empty((B, O, O) if full else (B, O), dtype)
    native.small_linear(*layer, *results, full)

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        given = [g if g is None else contiguous(g) for g in gradients]
        found = [np.empty(a.shape, dtype) if n else None for a, n in zip(layer, needs, strict=True)]
        native.small_linear_gradient(*layer[:4], *given, *found, full)
        return found

    return results, backward


def symmetrise(x: Array, diagonal: Array | None, out: Array) -> None:
    if x.strides[2] != x.itemsize or not x.flags.aligned:
        x = contiguous(x)
    _backend.native().symmetrise(x, diagonal, out, free_threads())


def add_product(base: Array | None, scale: float, a: Array, b: Array, out: Array) -> None:
    base = base if base is None else contiguous(base)
    _backend.native().add_product(a, b, base, out, scale, free_threads())


def add_biases(mean: Array, var: Array, bias_mean: Array | None, bias_var: Array | None) -> None:
    _backend.native().add_biases(mean, var, bias_mean, bias_var, free_threads())


def activation(mean: Array, cov: Array, step: bool) -> tuple[Array, Array]:
    native = _backend.native()
    function = native.full_moments if cov.ndim == 3 else native.diagonal_moments
    results = empty(mean.shape, mean), empty(cov.shape, cov)
    function(contiguous(mean), contiguous(cov), *results, step, free_threads())
    return results


def activation_gradient(
    mean: Array, cov: Array, gmean: Array, gcov: Array, step: bool
) -> tuple[Array, Array]:
    native = _backend.native()
    function = native.full_moments_gradient if cov.ndim == 3 else native.diagonal_moments_gradient
    results = empty(mean.shape, mean), empty(cov.shape, cov)
    function(*map(contiguous, (mean, cov, gmean, gcov)), *results, step, free_threads())
    return results
