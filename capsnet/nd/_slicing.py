"""Ops that cut or turn whole ranges, each as an index."""

import builtins
from collections.abc import Sequence

from capsnet._devices import array_module
from capsnet.nd._array import NDArray, Shape
from capsnet.nd._indexing import get_item
from capsnet.nd._op import along, as_tuple, checked_axis, op, track
from capsnet.nd._shapes import moveaxis


@op
def slice(
    data: NDArray,
    begin: int | Sequence[int | None],
    end: int | Sequence[int | None],
    step: int | Sequence[int | None] = (),
) -> NDArray:
    """`data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`. An entry may be None."""
    begins, ends, steps = (v if isinstance(v, Sequence) else (v,) for v in (begin, end, step))
    steps = steps or (None,) * len(begins)
    if not len(begins) == len(ends) == len(steps) <= data.ndim:
        raise ValueError(
            f"expected begin, end and step of one length, at most {data.ndim}, "
            f"got {begin}, {end} and {step}"
        )
    return get_item(data, tuple(map(builtins.slice, begins, ends, steps)), view=False)


@op
def slice_axis(data: NDArray, axis: int, begin: int, end: int | None) -> NDArray:
    """The elements from `begin` up to `end` along `axis`."""
    key = along(checked_axis(axis, data.ndim), builtins.slice(begin, end))
    return get_item(data, key, view=False)


@op
def slice_like(data: NDArray, shape_like: NDArray, axes: Shape = ()) -> NDArray:
    """The start of `data`, as long as `shape_like` along `axes`, by default along all."""
    ends = list(data.shape)
    for axis in [checked_axis(i, data.ndim) for i in as_tuple(axes)] or range(data.ndim):
        if axis >= shape_like.ndim or shape_like.shape[axis] > ends[axis]:
            raise ValueError(f"cannot cut axis {axis} of {data.shape} to {shape_like.shape}")
        ends[axis] = shape_like.shape[axis]
    return get_item(data, tuple(map(builtins.slice, ends)), view=False)


@op
def flip(data: NDArray, axis: Shape) -> NDArray:
    """The array backwards along `axis`, which may be several."""
    axes = [checked_axis(i, data.ndim) for i in as_tuple(axis)]
    key = tuple(builtins.slice(None, None, -1 if i in axes else 1) for i in range(data.ndim))
    return track(data.raw[key].copy(), (data,), lambda g, needs: (g[key],))


@op
def diag(data: NDArray, k: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
    """The `k`-th diagonal of two axes, as a new last axis. Of a vector, the matrix that has it."""
    xp = array_module(data.raw)
    if data.ndim == 1:
        return track(xp.diag(data.raw, k), (data,), lambda g, needs: (g.diagonal(k),))
    matrices = moveaxis(data, (axis1, axis2), (-2, -1))
    row, column = max(0, -k), max(0, k)
    steps = xp.arange(max(0, min(matrices.shape[-2] - row, matrices.shape[-1] - column)))
    return get_item(matrices, (..., NDArray(steps + row), NDArray(steps + column)))
