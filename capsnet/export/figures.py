"""A model's own pictures as PNG files."""

from pathlib import Path

from capsnet.context import Array
from capsnet.pictures import make_grid, save_image

_CELL_PIXELS = 84


def save_figure(path: Path, figure: Array) -> None:
    """Writes an image `(C, H, W)`, a row or a grid of them, with small images enlarged."""
    columns = figure.shape[-4] if figure.ndim > 3 else 1
    cells = figure.reshape(-1, *figure.shape[-3:])
    grid = make_grid(cells, columns=columns, padding=1, value_range=(0, 1))
    save_image(grid, path, zoom=max(1, _CELL_PIXELS // max(figure.shape[-2:])))
