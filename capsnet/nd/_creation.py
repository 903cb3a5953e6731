"""New arrays. Unless told otherwise they are float32, and on `current_context()`."""

import sys
from typing import Any

import numpy as np

from capsnet._absent import check_dense
from capsnet._devices import (
    Context,
    array_module,
    context_of,
    cpu,
    current_context,
    is_gpu_array,
    module_for,
    num_gpus,
    to_context,
    using,
)
from capsnet.nd._array import DType, NDArray, Shape
from capsnet.nd._op import as_tuple, op

_DLPACK_CUDA = 2


def checked_dtype(dtype: DType) -> np.dtype[Any]:
    result = np.dtype(np.float32 if dtype is None else dtype)
    if result.kind not in "fiub":
        raise TypeError(f"expected a floating-point, integer or boolean dtype, got {result}")
    # Files give dtypes with a byte order, and the kernels take only the machine's own, unmarked.
    return np.dtype(result.type)


def checked_context(ctx: Context | None) -> Context:
    if not isinstance(ctx, Context | None):
        raise TypeError(f"expected a device such as cpu() or gpu(0), got {ctx!r}")
    return ctx or current_context()


def array(source_array: Any, ctx: Context | None = None, dtype: DType = None) -> NDArray:
    """A copy of nested lists or of an array, outside the graph.

    Only an NDArray keeps its dtype by default. A GPU array stays on its device by default.
    """
    source = source_array
    if isinstance(source, NDArray):
        source, dtype = source.raw, source.dtype if dtype is None else dtype
    dtype = checked_dtype(dtype)
    if not is_gpu_array(source):
        # NumPy's copy keeps a source's dtype that is merely equal, such as h5py's "<f4".
        copy = np.array(source, dtype=dtype, order="C").view(dtype)
    else:
        with source.device:
            copy = source.astype(dtype, order="C")
        ctx = ctx or context_of(copy)
    return NDArray(to_context(copy, checked_context(ctx)))


def from_dlpack(source: Any, /) -> NDArray:
    """An array that shares the memory of `source`, such as a PyTorch tensor."""
    kind, index = source.__dlpack_device__()
    ctx = Context("gpu", index) if kind == _DLPACK_CUDA else cpu()
    with using(ctx):
        return NDArray(module_for(ctx).from_dlpack(source))


def _new(maker: str, ctx: Context | None, dtype: DType, *arguments: Any) -> NDArray:
    ctx = checked_context(ctx)
    with using(ctx):
        return NDArray(getattr(module_for(ctx), maker)(*arguments, dtype=checked_dtype(dtype)))


def empty(
    shape: Shape, ctx: Context | None = None, dtype: DType = None, stype: str | None = None
) -> NDArray:
    """An array whose elements are not set."""
    check_dense(stype)
    return _new("empty", ctx, dtype, as_tuple(shape))


def zeros(
    shape: Shape,
    ctx: Context | None = None,
    dtype: DType = None,
    stype: str | None = None,
    *,
    name: str | None = None,
) -> NDArray:
    """An array of zeros. As for every op, `name` has no effect."""
    check_dense(stype)
    return _new("zeros", ctx, dtype, as_tuple(shape))


def ones(
    shape: Shape, ctx: Context | None = None, dtype: DType = None, *, name: str | None = None
) -> NDArray:
    """An array of ones."""
    return _new("ones", ctx, dtype, as_tuple(shape))


def full(shape: Shape, val: float, ctx: Context | None = None, dtype: DType = None) -> NDArray:
    """An array filled with `val`."""
    return _new("full", ctx, dtype, as_tuple(shape), val)


def eye(N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: DType = None) -> NDArray:
    """An `(N, M)` matrix, square if `M` is 0, with ones on its `k`-th diagonal."""
    return _new("eye", ctx, dtype, N, M or N, k)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    repeat: int = 1,
    *,
    ctx: Context | None = None,
    dtype: DType = None,
) -> NDArray:
    """Evenly spaced values in `[start, stop)`, or in `[0, start)`, each `repeat` times."""
    if stop is None:
        start, stop = 0, start
    values = _new("arange", ctx, dtype, start, stop, step)
    return values if repeat == 1 else values.repeat(repeat)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: DType = None,
) -> NDArray:
    """`num` evenly spaced values from `start` to `stop`, or without `endpoint` to just before."""
    return _new("linspace", ctx, dtype, start, stop, num, endpoint)


@op
def zeros_like(data: NDArray) -> NDArray:
    """Zeros with the shape, dtype, device and memory layout of `data`."""
    return NDArray(array_module(data.raw).zeros_like(data.raw))


@op
def ones_like(data: NDArray) -> NDArray:
    """Ones with the shape, dtype, device and memory layout of `data`."""
    return NDArray(array_module(data.raw).ones_like(data.raw))


def waitall() -> None:
    """Wait for the work queued on the current GPU. On the CPU every op has finished on return."""
    if "cupy" in sys.modules and num_gpus():
        sys.modules["cupy"].cuda.Device().synchronize()
