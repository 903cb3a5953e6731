"""The direct method: copy the patch under each output into a row of a matrix, and multiply."""

import math

from capsnet._devices import Array
from capsnet.kernels._conv.geometry import Geometry
from capsnet.kernels._conv.patches import Patching
from capsnet.kernels._memory import assign, contiguous, empty
from capsnet.kernels._products import multiply

# With fewer channels in a group, runs of channels are too short to copy fast. The matrix is then
# stored transposed, which makes a run of every image row. A GPU does so only for the gradient,
# since its copy already runs along a patch.
_FEWEST_CHANNELS = 8


class Im2col:
    """A `Method` whose tile is one pixel."""

    tile = (1, 1)

    def __init__(self, geometry: Geometry, *, on_gpu: bool = False) -> None:
        rows, columns = geometry.rows, geometry.columns
        self._groups = geometry.groups
        self._channels = geometry.in_channels // geometry.groups
        self._narrow = self._channels < _FEWEST_CHANNELS
        self._in_planes = self._narrow and not on_gpu
        self._patching = Patching(
            (rows.taps, columns.taps),
            (rows.stride, columns.stride),
            (rows.dilation, columns.dilation),
        )
        self.scratch_per_tile = (
            rows.taps * columns.taps * geometry.in_channels + geometry.out_channels
        )

    def forward(self, x: Array, w: Array, y: Array) -> None:
        multiply(self._patch_matrix(x), self._by_group(w), self._by_group(y))

    def backward(
        self, x: Array | None, w: Array, gy: Array, gx: Array | None, gw: Array | None, *, add: bool
    ) -> None:
        g = self._by_group(gy)
        if gw is not None:
            multiply(self._patch_matrix(x).swapaxes(1, 2), g, self._by_group(gw), add=add)
        if gx is None:
            return
        gmatrix, gpatches = self._empty_matrix(gy.shape[:3], gy, self._narrow)
        if self._narrow:
            multiply(self._by_group(w), g.swapaxes(1, 2), gmatrix.swapaxes(1, 2))
        else:
            multiply(g, self._by_group(w).swapaxes(1, 2), gmatrix)
        if self._in_planes:
            planes = self._empty_planes(gx)
            self._patching.add_up(gpatches, planes)
            assign(self._split_channels(gx), planes)
        else:
            self._patching.add_up(gpatches, self._split_channels(gx))

    def _patch_matrix(self, x: Array) -> Array:
        source = self._split_channels(x)
        if self._in_planes:
            source = self._empty_planes(x)
            assign(source, self._split_channels(x))
        elif not self._narrow and x.strides[3] != x.itemsize:
            source = contiguous(source)
        pixels = (*self._patching.counts(x), x.shape[2])
        matrix, stored = self._empty_matrix(pixels, x, self._in_planes)
        self._patching.copy(source, stored)
        return matrix

    def _empty_matrix(
        self, pixels: tuple[int, ...], like: Array, transposed: bool
    ) -> tuple[Array, Array]:
        """One buffer, seen as (groups, pixels, taps x channels) and as `Patching.view` is."""
        taps, G, C, count = self._patching.size, self._groups, self._channels, math.prod(pixels)
        if transposed:
            stored = empty((G, *taps, C, *pixels), like)
            return stored.reshape(G, -1, count).swapaxes(1, 2), stored.transpose(
                4, 5, 1, 2, 6, 0, 3
            )
        stored = empty((G, *pixels, *taps, C), like)
        return stored.reshape(G, count, -1), stored.transpose(1, 2, 4, 5, 3, 0, 6)

    def _empty_planes(self, image: Array) -> Array:
        """Shaped as `_split_channels(image)`, with one channel after another in memory."""
        stored = empty((self._groups, self._channels, *image.shape[:3]), image)
        return stored.transpose(2, 3, 4, 0, 1)

    def _split_channels(self, image: Array) -> Array:
        return image.reshape(*image.shape[:3], self._groups, self._channels)

    def _by_group(self, array: Array) -> Array:
        """(..., K) as (groups, everything else, K / groups)."""
        return array.reshape(math.prod(array.shape[:-1]), self._groups, -1).swapaxes(0, 1)
