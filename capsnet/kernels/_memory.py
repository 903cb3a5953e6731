"""Large host arrays: allocation without page faults, and threaded passes over them.

The C allocator returns large blocks to the system, so each training step would fault its
temporaries in again, at several times the cost of filling them. `empty` reuses a large block once
the last view of it is gone.
"""

import ctypes
import math
import operator
import weakref
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import DTypeLike

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._threads import cut, each, free_threads

_SMALLEST_ALIGNED = 128 << 10
_SMALLEST_BLOCK = 1 << 20  # under this, keeping track of a block costs more than it saves
_MOST_IDLE_BYTES = 384 << 20
_CACHE_LINE = 64
_CACHE_BYTES = 4 << 20
_TASK_ELEMENTS = 1 << 18
_SMALL_COPY = 1 << 12  # elements
_NATIVE_TYPES = np.dtype(np.float32), np.dtype(np.float64)

# Idle blocks by id, oldest first. Finalisers run at any moment, so a lock could deadlock;
# instead each change is a single dict operation, and whoever pops a block owns it.
_idle: dict[int, Array] = {}

# NumPy's own temporaries would be faulted in again too. Once glibc has taken back a block of this
# size, whose pages are never touched, it keeps smaller ones for reuse (see mallopt(3)).
np.empty(30 << 20, np.uint8)


def empty(shape: Sequence[int], like: Array, dtype: DTypeLike | None = None) -> Array:
    """An uninitialised C-ordered array on the device of `like`, and by default of its dtype."""
    dtype = like.dtype if dtype is None else np.dtype(dtype)
    count = math.prod(shape)
    if is_gpu_array(like):
        return array_module(like).empty(tuple(shape), dtype)
    if (size := count * dtype.itemsize) < _SMALLEST_BLOCK:
        return np.empty(shape, dtype) if size < _SMALLEST_ALIGNED else _aligned(shape, dtype, size)
    block = _take_block(size)
    # Behind a memoryview, this array and not the block becomes the base of every later view.
    flat = np.frombuffer(block.data, dtype, count)
    weakref.finalize(flat, _give_back, block).atexit = False
    return flat.reshape(shape)


def empty_like(array: Array, shape: Sequence[int] | None = None) -> Array:
    """As `empty`, with the axes in the order that those of `array` have in memory."""
    if array.flags.c_contiguous:
        return empty(shape or array.shape, array)
    shape, order = shape or array.shape, memory_order(array)
    stored = empty([shape[axis] for axis in order], array)
    return stored.transpose([order.index(axis) for axis in range(array.ndim)])


def memory_order(array: Array) -> list[int]:
    """The axes, slowest first."""
    if array.flags.c_contiguous:
        return list(range(array.ndim))
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def zeros(shape: Sequence[int], like: Array) -> Array:
    """As `empty`, filled with 0."""
    array = empty(shape, like)
    array.fill(0)
    return array


def exceeds_cache(array: Array) -> bool:
    """Whether `array`, once written, would mostly have left the cache before it is read."""
    return array.nbytes > _CACHE_BYTES


def contiguous(array: Array) -> Array:
    """`array` if it is C-ordered and aligned, or else such a copy."""
    flags = array.flags
    if flags.c_contiguous and (is_gpu_array(array) or flags.aligned):
        return array
    copy = empty(array.shape, array)
    assign(copy, array)
    return copy


def assign(destination: Array, source: Array) -> None:
    """`destination[...] = source`, for arrays of one shape that do not overlap."""
    if destination.size > _SMALL_COPY and _suits_native_copy(destination, source):
        _backend.native().copy(source, destination, free_threads())
    elif destination.size <= _TASK_ELEMENTS:
        destination[...] = source
    else:
        in_pieces(array_module(destination).copyto, destination, source)


def _suits_native_copy(destination: Array, source: Array) -> bool:
    return bool(
        isinstance(source, np.ndarray)
        and source.ndim <= 4
        and source.dtype == destination.dtype
        and source.dtype in _NATIVE_TYPES
        and source.flags.aligned
        and destination.flags.aligned
        and _backend.native()
    )


def reshaped(array: Array, shape: Sequence[int]) -> Array:
    """`array.reshape(shape)`, with a faster copy where the layout allows no view."""
    if array.flags.c_contiguous or array.size <= _SMALL_COPY or is_gpu_array(array):
        return array.reshape(shape)
    inferred = array.size // abs(math.prod(shape) or 1)
    edges = set(accumulate((inferred if size == -1 else size for size in shape), operator.mul))
    axes = [axis for axis in zip(array.shape, array.strides, strict=True) if axis[0] > 1]
    before = 1
    for (size, stride), (next_size, next_stride) in pairwise(axes):
        before *= size
        if stride != next_size * next_stride and before not in edges:
            return contiguous(array).reshape(shape)
    return array.reshape(shape)


def all_finite(array: Array) -> Array:
    """A 0-d bool array, on the device of `array`."""
    if array.size <= _TASK_ELEMENTS or is_gpu_array(array):
        return array_module(array).isfinite(array).all()
    verdicts = []
    in_pieces(lambda piece: verdicts.append(np.isfinite(piece).all()), array)
    return np.asarray(all(verdicts))


def in_pieces(task: Callable[..., object], *arrays: Array, most: int = _TASK_ELEMENTS) -> None:
    """Call `task` on matching pieces of equal-shaped arrays, in the first one's memory order.

    The pieces are flat and contiguous if the arrays are dense and share their layout.
    """
    first = arrays[0]
    order = memory_order(first)
    views = [array.transpose(order).squeeze() for array in arrays]
    if all(view.flags.c_contiguous for view in views):
        views = [view.reshape(-1) for view in views]
    if first.size <= most or is_gpu_array(first):
        task(*views)
        return
    length = len(views[0])
    pieces = cut(length, most * length // first.size)
    each(lambda piece: task(*(view[piece] for view in views)), pieces)


def _take_block(size: int) -> Array:
    most = size + size // 4
    fitting = [block for block in _idle.copy().values() if size <= len(block) <= most]
    fitting.reverse()  # among equals the newest first, as it may still be in the cache
    fitting.sort(key=len)
    for block in fitting:
        if _idle.pop(id(block), None) is not None:
            return block
    return _aligned((size,), np.dtype(np.uint8), size)


def _aligned(shape: Sequence[int], dtype: np.dtype, size: int) -> Array:
    """A new array of `size` bytes that starts a cache line, so that no vector straddles two."""
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # `raw.ctypes` is much slower
    return np.ndarray(shape, dtype, raw, -start % _CACHE_LINE)


def _give_back(block: Array) -> None:
    if block.size > _MOST_IDLE_BYTES:
        return
    _idle[id(block)] = block
    blocks = _idle.copy()
    excess = sum(map(len, blocks.values())) - _MOST_IDLE_BYTES
    for key, oldest in blocks.items():
        if excess <= 0:
            break
        _idle.pop(key, None)
        excess -= oldest.size
