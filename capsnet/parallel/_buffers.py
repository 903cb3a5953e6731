"""Many arrays summed over the ranks in one message, from a CPU or a GPU."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from capsnet._devices import Array, Context, module_for, using
from capsnet.kernels._backend import choice
from capsnet.parallel._world import World


class FlatBuffer:
    """Room on `ctx` for arrays of these `shapes`, side by side. `views` are their places."""

    def __init__(
        self, world: World, shapes: Sequence[tuple[int, ...]], dtype: Any, ctx: Context
    ) -> None:
        self._world, self._ctx, self._xp = world, ctx, module_for(ctx)
        edges = np.cumsum([0, *(np.prod(shape) for shape in shapes)]).tolist()
        with using(ctx):
            self._flat = self._xp.zeros(edges[-1], dtype)
            self.views: list[Array] = [
                self._flat[start:stop].reshape(shape)
                for shape, start, stop in zip(shapes, edges, edges[1:], strict=False)
            ]
            self._pinned = None
            if ctx.device_type == "gpu" and not is_cuda_aware(world._mpi):
                memory = self._xp.cuda.alloc_pinned_memory(self._flat.nbytes)
                self._pinned = np.ndarray(self._flat.shape, dtype, memory)

    def add_up(self) -> None:
        """Replaces every view by its sum over the ranks."""
        with using(self._ctx):
            if self._pinned is not None:
                self._flat.get(out=self._pinned)
                self._world._add_up(self._pinned)
                self._flat.set(self._pinned)
                # The copy does not hold its source, which CuPy's pool could hand out again.
                self._wait_for_device()
            else:
                # MPI knows nothing of the kernels that are still queued.
                self._wait_for_device()
                self._world._add_up(self._flat)

    def _wait_for_device(self) -> None:
        if self._ctx.device_type == "gpu":
            self._xp.cuda.get_current_stream().synchronize()


def is_cuda_aware(mpi: Any) -> bool:
    """Whether MPI takes a GPU's memory, as CAPSNET_CUDA_AWARE_MPI or else the library says."""
    if (told := choice("CAPSNET_CUDA_AWARE_MPI", "auto", "0", "1")) != "auto":
        return told == "1"
    # Open MPI and MPICH 4 have this function, and it is found through the module that loads them.
    with suppress(OSError, AttributeError):
        return bool(ctypes.CDLL(mpi.__file__).MPIX_Query_cuda_support())
    return False
