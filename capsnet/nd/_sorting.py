"""Ops that put elements in order."""

from typing import Any

from capsnet._devices import Array, array_module
from capsnet.nd._array import DType, NDArray
from capsnet.nd._creation import checked_dtype
from capsnet.nd._op import along, checked_axis, op, track


@op
def topk(
    data: NDArray,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: str = "indices",
    is_ascend: bool = False,
    dtype: DType = None,
) -> Any:
    """The `k` largest elements along `axis`, or the smallest, in order; the first wins a tie.

    `ret_typ` asks for their "indices", their "value", "both" (values first) or a 0/1 "mask".
    An `axis` of None stands for the flat array, and a `k` of 0 for all elements.
    """
    if ret_typ not in ("indices", "value", "both", "mask"):
        raise ValueError(f"ret_typ must be 'indices', 'value', 'both' or 'mask', got {ret_typ!r}")
    if axis is None:
        flat = topk(data.reshape(-1), 0, k, ret_typ, is_ascend, dtype)
        return flat.reshape_like(data) if ret_typ == "mask" else flat
    xp, x, axis = array_module(data.raw), data.raw, checked_axis(axis, data.ndim)
    shape = x.shape
    if not 0 <= k <= shape[axis]:
        raise ValueError(f"k must be between 1 and {shape[axis]}, or 0 for all, got {k}")
    # Integers are reversed bitwise, because negation fails for unsigned ones.
    keys = x if is_ascend else -x if x.dtype.kind == "f" else ~x
    best = xp.argsort(keys, axis=axis, kind="stable")[along(axis, slice(k or None))]

    def scatter(values: Array) -> Array:
        whole = xp.zeros(shape, values.dtype)
        xp.put_along_axis(whole, best, values, axis)
        return whole

    if ret_typ == "mask":
        return NDArray(scatter(xp.ones(best.shape, x.dtype)))
    indices = NDArray(best.astype(checked_dtype(dtype)))
    if ret_typ == "indices":
        return indices
    values = track(xp.take_along_axis(x, best, axis), (data,), lambda g, needs: (scatter(g),))
    return values if ret_typ == "value" else [values, indices]


@op
def sort(data: NDArray, axis: int | None = -1, is_ascend: bool = True) -> NDArray:
    """The elements in order along `axis`, or with None those of the flat array."""
    return topk(data, axis, 0, "value", is_ascend)


@op
def argsort(
    data: NDArray, axis: int | None = -1, is_ascend: bool = True, dtype: DType = None
) -> NDArray:
    """The indices that `sort` takes the elements from, by default as float32."""
    return topk(data, axis, 0, "indices", is_ascend, dtype)
