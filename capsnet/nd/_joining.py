"""Ops that join arrays and split them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from capsnet._devices import Array, array_module
from capsnet.nd._array import NDArray
from capsnet.nd._op import along, check_alike, checked_axis, op, snapshot, track, track_many


@op
def concat(*data: NDArray, dim: int = 1) -> NDArray:
    """The arrays joined along the existing axis `dim`."""
    check_alike(*data)
    axis = checked_axis(dim, data[0].ndim)
    y = array_module(data[0].raw).concatenate([x.raw for x in data], axis=axis)
    bounds = list(pairwise(accumulate((x.shape[axis] for x in data), initial=0)))
    return track(y, data, lambda g, needs: [g[along(axis, slice(*part))] for part in bounds])


def concatenate(arrays: Sequence[NDArray], axis: int = 0) -> NDArray:
    """`concat` of a list, by default along the first axis."""
    return concat(*arrays, dim=axis)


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
