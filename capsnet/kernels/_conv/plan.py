"""The fixed rules that pick a convolution's method and cut its work into blocks.

They read shapes only, never the clock or the machine, so that a run repeats anywhere.
"""

import math
from functools import lru_cache
from itertools import product

from capsnet.kernels._conv.blocks import Band, Convolver, Method
from capsnet.kernels._conv.geometry import Geometry
from capsnet.kernels._conv.im2col import Im2col
from capsnet.kernels._conv.toom import ToomCook, count_points, possible_tiles
from capsnet.kernels._threads import cut

MOST_SCRATCH = 64 << 20
"""Elements of scratch, over all streams. The weight's transforms and gradients come on top."""

_CACHED_SCRATCH = 1 << 20  # a stream's block should stay near its core
_FEWEST_TILES = 128  # in a block: each block reads, or even transforms, the whole weight
_FEWEST_STREAMS, _MOST_STREAMS = 4, 16
_MOST_WEIGHT_COPIES = 8 << 20  # elements, for the streams' own sums of the weight's gradient

# Costs, in multiply-adds of a large matrix product.
_ELEMENT_COST = 64  # of making an element of a patch matrix, or of a transformed image or weight
_READ_COST = 16  # of reading an element of the weight
_PHASE_COST = 6e6  # of the Python that runs one Toom-Cook phase of one block
_LEAST_GAIN = 1.15  # the direct method is the more exact, so it wins close calls


@lru_cache(maxsize=256)
def plan(geometry: Geometry, *, direct: bool, on_gpu: bool) -> Convolver:
    """How to run this convolution. On a GPU it is always direct, in one stream."""
    tile = None if direct or on_gpu else best_tile(geometry)
    method = Im2col(geometry) if tile is None else ToomCook(geometry, tile)
    return cut_into_blocks(geometry, method, one_stream=on_gpu)


def best_tile(geometry: Geometry) -> tuple[int, int] | None:
    """The cheapest Toom-Cook tile, or None if the direct method is about as cheap."""
    if geometry.groups > 1 or geometry.batch == 0:
        return None
    tiles = product(possible_tiles(geometry.rows), possible_tiles(geometry.columns))
    cost, tile = min(((_toom_cost(geometry, t), t) for t in tiles), default=(math.inf, None))
    return tile if cost * _LEAST_GAIN < _direct_cost(geometry) else None


def _direct_cost(geometry: Geometry) -> float:
    rows, columns, batch, K = geometry.output_shape
    patch = math.prod(geometry.weight_shape[:3])
    return rows * columns * batch * patch * (K + _ELEMENT_COST) + patch * K * _READ_COST


def _toom_cost(geometry: Geometry, tile: tuple[int, int]) -> float:
    C, K = geometry.in_channels, geometry.out_channels
    row_points, column_points = map(count_points, (geometry.rows, geometry.columns), tile)
    tiles = geometry.batch * math.prod(_tile_counts(geometry, tile))
    blocks = math.ceil(tiles / _block_tiles(geometry, ToomCook(geometry, tile), False)[0])
    per_point = tiles * C * K + (tiles * (C + K) + blocks * C * K) * _ELEMENT_COST
    phases = blocks * geometry.rows.stride * geometry.columns.stride
    return row_points * column_points * per_point + phases * _PHASE_COST


def _tile_counts(geometry: Geometry, tile: tuple[int, int]) -> tuple[int, int]:
    return math.ceil(geometry.rows.outputs / tile[0]), math.ceil(geometry.columns.outputs / tile[1])


def _block_tiles(geometry: Geometry, method: Method, one_stream: bool) -> tuple[int, int]:
    """The most tiles in a block, and the most streams."""
    tiles = max(_FEWEST_TILES, _CACHED_SCRATCH // method.scratch_per_tile)
    examples = max(1, tiles // math.prod(_tile_counts(geometry, method.tile)))
    streams = min(
        _MOST_STREAMS,
        geometry.batch // examples,
        MOST_SCRATCH // (tiles * method.scratch_per_tile),
        _MOST_WEIGHT_COPIES // math.prod(geometry.weight_shape),
    )
    if one_stream or streams < _FEWEST_STREAMS:
        return max(1, MOST_SCRATCH // method.scratch_per_tile), 1
    return tiles, 1 << (streams.bit_length() - 1)


def cut_into_blocks(geometry: Geometry, method: Method, *, one_stream: bool = False) -> Convolver:
    """Blocks of whole examples if those fit, or else of whole rows, or else of parts of rows."""
    tiles, streams = _block_tiles(geometry, method, one_stream)
    down, across = _tile_counts(geometry, method.tile)
    rows = [Band.over(geometry.rows, method.tile[0], part) for part in cut(down, tiles // across)]
    columns = [Band.over(geometry.columns, method.tile[1], part) for part in cut(across, tiles)]
    examples = cut(geometry.batch, tiles // (down * across))
    return Convolver(
        geometry,
        method,
        rows,
        columns,
        [examples[n::streams] for n in range(len(examples))[:streams]],
    )
