"""Image grids, and saving them. Images are NumPy or CuPy arrays with their channels first."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._devices import Array, to_host
from capsnet.errors import InputError
from capsnet.formats._atomic import whole_file

__all__ = ["make_grid", "save_image"]


def make_grid(
    images: Array,
    *,
    columns: int | None = None,
    padding: int = 2,
    fill: float = 0.5,
    value_range: tuple[float, float] | None = None,
) -> NDArray[np.float32]:
    """Lay out (N, C, H, W) or (N, H, W) images row by row as one (C, H', W') picture in [0, 1].

    The grid is about square unless `columns` is given, and a short last row is kept. `padding`
    pixels of the grey `fill` surround each image. `value_range` gives the values of black and
    white, by default (0, 255) for uint8, (0, 65535) for uint16 and otherwise (0, 1). Values
    beyond it are clipped, and NaN is black.
    """
    cells = _to_unit_range(images, value_range)
    if cells.ndim not in (3, 4) or cells.size == 0:
        raise ValueError(f"expected images of shape (N, C, H, W) or (N, H, W), got {cells.shape}")
    cells = cells[:, None] if cells.ndim == 3 else _channels_first(cells)
    return _laid_out(cells, columns, padding, fill)


def _laid_out(
    cells: NDArray[Any], columns: int | None, padding: int, fill: float = 0.5
) -> NDArray[np.float32]:
    """`make_grid` for (N, C, H, W) images in [0, 1], however narrow they are."""
    count, channels, height, width = cells.shape
    if columns is None:
        columns = math.ceil(math.sqrt(count))
    if columns < 1 or padding < 0:
        raise ValueError(f"expected columns >= 1 and padding >= 0, got {columns} and {padding}")
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    down, across = height + padding, width + padding
    grid = np.full((channels, rows * down + padding, columns * across + padding), fill, np.float32)
    for index, cell in enumerate(cells):
        top, left = padding + index // columns * down, padding + index % columns * across
        grid[:, top : top + height, left : left + width] = cell
    return grid


def save_image(
    image: Array,
    path: str | os.PathLike[str],
    *,
    value_range: tuple[float, float] | None = None,
    zoom: int = 1,
) -> None:
    """Write a (C, H, W) or (H, W) picture, whole or not at all, in the format of its suffix.

    Three channels are red, green and blue. Any other number is shown in grey, as their mean.
    `value_range` is as in `make_grid`. Each pixel becomes a square of `zoom` pixels a side.
    """
    from PIL import Image

    planes = _to_unit_range(image, value_range)
    if planes.ndim not in (2, 3) or planes.size == 0:
        raise ValueError(
            f"expected one image of shape (C, H, W) or (H, W), got {planes.shape}; "
            "make_grid joins several"
        )
    if not isinstance(zoom, int | np.integer) or zoom < 1:
        raise ValueError(f"zoom must be a whole number from 1, got {zoom!r}")
    image_format = Image.registered_extensions().get(Path(path).suffix.lower())
    if image_format not in Image.SAVE:
        raise InputError(f"cannot tell an image format from the name {path}. End it with .png.")
    if not Path(path).parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist. Make that first.")
    with whole_file(path) as temporary:
        _as_pillow(_channels_first(planes), zoom).save(temporary, image_format)


def _channels_first(images: NDArray[Any]) -> NDArray[Any]:
    """Read as channels first, an (H, W, 3) photo would be a grey smear three pixels wide."""
    is_last = images.ndim > 2 and images.shape[-3] > 4 and images.shape[-1] in (1, 3, 4)
    return np.moveaxis(images, -1, -3) if is_last else images


def _as_pillow(planes: NDArray[Any], zoom: int = 1) -> Any:
    """A (C, H, W) or (H, W) picture in [0, 1] as one of Pillow's, grey or RGB."""
    from PIL import Image

    if planes.ndim == 3:
        planes = planes.transpose(1, 2, 0) if len(planes) == 3 else planes.mean(axis=0)
    pixels = np.rint(planes * 255).astype(np.uint8)
    return Image.fromarray(pixels.repeat(zoom, axis=0).repeat(zoom, axis=1))


def _to_unit_range(images: Array, value_range: tuple[float, float] | None) -> NDArray[Any]:
    array = np.asarray(to_host(images))
    if value_range is None:
        value_range = 0, np.iinfo(array.dtype).max if array.dtype in (np.uint8, np.uint16) else 1
    black, white = map(float, value_range)
    if not -math.inf < black < white < math.inf:
        raise ValueError(f"value_range must be finite and rise, got {value_range}")
    clipped = np.nan_to_num(array.astype(np.float64), nan=black).clip(black, white)
    return (clipped - black) / (white - black)
