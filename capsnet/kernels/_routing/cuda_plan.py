"""How the CUDA routing kernels cut a problem into blocks and threads.

The cut depends on the shapes alone, never on the GPU at hand, so sums run in one order everywhere.
"""

from functools import lru_cache
from typing import NamedTuple

from capsnet.kernels._launcher import WARP, ceil_div, ceil_power_of_two

_MULTIPROCESSORS = 132  # an H100 SXM's; a smaller GPU runs the same grid in several waves
_SWEEP_BLOCK = 512  # the most threads in a block that still leaves each 128 registers
_SMALL_BLOCK = 192

# As in kernels/routing/gradient.cu.
_CHUNK, _INPUTS, _STAGE = 8, 4, 8


def padded_dim(dim: int) -> int:
    """P of kernels/routing/layout.cuh."""
    return max(4, ceil_power_of_two(dim))


class SweepPlan(NamedTuple):
    """For kernels/routing/sweep.cu. The first five fields are its last template arguments."""

    lanes: int
    examples: int
    groups: int
    threads: int
    blocks_per_sm: int
    span: int  # inputs in a block
    parts: int  # spans in all
    blocks: int


@lru_cache(maxsize=256)
def plan_sweep(B: int, I: int, J: int, D: int, K: int, itemsize: int) -> SweepPlan:
    quads = padded_dim(D) // 4
    lanes = quads
    while J * lanes > _SWEEP_BLOCK:
        lanes //= 2
    width = J * lanes
    # A thread holds 64 bytes of each of votes, probes and sums, unless its slice alone is larger.
    slice_bytes = quads // lanes * 4 * itemsize
    examples = max(1, min(64 // slice_bytes, width))
    # Wide layers get large blocks, since the groups of a block share the weights that it reads.
    groups = max(_SMALL_BLOCK // width, min(4, _SWEEP_BLOCK // width) if K else 1)
    threads = ceil_div(groups * width, WARP) * WARP
    blocks_per_sm = _SWEEP_BLOCK // threads

    # One wave of blocks, unless spans would be so short that partial sums outweigh the votes.
    tiles = ceil_div(B, groups * examples)
    span = max(4, ceil_div(I, max(1, _MULTIPROCESSORS * blocks_per_sm // tiles)))
    parts = ceil_div(I, span)
    return SweepPlan(lanes, examples, groups, threads, blocks_per_sm, span, parts, parts * tiles)


class GradientPlan(NamedTuple):
    """For `layer_gradient` in kernels/routing/gradient.cu."""

    warps: int
    blocks_per_sm: int
    stripes: int
    span: int  # examples in a block
    parts: int  # spans in all
    blocks: int


@lru_cache(maxsize=256)
def plan_gradient(B: int, I: int, J: int, D: int, K: int, itemsize: int) -> GradientPlan:
    all_warps = ceil_div(J * padded_dim(D) // 4, _CHUNK)
    warps = ceil_div(all_warps, ceil_div(all_warps, 8))
    stripes = ceil_div(all_warps, warps)
    # 128 registers a thread in float32, and 255 in float64.
    blocks_per_sm = 64 // itemsize // warps

    # Each part of the batch costs a copy of the weights' gradient, so cut only to fill one wave.
    tasks = ceil_div(I, _INPUTS) * stripes * ceil_div(K, _CHUNK)
    span = max(2 * _STAGE, ceil_div(B, max(1, _MULTIPROCESSORS * blocks_per_sm // tasks)))
    parts = ceil_div(B, span)
    return GradientPlan(warps, blocks_per_sm, stripes, span, parts, parts * tasks)
