"""Polyphase Toom-Cook convolution.

Along one axis, m outputs of a filter with r taps need only m + r - 1 multiplications:

    y = A ((G w) * (B x))

`G` and `B` carry the taps and the inputs to so many points, and `A` carries the products back.
A stride of s splits into s phases: convolutions of stride 1, of every s-th tap with every s-th
input, whose results add up. In two dimensions the transforms nest, and the multiplication at each
pair of points is a matrix product over the channels.

Six by six outputs of a 9x9 filter of stride 2 take 19 x 19 such products instead of 54 x 54.
"""

import math
from functools import cache
from itertools import product as pairs
from typing import NamedTuple

import numpy as np

from capsnet.context import Array
from capsnet.kernels._conv.geometry import Axis, Geometry
from capsnet.kernels._conv.patches import Patching
from capsnet.kernels._memory import assign, contiguous, empty
from capsnet.kernels._products import multiply, product
from capsnet.kernels._threads import each

MOST_POINTS = 10
"""Rounding error grows about 2.5 times with each further point. This many keep it under 1e-4."""


class Phase(NamedTuple):
    """The inputs and taps that `pick` selects along one axis, and their transforms."""

    pick: slice
    A: Array  # (outputs, points)
    G: Array  # (points, taps)
    B: Array  # (points, points)


@cache
def _phases(taps: int, stride: int, tile: int, dtype: np.dtype[np.floating]) -> list[Phase]:
    picks = [slice(start, None, stride) for start in range(stride)]
    return [
        Phase(
            pick, *(m.astype(dtype, order="C") for m in _transforms(tile, len(range(taps)[pick])))
        )
        for pick in picks
    ]


def _transforms(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    """A, G and B for polynomials evaluated at the projective points (sin t : cos t).

    The angles are spread evenly, then drawn towards the diagonals. That amplifies rounding error
    within a few percent of the least possible, and ten times less than the textbook's points.
    """
    points = outputs + taps - 1
    angles = (np.arange(points)[:, None] + 0.5) * np.pi / points
    angles += 0.08 * np.sin(4 * angles)

    def evaluation(size: int) -> Array:
        powers = np.arange(size)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    return evaluation(outputs).T, evaluation(taps), np.linalg.inv(evaluation(points)).T


def count_points(axis: Axis, tile: int) -> int:
    """The multiplications for one tile along `axis`, over all phases."""
    return axis.taps + axis.stride * (tile - 1)


def possible_tiles(axis: Axis) -> range:
    """The tile sizes that are accurate enough along `axis`."""
    if axis.dilation > 1 or axis.stride > axis.taps:
        return range(0)
    return range(1, min(axis.outputs, MOST_POINTS + 1 - math.ceil(axis.taps / axis.stride)) + 1)


class ToomCook:
    """A `Method` for one group, no dilation and strides no longer than the kernel.

    The rows are transformed first, a phase at a time. Then each task takes one row point and one
    column phase from start to finish, so the transformed weights never exist all at once.
    """

    def __init__(self, geometry: Geometry, tile: tuple[int, int]) -> None:
        self.tile = tile
        self._axes = rows, columns = geometry.rows, geometry.columns
        spans = rows.span(tile[0]), columns.span(tile[1])
        self._patching = Patching(spans, (tile[0] * rows.stride, tile[1] * columns.stride))
        # At most: the window, the patches and their gradients, and the inputs at the row points;
        # the outputs at the row points, and the tiles in two orders.
        per_input, per_output = 5 * math.prod(spans), (spans[0] + 2 * tile[0]) * tile[1]
        self.scratch_per_tile = (
            per_input * geometry.in_channels + per_output * geometry.out_channels
        )

    def forward(self, x: Array, w: Array, y: Array) -> None:
        row_phases, column_phases = self._phases(x)
        patches = self._patches(x)
        tiles = empty((*self.tile, patches.shape[2], w.shape[3]), x)
        for index, rows in enumerate(row_phases):
            x1, w1 = _along_rows(rows.B, patches[rows.pick]), _along_rows(rows.G, w[rows.pick])
            y1 = _products(x1, w1, column_phases)
            A = np.repeat(rows.A, len(column_phases), axis=1)
            multiply(A, y1.reshape(A.shape[1], -1), _flat(tiles), add=index > 0)
            del x1, w1, y1  # the next phase reuses their memory
        target = self._tiles(y)
        assign(target, tiles.reshape(target.shape))

    def backward(
        self, x: Array | None, w: Array, gy: Array, gx: Array | None, gw: Array | None, *, add: bool
    ) -> None:
        row_phases, column_phases = self._phases(gy)
        gtiles = contiguous(self._tiles(gy)).reshape(*self.tile, -1, gy.shape[3])
        patches = None if gw is None else self._patches(x)
        shape = (*self._patching.size, gtiles.shape[2], w.shape[2])
        in_place = gx is not None and gx.shape == shape and _has_dense_pixels(gx)
        gpatches = gx if gx is None or in_place else empty(shape, gy)
        for rows in row_phases:
            g1 = _along_rows(rows.A.T, gtiles)
            x1 = empty((len(g1), *shape[1:]), gy)
            w1 = empty((len(g1), *w.shape[1:]), gy)
            if patches is not None:
                _along_rows(rows.B, patches[rows.pick], x1)
            if gpatches is not None:
                _along_rows(rows.G, w[rows.pick], w1)
            _product_gradients(x1, w1, g1, column_phases, gx is not None, gw is not None)
            if gpatches is not None:
                _along_rows(rows.B.T, x1, gpatches[rows.pick])
            if gw is not None:
                _along_rows(rows.G.T, w1, gw[rows.pick], add=add)
            del x1, w1, g1
        if gx is not None and gpatches is not None and not in_place:
            counts = self._patching.view(gx).shape[:2]
            gpatches = gpatches.reshape(*shape[:2], *counts, *gx.shape[2:])
            self._patching.add_up(gpatches.transpose(2, 3, 0, 1, 4, 5), gx)

    def _phases(self, like: Array) -> list[list[Phase]]:
        return [
            _phases(axis.taps, axis.stride, tile, like.dtype)
            for axis, tile in zip(self._axes, self.tile, strict=True)
        ]

    def _patches(self, x: Array) -> Array:
        """(row in the patch, column in the patch, patches x examples, C)."""
        if x.shape[:2] == self._patching.size and _has_dense_pixels(x):
            return x
        patches = self._patching.view(x).transpose(2, 3, 0, 1, 4, 5)
        return contiguous(patches).reshape(*self._patching.size, -1, x.shape[3])

    def _tiles(self, y: Array) -> Array:
        """(row in the tile, column in the tile, tile row, tile column, examples, K)."""
        rows, columns = self.tile
        split = y.reshape(len(y) // rows, rows, y.shape[1] // columns, columns, *y.shape[2:])
        return split.transpose(1, 3, 0, 2, 4, 5)


def _products(x1: Array, w1: Array, column_phases: list[Phase]) -> Array:
    """From inputs and taps at the row points, each column phase's outputs at those points."""
    N, K = x1.shape[2], w1.shape[3]
    y1 = empty((len(x1), len(column_phases), len(column_phases[0].A), N, K), x1)

    def task(point: int, phase: int) -> None:
        pick, A, G, B = column_phases[phase]
        M = empty((len(B), N, K), x1)
        product(_transformed(B, x1[point, pick]), _transformed(G, w1[point, pick]), M)
        product(A, _flat(M), _flat(y1[point, phase]))

    each(lambda pair: task(*pair), _tasks(len(x1), len(column_phases)))
    return y1


def _product_gradients(
    x1: Array, w1: Array, g1: Array, column_phases: list[Phase], need_x: bool, need_w: bool
) -> None:
    """The reverse of `_products`. Overwrites `x1` and `w1` with their gradients, where needed."""

    def task(point: int, phase: int) -> None:
        pick, A, G, B = column_phases[phase]
        x, w, gM = x1[point, pick], w1[point, pick], _transformed(A.T, g1[point])
        V = _transformed(B, x) if need_w else empty(x.shape, x)
        U = _transformed(G, w) if need_x else empty((len(G), *w.shape[1:]), w)
        if need_x:
            gV = empty(V.shape, V)
            product(gM, U.swapaxes(1, 2), gV)
            product(B.T, _flat(gV), _flat(x))
        if need_w:
            product(V.swapaxes(1, 2), gM, U)
            product(G.T, _flat(U), _flat(w))

    each(lambda pair: task(*pair), _tasks(len(x1), len(column_phases)))


def _tasks(points: int, phases: int) -> list[tuple[int, int]]:
    return list(pairs(range(points), range(phases)))


def _along_rows(
    matrix: Array, source: Array, out: Array | None = None, *, add: bool = False
) -> Array:
    """`matrix` times the first of four axes, in tasks. The last two axes must be dense."""
    if out is None:
        out = empty((len(matrix), *source.shape[1:]), source)
    by_column = [a.reshape(*a.shape[:2], -1).swapaxes(0, 1) for a in (source, out)]
    multiply(matrix, *by_column, add=add)
    return out


def _transformed(matrix: Array, source: Array) -> Array:
    """`matrix` times the first of three axes, inside a task."""
    out = empty((len(matrix), *source.shape[1:]), source)
    product(matrix, _flat(source), _flat(out))
    return out


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _has_dense_pixels(image: Array) -> bool:
    return image[0, 0].flags.c_contiguous
