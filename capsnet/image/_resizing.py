"""Resizing as OpenCV does it, one axis after the other.

Pillow's filters widen when they shrink, so they would give a net trained on MXNet other pixels.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from capsnet._devices import Array
from capsnet.image._pixels import Size, checked_size, picture_like, pixels_of, size_of
from capsnet.nd import NDArray
from capsnet.nd._streams import host

_NEAREST, _LINEAR, _CUBIC, _AREA, _LANCZOS = range(5)
_BY_SIZES, _RANDOM = 9, 10
# What OpenCV makes of _AREA when either side grows: two pixels, even along a side that shrinks.
_SHORT_AREA = -1


def imresize(src: NDArray, w: int, h: int, interp: int = 1) -> NDArray:
    """The picture at width `w` and height `h`, in its own dtype."""
    size_of(src)
    return resize(src, checked_size((w, h)), interp)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """The picture in its own proportions, with `size` as its shorter side."""
    return imresize(src, *with_short_side(size_of(src), size), interp)


def with_short_side(size: Size, side: int) -> Size:
    return side * size[0] // min(size), side * size[1] // min(size)


def check_interp(interp: int) -> int:
    if interp not in (*range(5), _BY_SIZES, _RANDOM):
        raise ValueError(
            "the interpolation must be 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (by area), "
            f"4 (Lanczos), 9 (by the sizes) or 10 (random), got {interp!r}"
        )
    return interp


def resize(src: NDArray, size: Size, interp: int) -> NDArray:
    """One picture or a batch of them at `size`."""
    pixels, old = pixels_of(src, batches=True), size_of(src, batches=True)
    method = _method(check_interp(interp), old, size)
    # Whole rows are much quicker to gather than columns, so they get the larger picture.
    for side in (0, 1) if size[1] > old[1] else (1, 0):
        if size[side] != old[side]:
            pixels = _resampled(pixels, -2 - side, *_taps(method, old[side], size[side]))
    return picture_like(src, pixels)


def _method(interp: int, old: Size, new: Size) -> int:
    grows, shrinks = [new[0] > old[0], new[1] > old[1]], [new[0] < old[0], new[1] < old[1]]
    if interp == _BY_SIZES:
        return _CUBIC if all(grows) else _AREA if all(shrinks) else _LINEAR
    if interp == _RANDOM:
        interp = int(host().integers(5))
    return _SHORT_AREA if interp == _AREA and any(grows) else interp


def _resampled(pixels: Array, axis: int, places: Array, weights: Array) -> Array:
    if len(places) == 1:
        return pixels.take(places[0], axis)
    weights = weights.astype(np.result_type(pixels.dtype, np.float32))
    weights = weights.reshape(*weights.shape, *[1] * (-1 - axis))
    total = pixels.take(places[0], axis) * weights[0]
    for place, weight in zip(places[1:], weights[1:], strict=True):
        total += pixels.take(place, axis) * weight
    return total


@lru_cache(maxsize=256)
def _taps(method: int, old: int, new: int) -> tuple[Array, Array]:
    """The old pixels that each new one is made of, and their weights: both (taps, new)."""
    step = 1 / (new / old)  # rounded as in OpenCV, which decides ties between two pixels
    starts = np.arange(new) * step
    if method == _NEAREST:
        places, weights = np.floor(starts)[None], np.ones((1, new))
    elif method == _SHORT_AREA:
        places = np.floor(starts) + np.arange(2)[:, None]
        second = (np.arange(1, new + 1) - places[1] * (new / old)).astype(np.float32).clip(0) % 1
        weights = np.stack([1 - second, second])
    elif method == _AREA:
        places = np.floor(starts) + np.arange(math.ceil(step) + 1)[:, None]
        weights = (np.minimum(places + 1, starts + step) - np.maximum(places, starts)).clip(0)
    else:
        reach, kernel = _KERNELS[method]
        centres = starts + (step - 1) / 2
        places = np.floor(centres) + np.arange(1 - reach, 1 + reach)[:, None]
        weights = kernel(np.abs(places - centres))
    return places.clip(0, old - 1).astype(np.intp), weights / weights.sum(axis=0)


def _cubic(d: Array, a: float = -0.75) -> Array:
    """The kernel of Keys (1981) at the distances `d`."""
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))


_KERNELS: dict[int, tuple[int, Callable[[Array], Array]]] = {
    _LINEAR: (1, lambda d: 1 - d),
    _CUBIC: (2, _cubic),
    _LANCZOS: (4, lambda d: np.sinc(d) * np.sinc(d / 4)),
}
