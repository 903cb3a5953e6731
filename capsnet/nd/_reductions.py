"""Ops along axes: sums, products, extremes and lengths."""

import math
from collections.abc import Sequence

from capsnet._devices import Array, array_module
from capsnet.kernels._sums import total
from capsnet.nd._array import Axes, DType, NDArray
from capsnet.nd._op import along, as_tuple, checked_axis, floats, op, quiet, track


def _axes(ndim: int, axis: Axes, exclude: bool = False) -> tuple[int, ...]:
    """The axes to reduce. As in MXNet, an empty `axis` means all of them."""
    if type(axis) is int and not exclude:
        return (checked_axis(axis, ndim),)
    named = () if axis is None else tuple([checked_axis(i, ndim) for i in as_tuple(axis)])
    if exclude or not named:
        return tuple([i for i in range(ndim) if i not in named])
    return named


def _drop(kept: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    return kept if keepdims else kept.squeeze(axes)


def _spread(g: Array, kept_shape: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """The gradient of a sum. A view saves memory, but takes longer to make than a small copy."""
    xp, g = array_module(g), g.reshape(kept_shape)
    if math.prod(shape) > 4096:
        return xp.broadcast_to(g, shape)
    copy = xp.empty(shape, g.dtype)
    copy[...] = g
    return copy


@op
def sum(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The sum over `axis`, by default all axes; with `exclude`, over all the others."""
    x, axes = data.raw, _axes(data.ndim, axis, exclude)
    y = total(x, axes)
    kept, shape = y.shape, x.shape
    return track(_drop(y, axes, keepdims), (data,), lambda g, needs: (_spread(g, kept, shape),))


@op
def nansum(
    data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False
) -> NDArray:
    """`sum`, in which a NaN counts as 0 and gets no gradient."""
    xp, x = floats(data)
    missing = xp.isnan(x)
    known = track(xp.where(missing, 0, x), (data,), lambda g, needs: (xp.where(missing, 0, g),))
    return sum(known, axis, keepdims, exclude)


@op
def mean(
    data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False
) -> NDArray:
    """The mean over `axis`, by default all axes; with `exclude`, over all the others."""
    x, axes = floats(data)[1], _axes(data.ndim, axis, exclude)
    count = math.prod([x.shape[i] for i in axes]) or math.nan
    y = total(x, axes) / count
    kept, shape = y.shape, x.shape
    return track(
        _drop(y, axes, keepdims), (data,), lambda g, needs: (_spread(g / count, kept, shape),)
    )


@op
@quiet
def prod(
    data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False
) -> NDArray:
    """The product over `axis`, by default all axes; with `exclude`, over all the others."""
    xp, x, axes = array_module(data.raw), data.raw, _axes(data.ndim, axis, exclude)
    y = x.prod(axis=axes, dtype=x.dtype, keepdims=True)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        # y / x is not defined at 0, so the zeros are counted apart from the other factors.
        zero = x == 0
        factors = x + zero
        others = factors.prod(axis=axes, keepdims=True) / factors
        no_other_zero = zero.sum(axis=axes, keepdims=True) == zero
        return (g.reshape(y.shape) * xp.where(no_other_zero, others, 0),)

    return track(_drop(y, axes, keepdims), (data,), pullback)


@op
def cumsum(a: NDArray, axis: int | None = None, dtype: DType = None) -> NDArray:
    """The running sum along `axis`, by default of the flat array, in `dtype` if one is given."""
    if dtype is not None:
        a = a.astype(dtype, copy=False)
    if axis is None:
        a, axis = a.reshape(-1), 0
    backwards = along(checked_axis(axis, a.ndim), slice(None, None, -1))
    y = a.raw.cumsum(axis=axis, dtype=a.dtype)
    return track(y, (a,), lambda g, needs: (g[backwards].cumsum(axis=axis)[backwards],))


def _extreme(name: str, data: NDArray, axes: tuple[int, ...], keepdims: bool) -> NDArray:
    x = data.raw
    y = getattr(x, name)(axis=axes, keepdims=True)
    return track(
        _drop(y, axes, keepdims), (data,), lambda g, needs: (g.reshape(y.shape) * (x == y),)
    )


@op
def max(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The largest element along `axis`. Tied elements each get the whole gradient."""
    return _extreme("max", data, _axes(data.ndim, axis, exclude), keepdims)


@op
def min(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The smallest element along `axis`. Tied elements each get the whole gradient."""
    return _extreme("min", data, _axes(data.ndim, axis, exclude), keepdims)


@op
def norm(data: NDArray, ord: int = 2, axis: Axes = None, keepdims: bool = False) -> NDArray:
    """The Euclidean length along `axis`, or with `ord=1` the sum of magnitudes.

    It neither overflows nor underflows on the way, and its gradient at a zero vector is zero.
    """
    if ord not in (1, 2):
        raise ValueError(f"ord must be 1 or 2, got {ord!r}")
    if ord == 1:
        return sum(data.abs(), axis, keepdims)
    (xp, x), axes = floats(data), _axes(data.ndim, axis)
    limits = xp.finfo(x.dtype)
    scale = xp.abs(x).max(axis=axes, keepdims=True).clip(float(limits.tiny), float(limits.max))
    scaled = x / scale
    length = xp.sqrt(total(scaled * scaled, axes))

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        return (scaled * (g.reshape(length.shape) / (length + (length == 0))),)

    return track(_drop(length * scale, axes, keepdims), (data,), pullback)


def _position(name: str, data: NDArray, axis: int | None, keepdims: bool) -> NDArray:
    return NDArray(getattr(data.raw, name)(axis=axis, keepdims=keepdims).astype("float32"))


@op
def argmax(data: NDArray, axis: int | None = None, keepdims: bool = False) -> NDArray:
    """The index of the first largest element along `axis`, as float32."""
    return _position("argmax", data, axis, keepdims)


@op
def argmin(data: NDArray, axis: int | None = None, keepdims: bool = False) -> NDArray:
    """The index of the first smallest element along `axis`, as float32."""
    return _position("argmin", data, axis, keepdims)
