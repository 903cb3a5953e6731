"""Toom-Cook in C++, with small tiles that stay in the cache. See kernels/conv/winograd.h."""

import math

from capsnet._devices import Array
from capsnet.kernels import _backend
from capsnet.kernels._conv.blocks import sum_parts
from capsnet.kernels._conv.epilogue import finished
from capsnet.kernels._conv.geometry import Axis, Geometry
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._threads import even_tasks, free_threads

_POINTS = 4, 6, 8
_BLOCK_TILES = 48  # as in the C++
# A task has its own gradient of the transformed weight, so it needs enough tiles to pay for that,
# and enough examples to read the image in long runs.
_TASK_TILES, _TASK_EXAMPLES = 256, 8
_FEWEST_TASKS, _MOST_TASKS = 2, 16


def tile_size(axis: Axis, points: int) -> int:
    """The outputs that so many points give along `axis`."""
    return points + 1 - math.ceil(axis.taps / axis.stride)


def possible_points(axis: Axis) -> list[int]:
    """The numbers of points that have transforms along `axis`."""
    if axis.dilation > 1 or axis.stride >= axis.taps:
        return []
    return [points for points in _POINTS if tile_size(axis, points) > 1]


class Winograd:
    """A `Convolver` for a batch that is not empty, with so many points down and across."""

    def __init__(self, geometry: Geometry, points: tuple[int, int]) -> None:
        self.geometry, self.points = geometry, points
        axes = geometry.rows, geometry.columns
        self.tile = tile_size(axes[0], points[0]), tile_size(axes[1], points[1])
        self.tiles = geometry.batch * math.prod(geometry.count_tiles(self.tile))
        most = min(_MOST_TASKS, geometry.batch // _TASK_EXAMPLES, self.tiles // _TASK_TILES)
        self.tasks = min(geometry.batch, even_tasks(max(_FEWEST_TASKS, most)))
        self._steps = [*(a.stride for a in axes), *(a.padding for a in axes), *points]

    def forward(
        self, x: Array, w: Array, bias: Array | None = None, *, relu: bool = False
    ) -> Array:
        y = empty(self.geometry.output_shape, x)
        bias = None if bias is None else contiguous(bias)
        # Nothing is summed across examples here, so the cut may follow the threads.
        threads = free_threads()
        tasks = max(self.tasks, min(threads, self.geometry.batch, self.tiles // _BLOCK_TILES))
        _backend.native().winograd(contiguous(x), w, bias, relu, y, self._steps, tasks, threads)
        return y

    def transposed(self, x: Array, w: Array, bias: Array | None, *, relu: bool) -> Array:
        sums = self.backward(None, w, x, True, False, False)[0]
        return finished(sums, bias, relu)

    def backward(
        self,
        x: Array | None,
        w: Array,
        gy: Array,
        need_x: bool,
        need_w: bool,
        need_bias: bool,
        *,
        gate: Array | None = None,
    ) -> tuple[Array | None, Array | None, Array | None]:
        gx = empty(self.geometry.input_shape, gy) if need_x else None
        gws = empty((self.tasks, *w.shape), gy) if need_w else None
        gbiases = empty((self.tasks, w.shape[3]), gy)
        x = contiguous(x) if need_w else None
        _backend.native().winograd_gradients(
            contiguous(gy), gate, x, w, gx, gws, gbiases, self._steps, free_threads()
        )
        return gx, sum_parts(gws), sum_parts(gbiases) if need_bias else None
