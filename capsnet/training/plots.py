"""The figures that a run offers: the model's own, and those that follow from its task."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from capsnet.data import Part, TablePreprocessing
from capsnet.data._tables.features import Quantity
from capsnet.export import uncertainty
from capsnet.export.figures import save_figure
from capsnet.training import scoring
from capsnet.training.runner import Runner
from capsnet.training.targets import Targets

Drawings = dict[str, Callable[[Path], None]]
"""For each kind of figure, the function that writes it to a file."""

_GRID_POINTS = 400
_LEVELS = np.array([*np.arange(1, 20) / 20, 0.99])


def drawings(runner: Runner, part: Part) -> Drawings:
    """The figures of these rows. Where names clash, the model's own wins."""
    own: Drawings = {
        kind: partial(save_figure, figure=figure) for kind, figure in runner.figures(part).items()
    }
    if part.y is None:
        return own
    if runner.targets:
        return _of_regression(runner, runner.targets, part) | own
    if runner.model.gives_probabilities:
        return {"calibration": partial(_draw_reliability, runner, part)} | own
    return own


def _of_regression(runner: Runner, targets: Targets, part: Part) -> Drawings:
    names, level = runner.model.spec.targets, runner.settings.level
    answers = runner.answers(part)
    rows: dict[str, Any] = {"answers": answers, "y": part.y, "targets": names, "level": level}
    found: Drawings = {
        "fit": partial(uncertainty.save_fit_by_rank, **rows),
        "predicted": partial(uncertainty.save_predicted, **rows),
    }
    table = runner.preprocessing
    if isinstance(table, TablePreprocessing) and table.single_input:
        found["fit"] = partial(_draw_fit_along, runner, part, table.single_input)
    if "lower" in answers:
        levels = _LEVELS[targets.highest_level >= _LEVELS]
        covered = [scoring.coverage(targets.interval(answers, each), part.y) for each in levels]
        found["calibration"] = partial(uncertainty.save_coverage, levels=levels, covered=covered)
    return found


def _draw_fit_along(runner: Runner, part: Part, column: Quantity, path: Path) -> None:
    """The grid reaches past the rows on both sides, to show what the model knows it lacks."""
    x = part.x[:, 0].astype(np.float64)
    margin = max(np.ptp(x), 1) / 2
    grid = np.linspace(x.min() - margin, x.max() + margin, _GRID_POINTS)
    answers = runner.answers(Part(grid[:, None].astype(np.float32)))
    names, level = runner.model.spec.targets, runner.settings.level
    rows = (column.decode(x), part.y)
    uncertainty.save_fit_along(path, column.name, column.decode(grid), answers, rows, names, level)


def _draw_reliability(runner: Runner, part: Part, path: Path) -> None:
    scores = runner.answers(part)["scores"]
    uncertainty.save_reliability(path, *scoring.reliability(scores, part.y))
