"""Takes batches to a GPU without waiting for it, so that the host prepares one during the last."""

from collections import deque
from typing import Any

import numpy as np

from capsnet._devices import Array, Context, module_for, using

# The device keeps this many batches' work in its queue while the host waits for room.
_BATCHES_AHEAD = 2


class Uploader:
    """Copies arrays through pinned memory, on the current stream of `ctx`.

    A copy takes its turn behind the work that is queued, and only then reads its buffer. So each
    buffer is held, untouched, until an event says that it has been read. CuPy's pool recycles it.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._in_flight: deque[tuple[Any, list[Array]]] = deque()

    def __call__(self, *arrays: Array) -> list[Array]:
        """One batch's arrays on the device. The caller may change its own at once."""
        if self._ctx.device_type == "cpu":
            return list(arrays)
        cupy = module_for(self._ctx)
        with using(self._ctx):
            buffers = [_pinned_copy(cupy, array) for array in arrays]
            copies = [cupy.empty(buffer.shape, buffer.dtype) for buffer in buffers]
            for copy, buffer in zip(copies, buffers, strict=True):
                copy.set(buffer)
            arrived = cupy.cuda.Event(block=True, disable_timing=True)
            arrived.record(cupy.cuda.get_current_stream())
            self._in_flight.append((arrived, buffers))
            if len(self._in_flight) > _BATCHES_AHEAD:
                self._release_oldest()
        return copies

    def _release_oldest(self) -> None:
        arrived, buffers = self._in_flight.popleft()
        arrived.synchronize()
        buffers.clear()


def _pinned_copy(cupy: Any, array: Array) -> Array:
    # A GPU has no long double, and only the host's byte order.
    dtype = np.dtype(np.float32 if array.itemsize > 8 else array.dtype.newbyteorder("="))
    memory = cupy.cuda.alloc_pinned_memory(array.size * dtype.itemsize)
    buffer = np.ndarray(array.shape, dtype, memory)
    buffer[...] = array
    return buffer
