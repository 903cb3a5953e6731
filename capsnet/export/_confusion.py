"""The confusion matrix, in a form that stays legible however many classes there are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from capsnet._devices import Array
from capsnet.export._canvas import DPI, LABEL_SIZE, canvas, label, pixels_wide

_MOST_COUNTED = 20  # classes whose cells have room for a number
_MOST_NAMED = 40  # classes whose rows have room for a name
_PAIRS_LISTED = 25
_NAME_PIXELS = 170
_COLOURS = "Blues"


class Cells(NamedTuple):
    """The cells that are not empty, since all would be too many for thousands of classes."""

    true: Array
    predicted: Array
    count: Array
    share: Array
    """Of the true class's rows."""

    @classmethod
    def of(cls, true: Array, predicted: Array) -> "Cells":
        (rows, columns), count = np.unique([true, predicted], axis=1, return_counts=True)
        return cls(rows, columns, count, count / np.bincount(true)[rows])


def save_confusion(path: Path, true: Array, predicted: Array, classes: Sequence[str]) -> None:
    """A row per true class and a column per predicted one, from each example's class indices.

    With too many classes to name, the commonest confusions are listed beside the matrix.
    """
    cells = Cells.of(true, predicted)
    if len(classes) <= _MOST_NAMED:
        _save_named(path, cells, [label(name, _NAME_PIXELS) for name in classes])
    else:
        _save_numbered(path, cells, classes)


def _save_named(path: Path, cells: Cells, names: Sequence[str]) -> None:
    """Sizes are in inches."""
    cell = max(2.4 / len(names), 0.42 if len(names) <= _MOST_COUNTED else 0.2)
    side, widest = cell * len(names), max(map(pixels_wide, names)) / DPI
    slant = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if widest > 0.9 * cell else {}
    )
    size = side + widest + 1.7, side + 0.7 * widest * bool(slant) + 0.8
    with canvas(path, size, "compressed") as figure:
        panel = figure.add_subplot()
        _draw_matrix(panel, cells, len(names))
        panel.set_xticks(range(len(names)), names, **slant)
        panel.set_yticks(range(len(names)), names)
        if len(names) <= _MOST_COUNTED:
            _draw_counts(panel, cells, room=0.85 * cell * DPI)


def _save_numbered(path: Path, cells: Cells, classes: Sequence[str]) -> None:
    wrong = np.flatnonzero(cells.true != cells.predicted)
    shown = wrong[np.argsort(-cells.count[wrong], kind="stable")[:_PAIRS_LISTED]]
    ends = zip(cells.true[shown], cells.predicted[shown], strict=True)
    pairs = [" → ".join(label(classes[end], _NAME_PIXELS) for end in pair) for pair in ends]
    widest = max(map(pixels_wide, pairs), default=0) / DPI
    with canvas(path, (9.6 + widest, 6.6), "constrained") as figure:
        matrix, bars = figure.subplots(1, 2, width_ratios=(4, 1))
        _draw_squares(matrix, cells, len(classes))
        _draw_bars(bars, pairs, cells.count[shown])


def _draw_matrix(panel: Any, cells: Cells, classes: int) -> None:
    shares = np.zeros((classes, classes))
    shares[cells.true, cells.predicted] = cells.share
    _add_scale(panel, panel.imshow(shares, **_shading()))
    panel.tick_params(length=0, labelsize=LABEL_SIZE)
    panel.set(xlabel="predicted", ylabel="true")


def _draw_counts(panel: Any, cells: Cells, room: float) -> None:
    size = LABEL_SIZE * min(1, room / pixels_wide(str(cells.count.max())))
    for row, column, count, share in zip(*cells, strict=True):
        ink = {"color": "white" if share > 0.4 else "black", "size": size}
        panel.text(column, row, count, ha="center", va="center", in_layout=False, **ink)


def _draw_squares(panel: Any, cells: Cells, classes: int) -> None:
    """Squares that never shrink below two pixels, where an image would average them away."""
    points = max(410 / classes, 1.5)
    marks = {"s": points**2, "marker": "s", "linewidths": 0}
    order = np.argsort(cells.share)
    squares = panel.scatter(
        cells.predicted[order], cells.true[order], c=cells.share[order], **marks, **_shading()
    )
    _add_scale(panel, squares)
    panel.set(xlim=(-0.5, classes - 0.5), ylim=(classes - 0.5, -0.5), aspect="equal")
    panel.set(xlabel="predicted class, by number", ylabel="true class, by number")


def _draw_bars(panel: Any, pairs: Sequence[str], counts: Array) -> None:
    panel.bar_label(panel.barh(range(len(pairs)), counts), padding=3, size=LABEL_SIZE)
    panel.set_yticks(range(len(pairs)), pairs, size=LABEL_SIZE)
    panel.tick_params(length=0)
    panel.spines["bottom"].set_visible(False)
    panel.set(xticks=[], ylim=(_PAIRS_LISTED - 0.5, -0.5))
    panel.set_title("commonest, true → predicted" if pairs else "no confusions", loc="right")


def _shading() -> dict[str, Any]:
    from matplotlib.colors import PowerNorm

    # On a linear scale, the few percent that are mistaken would all but vanish.
    return {"cmap": _COLOURS, "norm": PowerNorm(0.5, 0, 1)}


def _add_scale(panel: Any, shaded: Any) -> None:
    scale = {"ticks": [0, 0.05, 0.25, 0.5, 1], "format": "{x:.0%}", "shrink": 0.7, "aspect": 25}
    panel.figure.colorbar(shaded, label="share of the true class", **scale).outline.set_visible(
        False
    )
    panel.spines[:].set_visible(False)
