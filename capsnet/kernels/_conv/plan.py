"""The fixed rules that pick a convolution's method and cut its work into blocks.

They read shapes only, never the clock or the machine, so that a run repeats anywhere.
"""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple, Protocol

from capsnet._devices import Array
from capsnet.kernels._conv.blocks import Band, Blocks, Method
from capsnet.kernels._conv.cuda import MOST_SIDE
from capsnet.kernels._conv.geometry import Geometry
from capsnet.kernels._conv.im2col import Im2col
from capsnet.kernels._conv.implicit import Implicit
from capsnet.kernels._conv.toom import ToomCook, count_points, possible_tiles
from capsnet.kernels._conv.winograd import Winograd, possible_points
from capsnet.kernels._threads import cut, even_tasks

MOST_SCRATCH = 96 << 20
"""Elements of scratch, over all streams. The weight's transforms and gradients come on top."""
MOST_SCRATCH_ON_GPU = 128 << 20

_CACHED_SCRATCH = 1 << 20  # a stream's block should stay near its core
_FEWEST_TILES = 128  # in a block: each block reads, or even transforms, the whole weight
_FEWEST_STREAMS, _MOST_STREAMS = 4, 16
_MOST_WEIGHT_COPIES = 8 << 20  # elements, for the streams' own sums of the weight's gradient
_LEAST_GAIN = 1.15  # the direct method is the more exact, so it wins close calls
_MOST_IMPLICIT_WEIGHTS = 1 << 20  # each pixel reads them all, so they must stay in the cache
_FEWEST_IMPLICIT_EXAMPLES = 4  # they are the rows of its register tile
_FEWEST_WINOGRAD_EXAMPLES = 2  # threads share out the examples
_MOST_WINOGRAD_WEIGHTS = 3 << 20  # once transformed: each small block reads them all
_WINOGRAD_GAIN = 1.3  # over Toom-Cook of the same cost, whose stacks pass through memory
_RUN_START = 64  # starting a run of a transform takes as long as so many of its elements
_RAGGED_RUN_START = 256  # for a run that ends inside a vector
_LANES = 16


class Convolver(Protocol):
    """A convolution of one geometry, from x (H, W, N, C) and w (h, w, C / groups, K)."""

    def forward(
        self, x: Array, w: Array, bias: Array | None = None, *, relu: bool = False
    ) -> Array: ...

    def transposed(self, x: Array, w: Array, bias: Array | None, *, relu: bool) -> Array:
        """From the shape of `forward`'s result to that of its input."""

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
        """The three gradients, None where not needed. `gate` is the result, if it had a ReLU."""


class _Costs(NamedTuple):
    """In multiply-adds of a large matrix product."""

    element: float  # of making an element of a patch matrix, or of a transformed image or weight
    read: float  # of reading an element of the weight
    phase: float  # of the Python that runs one Toom-Cook phase of one block


_CPU_COSTS = _Costs(element=64, read=16, phase=6e6)
_WINOGRAD_COSTS = _Costs(element=18, read=20, phase=1e6)
# Not measured, but from an H100's data sheet, and two more launches than the direct method makes.
_GPU_COSTS = _Costs(element=64, read=32, phase=1e9)


@lru_cache(maxsize=256)
def plan(geometry: Geometry, *, direct: bool, on_gpu: bool, native: bool = False) -> Convolver:
    """How to run this convolution. `native` says that the C++ can run it."""
    tile = None if direct else best_tile(geometry, on_gpu)
    if native and not direct and (points := best_points(geometry, tile)):
        return Winograd(geometry, points)
    if native and implicit_wins(geometry, tile):
        return Implicit(geometry)
    if tile is None:
        return cut_into_blocks(geometry, Im2col(geometry, on_gpu=on_gpu), on_gpu)
    return cut_into_blocks(geometry, ToomCook(geometry, tile, on_gpu=on_gpu), on_gpu)


def implicit_wins(geometry: Geometry, tile: tuple[int, int] | None) -> bool:
    """Whether the C++ direct method beats im2col and Toom-Cook, whose best tile this is."""
    if geometry.batch == 0 or math.prod(geometry.weight_shape) > _MOST_IMPLICIT_WEIGHTS:
        return False
    # Im2col copies a whole patch for each pixel, however few channels come of it.
    any_batch = geometry.groups > 1 or _makes_few_from_many(geometry)
    if geometry.batch < _FEWEST_IMPLICIT_EXAMPLES and not any_batch:
        return False
    return tile is None or _implicit_cost(geometry) < _toom_cost(geometry, tile, on_gpu=False)


def best_points(geometry: Geometry, tile: tuple[int, int] | None) -> tuple[int, int] | None:
    """Winograd's cheapest points, or None if the direct method or Toom-Cook's `tile` is better."""
    if geometry.batch < _FEWEST_WINOGRAD_EXAMPLES or geometry.is_depthwise:
        return None
    choices = product(possible_points(geometry.rows), possible_points(geometry.columns))
    costs = ((_winograd_cost(Winograd(geometry, points)), points) for points in choices)
    cost, points = min(costs, default=(math.inf, None))
    toom_cost = math.inf if tile is None else _toom_cost(geometry, tile, on_gpu=False)
    elements = math.prod(geometry.input_shape) + math.prod(geometry.output_shape)
    direct_cost = _implicit_cost(geometry) + elements * _WINOGRAD_COSTS.element
    return points if cost < min(direct_cost, toom_cost * _WINOGRAD_GAIN) else None


def best_tile(geometry: Geometry, on_gpu: bool = False) -> tuple[int, int] | None:
    """The cheapest Toom-Cook tile, or None if the direct method is about as cheap."""
    if geometry.groups > 1 or geometry.batch == 0:
        return None
    heights, widths = (
        [n for n in possible_tiles(axis) if not on_gpu or count_points(axis, n) <= MOST_SIDE]
        for axis in (geometry.rows, geometry.columns)
    )
    costs = ((_toom_cost(geometry, tile, on_gpu), tile) for tile in product(heights, widths))
    cost, tile = min(costs, default=(math.inf, None))
    return tile if cost * _LEAST_GAIN < _direct_cost(geometry, on_gpu) else None


def _makes_few_from_many(geometry: Geometry) -> bool:
    return geometry.groups == 1 and min(geometry.in_channels, _LANES) >= 4 * geometry.out_channels


def _lanes(channels: int, groups: int) -> int:
    """So many channels, and the idle lanes of each group's last vector."""
    return channels + groups * (-(channels // groups) % _LANES)


def _implicit_cost(geometry: Geometry) -> float:
    rows, columns, batch, K = geometry.output_shape
    lanes = K if _makes_few_from_many(geometry) else _lanes(K, geometry.groups)
    return rows * columns * batch * math.prod(geometry.weight_shape[:3]) * lanes


def _winograd_cost(method: Winograd) -> float:
    geometry, costs = method.geometry, _WINOGRAD_COSTS
    C, K, groups = geometry.in_channels, geometry.out_channels, geometry.groups
    matrices = math.prod(map(count_points, (geometry.rows, geometry.columns), method.tile))
    weights = matrices * C // groups * _lanes(K, groups)
    if weights > _MOST_WINOGRAD_WEIGHTS:
        return math.inf
    examples = geometry.batch / method.tasks
    elements = matrices * _run_cost(C, examples) + math.prod(method.points) * _run_cost(K, examples)
    per_tile = weights + elements * costs.element
    return method.tiles * per_tile + method.tasks * weights * costs.read + costs.phase


def _run_cost(channels: int, examples: float) -> float:
    """In elements for one example, of a transform's run over the examples of a pixel."""
    ragged = channels * examples % _LANES > 0
    return channels + (_RAGGED_RUN_START if ragged else _RUN_START) / examples


def _direct_cost(geometry: Geometry, on_gpu: bool) -> float:
    costs = _GPU_COSTS if on_gpu else _CPU_COSTS
    rows, columns, batch, K = geometry.output_shape
    patch = math.prod(geometry.weight_shape[:3])
    return rows * columns * batch * patch * (K + costs.element) + patch * K * costs.read


def _toom_cost(geometry: Geometry, tile: tuple[int, int], on_gpu: bool) -> float:
    costs = _GPU_COSTS if on_gpu else _CPU_COSTS
    C, K = geometry.in_channels, geometry.out_channels
    row_points, column_points = map(count_points, (geometry.rows, geometry.columns), tile)
    tiles = geometry.batch * math.prod(geometry.count_tiles(tile))
    method = ToomCook(geometry, tile, on_gpu=on_gpu)
    blocks = math.ceil(tiles / _block_tiles(geometry, method, on_gpu)[0])
    per_point = tiles * C * K + (tiles * (C + K) + blocks * C * K) * costs.element
    phases = 1 if on_gpu else geometry.rows.stride * geometry.columns.stride
    return row_points * column_points * per_point + blocks * phases * costs.phase


def _block_tiles(geometry: Geometry, method: Method, on_gpu: bool) -> tuple[int, int]:
    """The most tiles in a block, and the most streams."""
    if on_gpu:
        return max(1, MOST_SCRATCH_ON_GPU // method.scratch_per_tile), 1
    tiles = max(_FEWEST_TILES, _CACHED_SCRATCH // method.scratch_per_tile)
    examples = max(1, tiles // math.prod(geometry.count_tiles(method.tile)))
    streams = min(
        _MOST_STREAMS,
        geometry.batch // examples,
        MOST_SCRATCH // (tiles * method.scratch_per_tile),
        _MOST_WEIGHT_COPIES // math.prod(geometry.weight_shape),
    )
    if streams < _FEWEST_STREAMS:
        return max(1, MOST_SCRATCH // method.scratch_per_tile), 1
    return tiles, even_tasks(streams)


def cut_into_blocks(geometry: Geometry, method: Method, on_gpu: bool = False) -> Blocks:
    """Blocks of whole examples if those fit, or else of whole rows, or else of parts of rows."""
    tiles, streams = _block_tiles(geometry, method, on_gpu)
    down, across = geometry.count_tiles(method.tile)
    rows = [Band.over(geometry.rows, method.tile[0], part) for part in cut(down, tiles // across)]
    columns = [Band.over(geometry.columns, method.tile[1], part) for part in cut(across, tiles)]
    examples = cut(geometry.batch, tiles // (down * across))
    return Blocks(
        geometry,
        method,
        rows,
        columns,
        [examples[n::streams] for n in range(len(examples))[:streams]],
    )
