"""Ops that rearrange, repeat, join and split."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from capsnet.context import Array, array_module
from capsnet.kernels._memory import reshaped
from capsnet.nd._array import Axes, NDArray, Shape
from capsnet.nd._op import as_tuple, check_alike, checked_axis, op, snapshot, track, track_many


def _viewed(data: NDArray, y: Array) -> NDArray:
    """Record `y`, which holds the elements of `data` in the same order."""
    shape = data.raw.shape
    return track(y, (data,), lambda g, needs: (reshaped(g, shape),))


def _decode(old: tuple[int, ...], codes: tuple[int, ...]) -> list[int]:
    """The sizes that MXNet's reshape codes stand for. A -1 is left for the array module."""
    if codes and min(codes) > 0:
        return list(codes)
    sizes: list[int] = []
    remaining, axis = list(codes), 0
    while remaining:
        code = remaining.pop(0)
        if code == -2:
            sizes += old[axis:]
            axis = len(old)
        elif code == -3:
            sizes.append(old[axis] * old[axis + 1])
            axis += 2
        elif code == -4:
            first, second = remaining.pop(0), remaining.pop(0)
            first = old[axis] // second if first == -1 else first
            second = old[axis] // first if second == -1 else second
            if first * second != old[axis] or first < 0:
                raise ValueError(f"axis {axis} does not split so")
            sizes += [first, second]
            axis += 1
        elif code >= -1:
            sizes.append(code or old[axis])
            axis += 1
        else:
            raise ValueError(f"{code} is not a reshape code")
    if 0 in old and 0 in sizes and -1 in sizes:
        # An empty batch leaves the size open, so infer it from the other axes.
        known = math.prod(size for size in sizes if size > 0)
        sizes[sizes.index(-1)] = math.prod(size for size in old if size) // known
    return sizes


@op
def reshape(data: NDArray, shape: Shape) -> NDArray:
    """The same elements in another shape: a view where the memory layout allows one.

    In `shape`, 0 copies an axis, -1 is inferred, -2 copies all remaining axes, -3 merges two,
    and -4 splits one into the two sizes that follow.
    """
    try:
        y = reshaped(data.raw, _decode(data.raw.shape, as_tuple(shape)))
    except (IndexError, ValueError, ZeroDivisionError) as error:
        raise ValueError(f"cannot reshape an array of shape {data.shape} to {shape}") from error
    return _viewed(data, y)


@op
def flatten(data: NDArray) -> NDArray:
    """A matrix that keeps the first axis and merges all others."""
    x = data.raw
    return _viewed(data, snapshot(reshaped(x, (len(x), math.prod(x.shape[1:]))), data))


@op
def expand_dims(data: NDArray, axis: int) -> NDArray:
    """The array with a new axis of size 1 at `axis`."""
    shape, axis = data.shape, checked_axis(axis, data.ndim + 1)
    return _viewed(data, data.raw.reshape((*shape[:axis], 1, *shape[axis:])))


@op
def squeeze(data: NDArray, axis: Axes = None) -> NDArray:
    """The array without the given axes of size 1, by default without all of them."""
    return _viewed(data, data.raw.squeeze(None if axis is None else as_tuple(axis)))


@op
def transpose(data: NDArray, axes: Sequence[int] | None = None) -> NDArray:
    """The array with its axes in the order `axes`, by default reversed."""
    ndim = data.ndim
    order = [checked_axis(axis, ndim) for axis in axes] if axes else list(range(ndim))[::-1]
    if sorted(order) != list(range(ndim)):
        raise ValueError(f"expected each of {ndim} axes once, got {axes}")
    inverse = [order.index(axis) for axis in range(ndim)]
    y = snapshot(data.raw.transpose(order), data)
    return track(y, (data,), lambda g, needs: (g.transpose(inverse),))


@op
def swapaxes(data: NDArray, dim1: int = 0, dim2: int = 0) -> NDArray:
    """The array with two axes exchanged."""
    y = snapshot(data.raw.swapaxes(dim1, dim2), data)
    return track(y, (data,), lambda g, needs: (g.swapaxes(dim1, dim2),))


@op
def broadcast_to(data: NDArray, shape: Sequence[int]) -> NDArray:
    """The array with its axes of size 1 stretched to `shape`, in which 0 keeps an axis."""
    old = (1,) * (len(shape) - data.ndim) + data.shape
    sizes = tuple(size or kept for size, kept in zip(shape, old, strict=False))
    y = array_module(data.raw).broadcast_to(data.raw, sizes).copy()
    return track(y, (data,), lambda g, needs: (g,))


@op
def broadcast_like(lhs: NDArray, rhs: NDArray) -> NDArray:
    """`lhs` stretched to the shape of `rhs`."""
    return broadcast_to(lhs, rhs.shape)


@op
def broadcast_axis(data: NDArray, axis: Shape, size: Shape) -> NDArray:
    """The array with each `axis`, of size 1, stretched to its `size`."""
    shape = list(data.shape)
    for i, length in zip(as_tuple(axis), as_tuple(size), strict=True):
        shape[checked_axis(i, data.ndim)] = length
    return broadcast_to(data, shape)


@op
def tile(data: NDArray, reps: Shape) -> NDArray:
    """The whole array repeated `reps` times along each of the last axes."""
    shape, counts = data.shape, as_tuple(reps)
    ndim = max(len(shape), len(counts))
    pairs = zip(((1,) * ndim + counts)[-ndim:], ((1,) * ndim + shape)[-ndim:], strict=True)
    blocks = [size for pair in pairs for size in pair]

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        return (g.reshape(blocks).sum(axis=tuple(range(0, 2 * ndim, 2))).reshape(shape),)

    return track(array_module(data.raw).tile(data.raw, counts), (data,), pullback)


@op
def repeat(data: NDArray, repeats: int, axis: int | None = None) -> NDArray:
    """Each element `repeats` times in a row along `axis`, by default of the flat array."""
    if axis is None:
        return repeat(reshape(data, -1), repeats, 0)
    after = checked_axis(axis, data.ndim) + 1
    runs = (*data.shape[:after], repeats, *data.shape[after:])
    y = data.raw.repeat(int(repeats), axis=axis)
    return track(y, (data,), lambda g, needs: (g.reshape(runs).sum(axis=after),))


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to `axis`, which is not negative."""
    return (*[slice(None)] * axis, key)


@op
def concat(*data: NDArray, dim: int = 1) -> NDArray:
    """The arrays joined along the existing axis `dim`."""
    check_alike(*data)
    axis = checked_axis(dim, data[0].ndim)
    y = array_module(data[0].raw).concatenate([x.raw for x in data], axis=axis)
    bounds = list(pairwise(accumulate((x.shape[axis] for x in data), initial=0)))
    return track(y, data, lambda g, needs: [g[along(axis, slice(*part))] for part in bounds])


@op
def stack(*data: NDArray, axis: int = 0) -> NDArray:
    """The arrays joined along a new axis."""
    check_alike(*data)
    axis = checked_axis(axis, data[0].ndim + 1)
    y = array_module(data[0].raw).stack([x.raw for x in data], axis=axis)
    return track(y, data, lambda g, needs: [g[along(axis, i)] for i in range(len(needs))])


@op
def split(data: NDArray, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Any:
    """A list of `num_outputs` equal parts along `axis`; as in MXNet, a single part comes bare."""
    xp, axis, shape = array_module(data.raw), checked_axis(axis, data.ndim), data.shape
    if num_outputs < 1 or shape[axis] % num_outputs:
        raise ValueError(f"cannot split axis {axis} of {shape} into {num_outputs} equal parts")
    size, dtype = shape[axis] // num_outputs, data.raw.dtype
    if squeeze_axis and size != 1:
        raise ValueError(f"squeeze_axis needs parts of size 1, got {size}")
    part = (*shape[:axis], size, *shape[axis + 1 :])

    def pullback(gs: list[Array], needs: Sequence[bool]) -> tuple[Array]:
        filled = [xp.zeros(part, dtype) if g is None else g.reshape(part) for g in gs]
        return (xp.concatenate(filled, axis=axis),)

    views = (data.raw[along(axis, slice(i * size, (i + 1) * size))] for i in range(num_outputs))
    values = [snapshot(view.squeeze(axis) if squeeze_axis else view, data) for view in views]
    parts = track_many(values, (data,), pullback)
    return parts if num_outputs > 1 else parts[0]
