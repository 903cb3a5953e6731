"""Runs a method over a batch in blocks of bounded size, with the padding, the bias and the ReLU."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Protocol

from capsnet._devices import Array
from capsnet.kernels._conv.epilogue import epilogue, epilogue_gradient, finished
from capsnet.kernels._conv.geometry import Axis, Geometry
from capsnet.kernels._memory import assign, empty, exceeds_cache, zeros
from capsnet.kernels._threads import each


class Method(Protocol):
    """An unpadded convolution of x (H, W, N, C) with w (h, w, C / groups, K), in whole tiles.

    `w`, `y`, `gy` and `gw` are contiguous. `gx` and `gw` are None where they are not wanted,
    and without `gw`, `x` may be None too. `add` adds to `gw` instead of setting it.
    """

    tile: tuple[int, int]
    scratch_per_tile: int  # elements, for one example

    def forward(self, x: Array, w: Array, y: Array) -> None: ...

    def backward(
        self, x: Array | None, w: Array, gy: Array, gx: Array | None, gw: Array | None, *, add: bool
    ) -> None: ...


class Band(NamedTuple):
    """A block's extent along one axis."""

    outputs: slice  # of the result
    tiled: int  # their count, rounded up to whole tiles
    window: int  # the inputs under those tiles, padding included
    inputs: slice  # of the image: those under `outputs`
    placed: slice  # where `inputs` lie in the window

    @classmethod
    def over(cls, axis: Axis, tile: int, tiles: slice) -> "Band":
        first, last = tiles.start * tile, min(tiles.stop * tile, axis.outputs)
        origin = first * axis.stride - axis.padding
        start = max(origin, 0)
        stop = max(start, min(origin + axis.span(last - first), axis.size))
        tiled = (tiles.stop - tiles.start) * tile
        placed = slice(start - origin, stop - origin)
        return cls(slice(first, last), tiled, axis.span(tiled), slice(start, stop), placed)


@dataclass(frozen=True)
class Blocks:
    """A `Convolver` that runs a method. A block is a row band, a column band and some examples.

    Each stream of examples is one task, which owns its part of the input's gradient and has its
    own sum for the weight's. With a single stream, the method shares out the work instead.
    """

    geometry: Geometry
    method: Method
    row_bands: list[Band]
    column_bands: list[Band]
    streams: list[list[slice]]

    def forward(
        self, x: Array, w: Array, bias: Array | None = None, *, relu: bool = False
    ) -> Array:
        y = empty(self.geometry.output_shape, x)

        def run(stream: list[slice]) -> None:
            for examples, rows, columns in self._blocks(stream):
                target = y[rows.outputs, columns.outputs, examples]
                tiles = empty((rows.tiled, columns.tiled, *target.shape[2:]), x)
                self.method.forward(_window(x[:, :, examples], rows, columns), w, tiles)
                sums = tiles[: target.shape[0], : target.shape[1]]
                epilogue(sums, bias, relu, target, bypass_cache=exceeds_cache(y))

        each(run, self.streams)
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
        gws = empty((len(self.streams), *w.shape), gy) if need_w else None
        gbiases = zeros((len(self.streams), w.shape[3]), gy)

        def run(stream: int) -> None:
            gw = None if gws is None else gws[stream]
            for n, (examples, rows, columns) in enumerate(self._blocks(self.streams[stream])):
                block = rows.outputs, columns.outputs, examples
                g = _tiled_gradient(gy, gate, block, rows, columns, gbiases[stream])
                window = (
                    _window(x[:, :, examples], rows, columns) if need_w and x is not None else None
                )
                if gx is None:
                    self.method.backward(window, w, g, None, gw, add=n > 0)
                    continue
                with_gx = gx[:, :, examples]
                gwindow = self._gradient_window(with_gx, rows, columns)
                self.method.backward(window, w, g, gwindow, gw, add=n > 0)
                if not self._in_place:
                    target = with_gx[rows.inputs, columns.inputs]
                    target += gwindow[rows.placed, columns.placed]

        each(run, range(len(self.streams)))
        return gx, sum_parts(gws), sum_parts(gbiases) if need_bias else None

    def _blocks(self, stream: list[slice]) -> Iterator[tuple[slice, Band, Band]]:
        return product(stream, self.row_bands, self.column_bands)

    @property
    def _in_place(self) -> bool:
        """Whether each example is one window, and that lies inside the image."""
        bands = [*self.row_bands, *self.column_bands]
        return len(bands) == 2 and all(map(_is_inside, bands))

    def _gradient_window(self, gx: Array, rows: Band, columns: Band) -> Array:
        """Where the method puts a block's gradient. Zeroes what no block would set."""
        if self._in_place:
            gx[rows.window :] = 0
            gx[:, columns.window :] = 0
            return gx[rows.inputs, columns.inputs]
        if rows.outputs.start == columns.outputs.start == 0:
            gx[...] = 0
        return empty((rows.window, columns.window, *gx.shape[2:]), gx)


def _is_inside(band: Band) -> bool:
    return band.placed == slice(0, band.window)


def _window(x: Array, rows: Band, columns: Band) -> Array:
    inside = x[rows.inputs, columns.inputs]
    if _is_inside(rows) and _is_inside(columns):
        return inside
    window = zeros((rows.window, columns.window, *x.shape[2:]), x)
    assign(window[rows.placed, columns.placed], inside)
    return window


def _tiled_gradient(
    gy: Array, gate: Array | None, block: tuple[slice, ...], rows: Band, columns: Band, gbias: Array
) -> Array:
    """The gradient of a block's tiles. Adds its share to `gbias`."""
    gy = gy[block]
    shape = (rows.tiled, columns.tiled, *gy.shape[2:])
    tiles = empty(shape, gy) if shape == gy.shape else zeros(shape, gy)
    target = tiles[: gy.shape[0], : gy.shape[1]]
    epilogue_gradient(gy, None if gate is None else gate[block], target, gbias)
    return tiles


def sum_parts(parts: Array | None) -> Array | None:
    """The sum of the tasks' shares of a gradient, if it was wanted."""
    if parts is None:
        return None
    return parts[0] if len(parts) == 1 else parts.sum(axis=0)
