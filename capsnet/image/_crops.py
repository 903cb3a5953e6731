"""Cutting a box out of a picture. A box is (x, y, width, height)."""

import math
from collections.abc import Sequence

from capsnet.image._pixels import Size, check_axes, checked_size, size_of
from capsnet.image._resizing import check_interp, resize
from capsnet.nd import NDArray
from capsnet.nd._streams import host

Box = tuple[int, int, int, int]

_TRIES = 10


def fixed_crop(
    src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> NDArray:
    """The `w` by `h` pixels from column `x0` and row `y0` on, resized to `size` if there is one."""
    check_axes(src, "H, W, C")
    return crop(src, (x0, y0, w, h), size, interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """The middle of the picture, and its box. Of too small a picture, a part is enlarged."""
    width, height = size_of(src)
    w, h = _fitted(checked_size(size), width, height)
    box = (width - w) // 2, (height - h) // 2, w, h
    return crop(src, box, size, interp), box


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """As `center_crop`, at a random place."""
    box = _anywhere(src, *_fitted(checked_size(size), *size_of(src)))
    return crop(src, box, size, interp), box


def random_size_crop(
    src: NDArray,
    size: Size,
    area: float | Sequence[float],
    ratio: Sequence[float],
    interp: int = 2,
) -> tuple[NDArray, Box]:
    """A random part resized to `size`, and its box; or `center_crop` if ten draws do not fit.

    Its share of the picture lies within `area`, for which one number stands for that up to 1.
    Its width over its height lies within `ratio`, uniformly in the logarithm.
    """
    width, height = size_of(src)
    shares = _checked_range("area", (area, 1) if isinstance(area, int | float) else area)
    narrowest, widest = map(math.log, _checked_range("ratio", ratio))
    for _ in range(_TRIES):
        pixels = host().uniform(*shares) * width * height
        shape = math.exp(host().uniform(narrowest, widest))
        w, h = round(math.sqrt(pixels * shape)), round(math.sqrt(pixels / shape))
        if 0 < w <= width and 0 < h <= height:
            box = _anywhere(src, w, h)
            return crop(src, box, size, interp), box
    return center_crop(src, size, interp)


def crop(src: NDArray, box: Box, size: int | Size | None, interp: int) -> NDArray:
    """The box of one picture or of each in a batch."""
    (width, height), (x, y, w, h) = size_of(src, batches=True), box
    check_interp(interp)
    if not (0 <= x < x + w <= width and 0 <= y < y + h <= height):
        raise ValueError(
            f"a crop {w} wide and {h} high at x={x}, y={y} does not lie inside a picture "
            f"{width} wide and {height} high"
        )
    part = src[..., y : y + h, x : x + w, :]
    if size is None or checked_size(size) == (w, h):
        return part.copy()  # a slice of whole rows is a view
    return resize(part, checked_size(size), interp)


def _fitted(size: Size, width: int, height: int) -> Size:
    """`size`, scaled down in its own proportions until it fits."""
    w: float
    h: float
    w, h = size
    if h > height:
        w, h = w * height / h, height
    if w > width:
        w, h = width, h * width / w
    return max(1, int(w)), max(1, int(h))


def _anywhere(src: NDArray, w: int, h: int) -> Box:
    width, height = size_of(src)
    return int(host().integers(width - w + 1)), int(host().integers(height - h + 1)), w, h


def _checked_range(name: str, limits: Sequence[float]) -> tuple[float, float]:
    if len(limits) != 2 or not 0 < limits[0] <= limits[1]:
        raise ValueError(f"expected the {name} as (low, high) with 0 < low <= high, got {limits}")
    return limits[0], limits[1]
