"""The ops behind the layers of `gluon.nn`."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet._devices import Array
from capsnet._tape import Leaf
from capsnet.kernels import _conv, _dense
from capsnet.kernels._memory import reshaped
from capsnet.kernels._norm import face as _norm
from capsnet.kernels._products import matmul
from capsnet.nd import _draws
from capsnet.nd._array import NDArray
from capsnet.nd._kernels import call_kernel
from capsnet.nd._lazy import leaf_product
from capsnet.nd._op import check_alike, checked_axis, floats, op, track
from capsnet.nd._streams import noise


@op
def dense(
    data: NDArray, weight: NDArray, bias: NDArray | None, flatten: bool, relu: bool = False
) -> NDArray:
    """x Wᵀ + b over all axes but the first, or without `flatten` over the last alone."""
    check_alike(data, weight, bias)
    shape, w = data.raw.shape, weight.raw
    leading, width = (shape[:1], math.prod(shape[1:])) if flatten else (shape[:-1], shape[-1])
    if width != w.shape[1]:
        raise ValueError(
            f"expected {w.shape[1]} input features, got {width} in an array of shape {shape}"
        )
    x = reshaped(data.raw, (math.prod(leading), width))
    y = _dense.affine(x, w, None if bias is None else bias.raw, relu)
    gate = y if relu else None
    product = leaf_product if isinstance(weight._node, Leaf) else matmul

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array, Array]:
        g, gbias = _dense.before_relu(reshaped(g, (len(x), len(w))), gate)
        return (
            matmul(g, w).reshape(shape) if needs[0] else None,
            product(g.T, x) if needs[1] else None,
            gbias,
        )

    return track(y.reshape(*leading, len(w)), (data, weight, bias), pullback)


@op
def convolution(data: NDArray, weight: NDArray, bias: NDArray | None, **options: Any) -> NDArray:
    return call_kernel(_conv.convolution, (data, weight, bias), **options)


@op
def deconvolution(data: NDArray, weight: NDArray, bias: NDArray | None, **options: Any) -> NDArray:
    return call_kernel(_conv.deconvolution, (data, weight, bias), **options)


@op
def batch_norm(
    data: NDArray,
    gamma: NDArray,
    beta: NDArray,
    running_mean: NDArray,
    running_var: NDArray,
    *,
    axis: int,
    momentum: float,
    epsilon: float,
    use_batch: bool,
    activation: str | None = None,
) -> NDArray:
    """activation(γ (x - mean) / √(var + ε) + β) for each channel along `axis`.

    With `use_batch` the statistics are the batch's, and the running ones move towards them.
    """
    check_alike(data, gamma, beta, running_mean, running_var)
    x, axis = floats(data)[1], checked_axis(axis, data.ndim)
    if x.shape[axis] != gamma.size:
        raise ValueError(f"expected {gamma.size} channels on axis {axis}, got shape {x.shape}")
    # An empty batch has no statistics, and must not spoil the running ones.
    use_batch = use_batch and x.size > 0
    inputs = data, gamma, beta, *((None, None) if use_batch else (running_mean, running_var))
    y, mean, var = call_kernel(
        _norm.batch_norm, inputs, axis=axis, epsilon=epsilon, activation=activation
    )
    if use_batch:
        running_mean.raw += (1 - momentum) * (mean.raw - running_mean.raw)
        running_var.raw += (1 - momentum) * (var.raw - running_var.raw)
    return y


@op
def dropout(data: NDArray, rate: float, axes: Sequence[int]) -> NDArray:
    """Zero each element with probability `rate` and rescale the rest. `axes` share one draw."""
    x = floats(data)[1]
    shared = [checked_axis(axis, x.ndim) for axis in axes]
    shape = tuple(1 if axis in shared else size for axis, size in enumerate(x.shape))
    mask = (_draws.uniform(noise(data.context), shape, "float32") >= rate).astype(x.dtype)
    mask *= 1 / (1 - rate)
    return track(x * mask, (data,), lambda g, needs: (g * mask,))
