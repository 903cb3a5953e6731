"""A classifier's most confident mistakes: a gallery of images or videos, or rows of a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from capsnet._devices import Array
from capsnet.export._canvas import DPI, LABEL_SIZE, canvas, label, pixels_wide
from capsnet.pictures import _as_pillow, _laid_out

NO_MISTAKES = "No mistakes on these rows."
_SHOWN = 18
_FRAMES = 4
_COLUMNS_DRAWN = 6
# In pixels.
_IMAGE_BOX, _VIDEO_BOX = (168, 112), (352, 112)
_PAGE_WIDTH, _GAP, _LINE, _CELL = 1120, 16, 17, 150


@dataclass(frozen=True)
class Mistake:
    """One row, which has either a `picture` or the `cells` of a table, by column."""

    name: str
    true: str
    predicted: str
    score: float
    picture: Any = None
    cells: Mapping[str, str] | None = None

    @property
    def origin(self) -> str:
        return f"row {self.name}" if self.name.isdecimal() else self.name


def most_confident(scores: Array, predicted: Array, labels: Array) -> tuple[Array, Array]:
    """The numbers of the first few wrong rows, and their highest scores for a wrong class."""
    if labels.ndim == 2:
        wrong = np.flatnonzero((predicted != labels).any(axis=1))
        scores = np.where(labels, scores.min(axis=1, keepdims=True), scores)
    else:
        wrong = np.flatnonzero(predicted != labels)
    highest = scores.max(axis=1)
    rows = wrong[np.argsort(-highest[wrong], kind="stable")[:_SHOWN]]
    return rows, highest[rows]


def thumbnail(pixels: Array) -> Any:
    """An image `(C, H, W)`, or some frames of a video `(T, C, H, W)`, in Pillow's form."""
    from PIL import Image

    box = _IMAGE_BOX
    if pixels.ndim == 4:
        frames = np.linspace(0, len(pixels) - 1, min(len(pixels), _FRAMES)).round().astype(int)
        pixels, box = _laid_out(pixels[frames], _FRAMES, padding=1), _VIDEO_BOX
    picture = _as_pillow(pixels)
    scale = min(box[0] / picture.width, box[1] / picture.height)
    size = [max(1, round(side * scale)) for side in picture.size]
    return picture.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS)


def as_table(mistakes: Sequence[Mistake], most_columns: int) -> list[list[str]]:
    """A header, and a row for each mistake with the first of its cells."""
    columns = list(mistakes[0].cells or ())[:most_columns]
    rows = [["row", "true", "predicted", "score", *columns]]
    for each in mistakes:
        cells = list((each.cells or {}).values())[:most_columns]
        rows.append([each.name, each.true, each.predicted, f"{each.score:.3f}", *cells])
    return rows


def save_mistakes(path: Path, mistakes: Sequence[Mistake]) -> None:
    if not mistakes:
        with canvas(path, (4, 1)) as figure:
            figure.text(0.5, 0.5, NO_MISTAKES, ha="center", va="center")
    elif mistakes[0].picture is None:
        _save_table(path, as_table(mistakes, _COLUMNS_DRAWN))
    else:
        _save_gallery(path, mistakes)


def _save_gallery(path: Path, mistakes: Sequence[Mistake]) -> None:
    """Placed by the pixel: an axes for each picture would take several times as long."""
    width, height = mistakes[0].picture.size
    across, down = max(width, _IMAGE_BOX[0]) + _GAP, height + 3 * _LINE + 4 + _GAP
    columns = min(len(mistakes), _PAGE_WIDTH // across)
    size = columns * across + _GAP, math.ceil(len(mistakes) / columns) * down + _GAP
    with canvas(path, (size[0] / DPI, size[1] / DPI)) as figure:
        for place, each in enumerate(mistakes):
            left = _GAP + place % columns * across
            bottom = size[1] - _GAP - place // columns * down - height
            figure.figimage(np.asarray(each.picture.convert("RGB")), left, bottom)
            lines = [
                ("true: ", each.true, "black"),
                ("predicted: ", each.predicted, "firebrick"),
                (f"{each.score:.3f} · ", each.origin, "dimgrey"),
            ]
            for number, (lead, name, colour) in enumerate(lines, 1):
                text = lead + label(name, across - _GAP / 2 - pixels_wide(lead))
                _write(figure, left, bottom - number * _LINE, text, color=colour)


def _save_table(path: Path, rows: Sequence[Sequence[str]]) -> None:
    columns = [[label(cell, _CELL) for cell in column] for column in zip(*rows, strict=True)]
    lefts = _GAP + np.cumsum([0, *(max(map(pixels_wide, each)) + _GAP for each in columns)])
    down = _LINE + 4
    height = len(rows) * down + 2 * _GAP
    with canvas(path, (lefts[-1] / DPI, height / DPI)) as figure:
        for place, (header, *cells) in enumerate(columns):
            top, colour = height - 2 * _GAP, "firebrick" if place == 2 else "black"
            _write(figure, lefts[place], top, header, color="dimgrey")
            for number, cell in enumerate(cells, 1):
                _write(figure, lefts[place], top - number * down, cell, color=colour)


def _write(figure: Any, x: float, y: float, text: str, color: str) -> None:
    figure.text(x, y, text, transform=None, size=LABEL_SIZE, color=color)
