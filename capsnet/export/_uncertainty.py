"""Charts of predictions with their uncertainty, beside the truth.

`answers` hold "mean" and perhaps "lower", "upper" and "model_std", each `(rows, targets)` as `y`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from capsnet._devices import Array
from capsnet.export._canvas import caption, panels

_WIDE, _SQUARE = (7, 4.5), (4.5, 4.5)
_MOST_TARGETS = 9
_MOST_ROWS = 300  # past this, bars and bands merge into a blot
_MOST_POINTS = 3000


def save_fit_along(
    path: Path,
    name: str,
    grid: Array,
    answers: Mapping[str, Array],
    rows: tuple[Array, Array],
    targets: Sequence[str],
    level: float,
) -> None:
    """The fit on a `grid` of values of the one input called `name`, under the `rows` (x, y)."""
    x, y = (values[_spread(len(values), _MOST_POINTS)] for values in rows)
    with panels(path, len(targets[:_MOST_TARGETS]), _WIDE) as axes:
        for t, panel in enumerate(axes):
            _draw_fit(panel, grid, _column(answers, t), level)
            _draw_rows(panel, x, y[:, t])
            # Far from the data a band can grow until it flattens all else.
            low, high = y[:, t].min(), y[:, t].max()
            if low < high:
                bottom, top = panel.get_ylim()
                panel.set_ylim(max(bottom, 2 * low - high), min(top, 2 * high - low))
            panel.set(xlabel=caption(name), ylabel=caption(targets[t]))


def save_fit_by_rank(
    path: Path, answers: Mapping[str, Array], y: Array, targets: Sequence[str], level: float
) -> None:
    """The fit for any number of inputs, with the rows in the order of their predictions."""
    with panels(path, len(targets[:_MOST_TARGETS]), _WIDE) as axes:
        for t, panel in enumerate(axes):
            ranks = _spread(len(y), _MOST_ROWS)
            rows = np.argsort(answers["mean"][:, t], kind="stable")[ranks]
            _draw_fit(panel, ranks + 1, _column(answers, t, rows), level)
            _draw_rows(panel, ranks + 1, y[rows, t])
            panel.set_xlabel("rows, from the lowest prediction to the highest")
            panel.set_ylabel(caption(targets[t]))


def save_predicted(
    path: Path, answers: Mapping[str, Array], y: Array, targets: Sequence[str], level: float
) -> None:
    """Predicted against actual values."""
    rows = _spread(len(y), _MOST_ROWS)
    with panels(path, len(targets[:_MOST_TARGETS]), _SQUARE) as axes:
        for t, panel in enumerate(axes):
            actual, answer = y[rows, t], _column(answers, t, rows)
            if "lower" in answer:
                label = _interval_label(level)
                panel.vlines(actual, answer["lower"], answer["upper"], alpha=0.3, label=label)
            panel.plot(actual, answer["mean"], ".", label="mean")
            _draw_diagonal(panel, actual[0])
            panel.set(title=caption(targets[t]), xlabel="actual", ylabel="predicted")


def save_coverage(path: Path, levels: Array, covered: Sequence[float]) -> None:
    """How often intervals hold the truth, against how often they claim to."""
    with panels(path, size=_SQUARE) as [panel]:
        panel.plot(levels, covered, ".-", label="measured")
        _draw_calibration(panel, "interval's level", "share of values inside")


def save_reliability(path: Path, rows: Array, confidence: Array, accuracy: Array) -> None:
    """Accuracy against confidence, by band. A dot's area follows its number of `rows`."""
    with panels(path, size=_SQUARE) as [panel]:
        panel.plot(confidence, accuracy, linewidth=1)
        panel.scatter(confidence, accuracy, 8 + 200 * rows / rows.max(), label="rows, by area")
        _draw_calibration(panel, "confidence", "accuracy")


def _draw_fit(panel: Any, x: Array, answer: Mapping[str, Array], level: float) -> None:
    band = {"color": "tab:blue", "linewidth": 0}
    mean = answer["mean"]
    if "lower" in answer:
        label = _interval_label(level)
        panel.fill_between(x, answer["lower"], answer["upper"], alpha=0.2, label=label, **band)
    if "model_std" in answer:
        reach = NormalDist().inv_cdf((1 + level) / 2) * answer["model_std"]
        label = "the model's part of it"
        panel.fill_between(x, mean - reach, mean + reach, alpha=0.35, label=label, **band)
    panel.plot(x, mean, color="tab:blue", label="mean")


def _draw_rows(panel: Any, x: Array, y: Array) -> None:
    panel.plot(x, y, ".", color="tab:orange", markersize=4, label="actual")
    panel.legend()


def _draw_calibration(panel: Any, claim: str, outcome: str) -> None:
    _draw_diagonal(panel, 0)
    panel.set(title="calibration", xlabel=claim, ylabel=outcome)
    panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def _draw_diagonal(panel: Any, through: float) -> None:
    panel.axline((through, through), slope=1, color="grey", linestyle="--", label="ideal")
    panel.legend(loc="upper left")


def _column(answers: Mapping[str, Array], t: int, rows: Any = slice(None)) -> dict[str, Array]:
    drawn = ("mean", "lower", "upper", "model_std")
    return {name: answers[name][rows, t] for name in drawn if name in answers}


def _spread(count: int, most: int) -> Array:
    """Up to `most` of `count` row numbers, evenly apart."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _interval_label(level: float) -> str:
    return f"{100 * level:g}% interval"
