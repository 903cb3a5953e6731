"""A model's own pictures as PNG files, and its animations as GIF files."""

import io
from pathlib import Path
from typing import Any

from capsnet._devices import Array
from capsnet.formats._atomic import whole_file
from capsnet.pictures import _as_pillow, _laid_out, _to_unit_range

# Cells are enlarged towards the first size while their grid stays within the second.
_CELL_PIXELS, _GRID_PIXELS = 84, 1500
_MOST_PIXELS = 2400  # a side: a report holds every picture
_MILLISECONDS_PER_FRAME = 500


def file_name(name: str) -> str:
    """Where the figure that a model calls `name` goes."""
    return name if name.endswith(".gif") else f"{name}.png"


def save_figure(path: Path, figure: Array) -> None:
    """Writes an image `(C, H, W)`, a row or a grid of them, with small images enlarged.

    For a path that ends in ".gif", `figure` has an axis for time before those.
    """
    with whole_file(path) as temporary:
        temporary.write_bytes(encoded(path.name, figure, _CELL_PIXELS))


def encoded(name: str, figure: Array, cell_pixels: int = 1) -> bytes:
    """The bytes of the file `name`. Enlarging is most of the work, and a viewer may do it."""
    file = io.BytesIO()
    if name.endswith(".gif"):
        first, *others = (_picture(frame, cell_pixels) for frame in figure)
        # The last frame stays longer, to show where the loop starts again.
        times = [_MILLISECONDS_PER_FRAME] * len(others) + [3 * _MILLISECONDS_PER_FRAME]
        timing = {"duration": times if others else times[0], "loop": 0}
        first.save(file, "GIF", save_all=True, append_images=others, **timing)
    else:
        _picture(figure, cell_pixels).save(file, "PNG")
    return file.getvalue()


def _picture(figure: Array, cell_pixels: int) -> Any:
    columns = figure.shape[-4] if figure.ndim > 3 else 1
    cells = figure.reshape(-1, *figure.shape[-3:])
    grid = _laid_out(_to_unit_range(cells, (0, 1)), columns, padding=1)
    zoom = min(cell_pixels // max(figure.shape[-2:]), _GRID_PIXELS // max(grid.shape[1:]))
    picture = _as_pillow(grid, max(1, zoom))
    picture.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    return picture
