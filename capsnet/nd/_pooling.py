"""Pooling over the last two axes, as one strided pass for each position in the window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from capsnet._devices import Array, array_module
from capsnet.kernels import _pooling
from capsnet.nd._array import NDArray
from capsnet.nd._op import floats, op, track

_FEW_TAPS = 4


@dataclass(frozen=True)
class Window:
    """Where a pooling window goes. With `ceil_mode` a last window may overhang the padding."""

    size: tuple[int, int]
    strides: tuple[int, int]
    padding: tuple[int, int]
    ceil_mode: bool


class _Grid:
    """A window laid over images of one size."""

    def __init__(self, window: Window, shape: tuple[int, ...]) -> None:
        if len(shape) != 4:
            raise ValueError(f"expected images of shape (N, C, H, W), got {shape}")
        self.image = shape[2:]
        self._offsets: list[list[slice]] = []
        self.places: list[int] = []
        padded, inside, bordered = [], [], []
        for length, size, stride, pad in zip(
            self.image, window.size, window.strides, window.padding, strict=True
        ):
            slack = length + 2 * pad - size
            last = slack + -slack % stride if window.ceil_mode else slack - slack % stride
            if slack < 0:
                raise ValueError(f"{window} does not fit images of size {self.image}")
            if last >= length + pad:
                raise ValueError(
                    f"on images of size {self.image}, the last place of {window} would hold only "
                    "padding. Use less padding, or ceil_mode=False."
                )
            self._offsets.append([slice(i, i + last + 1, stride) for i in range(size)])
            self.places.append(last // stride + 1)
            padded.append(max(last + size, length + 2 * pad))
            inside.append(slice(pad, pad + length))
            bordered.append(slice(length + 2 * pad))
        self.padded = tuple(padded)
        self.inside = (..., *inside)
        self.with_padding = (..., *bordered)

    def canvas(self, like: Array, fill: float) -> Array:
        """Padded images in the memory layout of `like`."""
        return array_module(like).full_like(like, fill, shape=like.shape[:-2] + self.padded)

    def pad(self, x: Array, fill: float) -> Array:
        if self.padded == self.image:
            return x
        padded = self.canvas(x, fill)
        padded[self.inside] = x
        return padded

    def taps(self, padded: Array) -> Iterator[Array]:
        """For each position in the window, a view of the pixels that it visits."""
        return (padded[..., rows, columns] for rows, columns in product(*self._offsets))

    def fold(self, ufunc: Any, padded: Array) -> Array:
        """Each window reduced by `ufunc`. A large one takes fewer passes an axis at a time."""
        rows, columns = self._offsets
        if len(rows) * len(columns) <= _FEW_TAPS:
            return _reduced(ufunc, self.taps(padded))
        bands = _reduced(ufunc, (padded[..., each, :] for each in rows))
        return _reduced(ufunc, (bands[..., each] for each in columns))


def _reduced(ufunc: Any, arrays: Iterator[Array]) -> Array:
    result = next(arrays).copy(order="K")
    for array in arrays:
        ufunc(result, array, out=result)
    return result


@op
def max_pool(data: NDArray, window: Window) -> NDArray:
    """The largest pixel in each window. Of tied pixels the first gets the gradient."""
    (xp, x), grid = floats(data), _Grid(window, data.shape)
    if _pooling.runs_native(x):
        sizes = *window.size, *window.strides, *window.padding
        pooled, gradient = _pooling.max_pool(x, grid.places, sizes)
        return track(pooled, (data,), lambda g, needs: (gradient(g),))
    padded = grid.pad(x, -xp.inf)
    y = grid.fold(xp.maximum, padded)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        gpadded, unclaimed = grid.canvas(y, 0), xp.ones_like(y, dtype=bool)
        for tap, gtap in zip(grid.taps(padded), grid.taps(gpadded), strict=True):
            wins = (tap == y) & unclaimed
            gtap += g * wins
            unclaimed ^= wins
        return (gpadded[grid.inside],)

    return track(y, (data,), pullback)


@op
def avg_pool(data: NDArray, window: Window, count_include_pad: bool) -> NDArray:
    """The mean of each window. What overhangs the padding never counts."""
    (xp, x), grid = floats(data), _Grid(window, data.shape)
    counted = xp.zeros(grid.padded, x.dtype)
    counted[grid.with_padding if count_include_pad else grid.inside] = 1
    counts = grid.fold(xp.add, counted)
    y = grid.fold(xp.add, grid.pad(x, 0))
    y /= counts

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        share, gpadded = g / counts, grid.canvas(y, 0)
        for gtap in grid.taps(gpadded):
            gtap += share
        return (gpadded[grid.inside],)

    return track(y, (data,), pullback)
