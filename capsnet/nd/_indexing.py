"""Ops that select elements by position. Indices may be floats, since `argmax` and labels are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from capsnet._devices import Array, array_module, is_gpu_array, to_context
from capsnet.nd._array import DType, NDArray
from capsnet.nd._creation import checked_dtype
from capsnet.nd._op import (
    along,
    check_device,
    check_writable,
    checked_axis,
    is_tracked,
    op,
    quiet,
    snapshot,
    track,
)

_BASIC = (int, slice, np.integer, type(None), type(...))


@quiet
def _integers(index: Array) -> Array:
    return index.astype(np.int64, copy=False)


def _raw_index(data: NDArray, index: Any) -> Any:
    if isinstance(index, _BASIC):
        return index
    if is_gpu_array(index):
        index = NDArray(index)
    if isinstance(index, NDArray):
        check_device(data, index)
        raw = index.raw
    else:
        raw = np.asarray(index)
        if raw.dtype.kind not in "fiub":
            raise IndexError(f"expected integers, slices or arrays as indices, got {index!r}")
        raw = to_context(raw, data.context)
    return raw if raw.dtype == bool else _integers(raw)


def _raw_key(data: NDArray, key: Any) -> tuple[Any, ...]:
    return tuple([_raw_index(data, index) for index in (key if type(key) is tuple else (key,))])


def _gather(data: NDArray, key: tuple[Any, ...]) -> NDArray:
    """`data[key]` for a key that holds arrays, and so may name an element more than once."""
    xp, shape, y = array_module(data.raw), data.shape, data.raw[key]
    gathered = y.shape

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        gx = xp.zeros(shape, g.dtype)
        xp.add.at(gx, key, g.reshape(gathered))
        return (gx,)

    return track(y, (data,), pullback)


def _is_one_run(data: NDArray, key: tuple[Any, ...], y: Array) -> bool:
    """Whether `y`, which is `data[key]`, would be unbroken if `data` lay in C order."""
    if data.raw.flags.c_contiguous:
        return y.flags.c_contiguous
    strides = [math.prod(data.shape[axis + 1 :]) for axis in range(data.ndim)]
    # Only its flags are read, so it needs no memory.
    return as_strided(np.empty(1, np.int8), data.shape, strides)[key].flags.c_contiguous


@op
def get_item(data: NDArray, key: Any, view: bool = True) -> NDArray:
    key = _raw_key(data, key)
    if not all(isinstance(index, _BASIC) for index in key):
        return _gather(data, key)
    if not any(index is ... for index in key):
        key = (*key, ...)  # a single element then comes as a view too
    xp, shape, y = array_module(data.raw), data.shape, data.raw[key]
    selected = y.shape

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        gx = xp.zeros(shape, g.dtype)
        gx[key] = g.reshape(selected)
        return (gx,)

    # As in MXNet, unbroken runs are views, and the rest are copies.
    if not (view and _is_one_run(data, key, y)):
        y = snapshot(y, data)
    return track(y, (data,), pullback)


@op
def set_item(data: NDArray, key: Any, value: Any) -> None:
    check_writable(data)
    if is_tracked(value):
        raise RuntimeError(
            "item assignment would lose the gradient of a recorded array. "
            "Build the result with nd.where, nd.concat or nd.stack, or assign value.detach()."
        )
    if is_gpu_array(value):
        value = NDArray(value)
    if isinstance(value, NDArray):
        check_device(data, value)
        value = value.raw.reshape(()) if value.shape == (1,) else value.raw
    elif not isinstance(value, int | float):
        value = to_context(np.asarray(value, data.dtype), data.context)
    data.raw[_raw_key(data, key)] = value


def _bounded(data: NDArray, index: NDArray, axis: int, mode: str) -> Array:
    check_device(data, index)
    if mode == "clip":
        return _integers(index.raw).clip(0, data.shape[axis] - 1)
    if mode == "wrap":
        return _integers(index.raw) % data.shape[axis]
    raise ValueError(f"mode must be 'clip' or 'wrap', got {mode!r}")


@op
def take(a: NDArray, indices: NDArray, axis: int = 0, mode: str = "clip") -> NDArray:
    """The slices of `a` at `indices` along `axis`. Indices out of range clip or wrap."""
    axis = checked_axis(axis, a.ndim)
    return _gather(a, along(axis, _bounded(a, indices, axis, mode)))


@op
def pick(
    data: NDArray, index: NDArray, axis: int = -1, keepdims: bool = False, mode: str = "clip"
) -> NDArray:
    """One element from each row along `axis`. Indices out of range clip or wrap."""
    xp, axis = array_module(data.raw), checked_axis(axis, data.ndim)
    chosen = _bounded(data, index, axis, mode)
    before, size, after = data.shape[:axis], data.shape[axis], data.shape[axis + 1 :]
    kept = (*before, 1, *after)
    if [n for n in index.shape if n != 1] != [n for n in kept if n != 1]:
        raise ValueError(f"expected an index of shape {before + after}, got {index.shape}")
    chosen = chosen.reshape(kept)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        positions = xp.arange(size).reshape((size,) + (1,) * len(after))
        return (xp.where(positions == chosen, g.reshape(kept), 0),)

    y = xp.take_along_axis(data.raw, chosen, axis)
    return track(y if keepdims else y.squeeze(axis), (data,), pullback)


@op
def gather_nd(data: NDArray, indices: NDArray) -> NDArray:
    """`data[indices[0], indices[1], ...]`: each row of `indices` indexes one of the first axes."""
    check_device(data, indices)
    if len(indices) > data.ndim:
        raise ValueError(f"expected at most {data.ndim} rows of indices, got {indices.shape}")
    rows = _integers(indices.raw)
    return _gather(data, tuple(rows[i, ...] for i in range(len(rows))))


@op
def one_hot(
    indices: NDArray, depth: int, on_value: float = 1, off_value: float = 0, dtype: DType = None
) -> NDArray:
    """A new last axis of size `depth`, on at each index. An index out of range gives a row off."""
    xp, kind = array_module(indices.raw), checked_dtype(dtype).type
    hot = _integers(indices.raw)[..., None] == xp.arange(depth)
    return NDArray(xp.where(hot, kind(on_value), kind(off_value)))
