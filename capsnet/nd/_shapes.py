"""Ops that rearrange and repeat."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet._devices import Array, array_module
from capsnet._tape import state
from capsnet.kernels._memory import reshaped
from capsnet.nd._array import Axes, NDArray, Shape
from capsnet.nd._op import as_tuple, checked_axis, op, snapshot, track


def _viewed(data: NDArray, y: Array) -> NDArray:
    """Record `y`, which holds the elements of `data` in the same order."""
    shape = data.raw.shape
    return track(y, (data,), lambda g, needs: (reshaped(g, shape),))


def _copied(data: NDArray, y: Array) -> NDArray:
    """As `_viewed`, for a result that later writes to either array cannot change."""
    return _viewed(data, snapshot(y, data))


class _Reshaped(NDArray):
    """Stands in for a view that its source's memory order does not allow. Writes reach both."""

    __slots__ = ("_source",)

    def __init__(self, raw: Array, source: NDArray) -> None:
        super().__init__(raw)
        self._source = source

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        # The source may have changed since, so only the named elements go back.
        current = reshape(self._source.detach(), self.shape)
        current[key] = self[key]
        self._source[:] = reshape(current, self._source.shape)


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
def reshape(data: NDArray, shape: Shape, reverse: bool = False) -> NDArray:
    """The same elements in another shape. As in MXNet this copies, and the method gives a view.

    In `shape`, 0 copies an axis, -1 is inferred, -2 copies all remaining axes, -3 merges two,
    and -4 splits one into the two sizes that follow. `reverse` reads both shapes from the right.
    """
    return _copied(data, _in_shape(data, shape, reverse))


@op
def reshape_view(data: NDArray, shape: Shape, reverse: bool) -> NDArray:
    y = _in_shape(data, shape, reverse)
    if data.raw.flags.c_contiguous or (state.recording and data._node is not None):
        return _viewed(data, y)
    return _Reshaped(y, data)


def _in_shape(data: NDArray, shape: Shape, reverse: bool) -> Array:
    old, codes = data.raw.shape, as_tuple(shape)
    try:
        sizes = _decode(old[::-1], codes[::-1])[::-1] if reverse else _decode(old, codes)
        return reshaped(data.raw, sizes)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        raise ValueError(f"cannot reshape an array of shape {data.shape} to {shape}") from error


@op
def reshape_like(lhs: NDArray, rhs: NDArray) -> NDArray:
    """`lhs` in the shape of `rhs`."""
    if lhs.size != rhs.size:
        raise ValueError(f"cannot reshape an array of shape {lhs.shape} to {rhs.shape}")
    return _copied(lhs, reshaped(lhs.raw, rhs.shape))


@op
def flatten(data: NDArray) -> NDArray:
    """A matrix that keeps the first axis and merges all others."""
    x = data.raw
    return _copied(data, reshaped(x, (len(x), math.prod(x.shape[1:]))))


@op
def expand_dims(data: NDArray, axis: int) -> NDArray:
    """The array with a new axis of size 1 at `axis`."""
    shape, axis = data.shape, checked_axis(axis, data.ndim + 1)
    return _copied(data, data.raw.reshape((*shape[:axis], 1, *shape[axis:])))


@op
def squeeze(data: NDArray, axis: Axes = None) -> NDArray:
    """The array without the given axes of size 1, by default without all of them."""
    return _copied(data, data.raw.squeeze(None if axis is None else as_tuple(axis)))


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
def moveaxis(tensor: NDArray, source: Shape, destination: Shape) -> NDArray:
    """The array with each axis of `source` at its `destination`, and the others in their order."""
    xp = array_module(tensor.raw)
    y = snapshot(xp.moveaxis(tensor.raw, source, destination), tensor)
    return track(y, (tensor,), lambda g, needs: (xp.moveaxis(g, destination, source),))


@op
def broadcast_to(data: NDArray, shape: Sequence[int]) -> NDArray:
    """The array with its axes of size 1 stretched to `shape`, in which 0 keeps an axis."""
    old = (1,) * (len(shape) - data.ndim) + data.shape
    sizes = tuple(size or kept for size, kept in zip(shape, old, strict=False))
    y = array_module(data.raw).broadcast_to(data.raw, sizes).copy()
    return track(y, (data,), lambda g, needs: (g,))


@op
def broadcast_like(
    lhs: NDArray, rhs: NDArray, lhs_axes: Shape | None = None, rhs_axes: Shape | None = None
) -> NDArray:
    """`lhs` stretched to the shape of `rhs`, or only its `lhs_axes` to the sizes of `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        return broadcast_to(lhs, rhs.shape)
    if lhs_axes is None or rhs_axes is None:
        raise ValueError("give lhs_axes and rhs_axes together, or neither")
    sizes = [rhs.shape[checked_axis(axis, rhs.ndim)] for axis in as_tuple(rhs_axes)]
    return broadcast_axis(lhs, lhs_axes, sizes)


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
        return repeat(data.reshape(-1), repeats, 0)
    after = checked_axis(axis, data.ndim) + 1
    runs = (*data.shape[:after], repeats, *data.shape[after:])
    y = data.raw.repeat(int(repeats), axis=axis)
    return track(y, (data,), lambda g, needs: (g.reshape(runs).sum(axis=after),))
