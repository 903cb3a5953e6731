"""Polyphase Toom-Cook convolution.

Along one axis, m outputs of a filter with r taps need only m + r - 1 multiplications:

    y = A ((G w) * (B x))

`G` and `B` carry the taps and the inputs to so many points, and `A` carries the products back.
A stride of s splits into s phases: convolutions of stride 1, of every s-th tap with every s-th
input, whose results add up. In two dimensions each transform runs along both axes, and the
multiplication at each pair of points is a matrix product over the channels.

Six by six outputs of a 9x9 filter of stride 2 take 19 x 19 such products instead of 54 x 54.

On the CPU each phase is a task. A GPU takes them all as one, to save launches.
"""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from capsnet._devices import Array, is_gpu_array
from capsnet.kernels._conv.geometry import Axis, Geometry
from capsnet.kernels._conv.patches import Patching
from capsnet.kernels._conv.transform import Transform
from capsnet.kernels._memory import assign, contiguous, empty, in_pieces
from capsnet.kernels._products import multiply
from capsnet.kernels._threads import each

MOST_POINTS = 10
"""Rounding error grows about 2.5 times with each further point. This many keep it under 1e-4."""


def count_points(axis: Axis, tile: int) -> int:
    """The multiplications for one tile along `axis`, over all phases."""
    return axis.taps + axis.stride * (tile - 1)


def possible_tiles(axis: Axis) -> list[int]:
    """The tile sizes that are accurate enough along `axis`."""
    if axis.dilation > 1 or axis.stride > axis.taps:
        return []
    longest_phase = math.ceil(axis.taps / axis.stride)
    return list(range(1, min(axis.outputs, MOST_POINTS + 1 - longest_phase) + 1))


class _Phase(NamedTuple):
    """The pixels and taps that `pick` selects, and their transforms."""

    pick: tuple[slice, ...]
    A: Transform
    G: Transform
    B: Transform


class ToomCook:
    """A `Method` for one group, no dilation and strides no longer than the kernel."""

    def __init__(self, geometry: Geometry, tile: tuple[int, int], *, on_gpu: bool = False) -> None:
        self.tile = tile
        self._phases = _one_phase if on_gpu else _phases
        self._axes = rows, columns = geometry.rows, geometry.columns
        spans = rows.span(tile[0]), columns.span(tile[1])
        self._patching = Patching(spans, (tile[0] * rows.stride, tile[1] * columns.stride))
        # Of inputs: the window and the patches, their gradients, and their transform.
        # Of outputs: the block, each phase's tiles, and their transform.
        points = math.prod(map(count_points, self._axes, tile))
        per_input = 5 * points
        per_output = (1 + rows.stride * columns.stride) * math.prod(tile) + points
        self.scratch_per_tile = (
            per_input * geometry.in_channels + per_output * geometry.out_channels
        )

    def forward(self, x: Array, w: Array, y: Array) -> None:
        patches, phases = self._patches(x), self._phases(self._axes, self.tile, x.dtype)
        shape = (*self.tile, patches.shape[2], w.shape[3])
        is_one_tile = y.shape[:2] == self.tile
        tiles = y if is_one_tile else empty(shape, x)
        parts = [tiles, *(empty(shape, x) for _ in phases[1:])]

        def run(n: int) -> None:
            pick, A, G, B = phases[n]
            A.from_stack(_products(B.to_stack(patches[pick]), G.to_stack(w[pick])), parts[n])

        each(run, range(len(phases)), large=True)
        in_pieces(_add_to_first, *parts)
        if not is_one_tile:
            target = self._tiles(y)
            assign(target, tiles.reshape(target.shape))

    def backward(
        self, x: Array | None, w: Array, gy: Array, gx: Array | None, gw: Array | None, *, add: bool
    ) -> None:
        gtiles = contiguous(self._tiles(gy)).reshape(*self.tile, -1, gy.shape[3])
        patches = None if gw is None else self._patches(x)
        gpatches = gx
        if gx is not None and not self._is_one_patch(gx):
            gpatches = self._empty_patches(gx)

        def run(phase: _Phase) -> None:
            pick, A, G, B = phase
            gM = A.T.to_stack(gtiles)
            if gpatches is not None:
                B.T.from_stack(_products(gM, G.to_transposed_stack(w[pick])), gpatches[pick])
            if gw is not None and patches is not None:
                gU = _products(B.to_transposed_stack(patches[pick]), gM)
                G.T.from_stack(gU, gw[pick], add=add)

        each(run, self._phases(self._axes, self.tile, gy.dtype), large=True)
        if gx is not None and gpatches is not None and gpatches is not gx:
            self._patching.add_up(self._by_patch(gpatches, gx), gx)

    def _is_one_patch(self, x: Array) -> bool:
        """Whether the transforms can take `x` as it is."""
        if x.shape[:2] != self._patching.size:
            return False
        return is_gpu_array(x) or (x[0, 0].flags.c_contiguous and x.flags.aligned)

    def _patches(self, x: Array) -> Array:
        if self._is_one_patch(x):
            return x
        patches = self._empty_patches(x)
        self._patching.copy(x, self._by_patch(patches, x))
        return patches

    def _empty_patches(self, x: Array) -> Array:
        """(row in the patch, column in the patch, patches x examples, C)."""
        count = math.prod(self._patching.counts(x)) * x.shape[2]
        return empty((*self._patching.size, count, x.shape[3]), x)

    def _by_patch(self, patches: Array, x: Array) -> Array:
        """The patches of `x`, with their axes as `Patching.view` has them."""
        split = patches.reshape(*self._patching.size, *self._patching.counts(x), *x.shape[2:])
        return split.transpose(2, 3, 0, 1, 4, 5)

    def _tiles(self, y: Array) -> Array:
        """(row in the tile, column in the tile, tile row, tile column, examples, K)."""
        rows, columns = self.tile
        split = y.reshape(len(y) // rows, rows, y.shape[1] // columns, columns, *y.shape[2:])
        return split.transpose(1, 3, 0, 2, 4, 5)


def _add_to_first(total: Array, *others: Array) -> None:
    for other in others:
        total += other


def _products(a: Array, b: Array) -> Array:
    out = Transform.empty_stack((len(a), a.shape[1], b.shape[2]), a)
    multiply(a, b, out)
    return out


@lru_cache(maxsize=256)
def _phases(
    axes: tuple[Axis, Axis], tile: tuple[int, int], dtype: np.dtype[np.floating]
) -> list[_Phase]:
    phases = []
    for pick in product(*([slice(n, None, a.stride) for n in range(a.stride)] for a in axes)):
        along = [_matrices(tile[a], len(range(axes[a].taps)[pick[a]]), dtype) for a in (0, 1)]
        phases.append(_Phase(pick, *map(Transform, *along)))
    return phases


@lru_cache(maxsize=256)
def _one_phase(
    axes: tuple[Axis, Axis], tile: tuple[int, int], dtype: np.dtype[np.floating]
) -> list[_Phase]:
    along = [_joined_matrices(axes[a], tile[a], dtype) for a in (0, 1)]
    return [_Phase((), *map(Transform, *along))]


def _joined_matrices(axis: Axis, tile: int, dtype: np.dtype[np.floating]) -> list[Array]:
    """A, G and B for all phases. Each has its own points, and zeros for the others' pixels."""
    points, start = count_points(axis, tile), 0
    A, G, B = (np.zeros(s, dtype) for s in ((tile, points), (points, axis.taps), (points, points)))
    for first in range(axis.stride):
        a, g, b = _matrices(tile, len(range(first, axis.taps, axis.stride)), dtype)
        own, pick = slice(start, start + len(b)), slice(first, None, axis.stride)
        A[:, own], G[own, pick], B[own, pick] = a, g, b
        start = own.stop
    return [A, G, B]


def _matrices(outputs: int, taps: int, dtype: np.dtype[np.floating]) -> list[Array]:
    """A, G and B for polynomials evaluated at the projective points (sin t : cos t).

    The angles are spread evenly, then drawn towards the diagonals. That amplifies rounding error
    within a few percent of the least that a search over all angles finds.
    """
    points = outputs + taps - 1
    angles = (np.arange(points)[:, None] + 0.5) * np.pi / points
    angles += 0.08 * np.sin(4 * angles)

    def evaluation(size: int) -> Array:
        powers = np.arange(size)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    exact = evaluation(outputs).T, evaluation(taps), np.linalg.inv(evaluation(points)).T
    return [matrix.astype(dtype, order="C") for matrix in exact]
