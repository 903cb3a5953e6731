"""The array body of `soft_crop`: its specification, for NumPy and CuPy.

With u = j - n/2 and z = (i - c) / σ, a weight is W = φ(z) / σ, and

    ∂W/∂l = W z / σ
    ∂W/∂s = W (1 - z² - 2uz) / s    if s ≤ 1
          = -W 2uz / s²             if s > 1

Coordinates are float64 whatever the dtype: float32 would misplace the filters on a large image.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capsnet._devices import Array, array_module
from capsnet.kernels._crop.problem import Crop
from capsnet.kernels._kernel import Backward
from capsnet.kernels._memory import empty, zeros
from capsnet.kernels._threads import cut, each

_LEAST_SCALE = 1e-30  # below this a scale counts as this, so that nothing overflows
_TASK_ELEMENTS = 1 << 18


class _Filters(NamedTuple):
    """The filters of a few examples along one axis, over the pixels that any of them reaches."""

    window: slice
    weights: Array  # (B, window, n)
    z: Array
    u: Array  # (n,)
    scale: Array  # (B,)


def soft_crop(crop: Crop, differentiable: bool) -> tuple[Array, Backward]:
    image, location, scale, size, cutoff = crop
    xp, (B, C, *sides) = array_module(image), image.shape
    failed = (xp.isnan(location) | ~(scale > 0)).any(axis=1)
    l = xp.where(failed[:, None], np.inf, location.astype(np.float64))
    s = xp.where(failed[:, None], 1, scale.astype(np.float64)).clip(_LEAST_SCALE, None)
    work = C * math.prod(sides) + sum(N * n for N, n in zip(sides, size, strict=True))
    parts = cut(B, _TASK_ELEMENTS // max(work, 1))

    def glimpse(part: slice) -> tuple[list[_Filters], list[Array]]:
        axes = zip(l[part].T, s[part].T, sides, size, strict=True)
        filters = [_filters(*axis, cutoff, image.dtype) for axis in axes]
        return filters, _stages(image[_box(part, filters)], filters)

    def forward(part: slice) -> None:
        with np.errstate(all="ignore"):  # as in the other bodies
            patch[part] = glimpse(part)[1][-1]

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        gimage = zeros(image.shape, image) if needs[0] else None
        gl, gs = empty(l.shape, image), empty(s.shape, image)

        def task(part: slice) -> None:
            with np.errstate(all="ignore"):
                filters, stages = glimpse(part)
                g = gradients[0][part]
                for axis in reversed(range(len(size))):
                    gl[part, axis], gs[part, axis] = _slopes(stages[axis], g, filters[axis])
                    if axis or gimage is not None:
                        g = _spread(g, filters[axis].weights)
                if gimage is not None:
                    gimage[_box(part, filters)] = g

        each(task, parts)
        found = zip((gimage, gl, gs), needs, strict=True)
        return [_with_nan(g, failed) if need else None for g, need in found]

    patch = empty(crop.patch_shape, image)
    each(forward, parts)
    return _with_nan(patch, failed), backward


def _filters(l: Array, s: Array, N: int, n: int, cutoff: float, dtype: np.dtype) -> _Filters:
    xp = array_module(l)
    u, zoom = xp.arange(n) - n / 2, xp.minimum(s, 1)[:, None, None]
    centres, reach = l[:, None, None] + u / s[:, None, None], cutoff / 2 / zoom
    first, stop = xp.ceil(centres - reach).clip(0, N), (xp.floor(centres + reach) + 1).clip(0, N)
    end = int(xp.where(first < stop, stop, 0).max())
    start = int(xp.where(first < stop, first, end).min())
    pixels = xp.arange(start, end)[:, None]
    inside = (first <= pixels) & (pixels < stop)
    z = xp.where(inside, (pixels - centres) * (2 * zoom), 0).astype(dtype)
    weights = xp.exp(-0.5 * z * z) * (zoom * math.sqrt(2 / math.pi)).astype(dtype) * inside
    return _Filters(slice(start, end), weights, z, u, s)


def _box(part: slice, filters: Sequence[_Filters]) -> tuple[slice, ...]:
    return part, slice(None), *(each.window for each in filters)


def _stages(x: Array, filters: Sequence[_Filters]) -> list[Array]:
    """`x` before and after each step. A step shrinks axis 2 and moves it to the end."""
    stages = [x]
    for each_axis in filters:
        product = _as_matrices(x, 3).swapaxes(2, 3) @ each_axis.weights[:, None]
        x = product.reshape(*x.shape[:2], *x.shape[3:], product.shape[-1])
        stages.append(x)
    return stages


def _spread(g: Array, weights: Array) -> Array:
    """The transpose of one step of `_stages`."""
    product = weights[:, None] @ _as_matrices(g, g.ndim - 1).swapaxes(2, 3)
    return product.reshape(*product.shape[:3], *g.shape[2:-1])


def _slopes(x: Array, g: Array, filters: _Filters) -> tuple[Array, Array]:
    """The gradients of l and s, from a step's input and the gradient of its result."""
    xp, (_, weights, z, u, s) = array_module(x), filters
    terms = (_as_matrices(x, 3) @ _as_matrices(g, g.ndim - 1)).sum(axis=1) * weights
    shift = (terms * z).sum(axis=1, dtype=np.float64)
    widen = (terms * (1 - z * z)).sum(axis=(1, 2), dtype=np.float64)
    stretch = -2 * (shift * u).sum(axis=1)
    gs = xp.where(s <= 1, widen + stretch, stretch / s) / s
    return 2 * xp.minimum(s, 1) * shift.sum(axis=1), gs


def _as_matrices(x: Array, split: int) -> Array:
    """(B, C, the axes before `split`, the rest)."""
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:split]), math.prod(x.shape[split:]))


def _with_nan(array: Array, failed: Array) -> Array:
    array[failed] = np.nan
    return array
