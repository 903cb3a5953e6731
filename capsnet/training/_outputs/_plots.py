"""The figures that a run offers: the model's own, and those that follow from its task."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from capsnet._devices import Array
from capsnet.data._part import Part
from capsnet.data._tables.features import Quantity
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.export import _uncertainty
from capsnet.export._confusion import save_confusion
from capsnet.export._curves import save_curves
from capsnet.export._figures import save_figure
from capsnet.export._mistakes import Mistake, save_mistakes
from capsnet.training._feeding import _scoring
from capsnet.training._feeding._runner import Runner
from capsnet.training._feeding._targets import Targets
from capsnet.training._outputs._mistakes import find_mistakes

_GRID_POINTS = 400
_LEVELS = np.array([*np.arange(1, 20) / 20, 0.99])

_CURVES = "Each figure by epoch. A training value is the mean over its epoch, as the weights moved."
_CONFUSION = "Where the rows of each class went. What lies off the diagonal is wrong."
_MISTAKES = "The wrong answers with the highest scores. Wrong labels in the data show up here."
_RELIABILITY = "Accuracy by band of confidence. Below the diagonal, the model is too sure."
_COVERAGE = "How often intervals hold the truth. Below the diagonal, they are too narrow."
_FIT = "The predictions, with the actual values as dots."
_PREDICTED = "Each prediction against the actual value. A perfect model lies on the diagonal."


class Drawing(NamedTuple):
    """A figure that is yet to be drawn."""

    save: Callable[[Path], None]
    caption: str
    is_chart: bool = True
    mistakes: Callable[[], list[Mistake]] | None = None


Drawings = dict[str, Drawing]


def of_history(history: Sequence[Mapping[str, float]]) -> Drawings:
    return {"curves": Drawing(partial(save_curves, history=history), _CURVES)} if history else {}


def of_model(runner: Runner, part: Part) -> Drawings:
    """The model's own pictures, for which it sees a few of the rows."""
    captions = runner.model.captions
    return {
        name: Drawing(partial(save_figure, figure=figure), captions.get(name, ""), is_chart=False)
        for name, figure in runner.figures(part).items()
    }


def of_task(runner: Runner, part: Part, outputs: dict[str, Array] | None = None) -> Drawings:
    """Predictions beside the truth. Without the model's `outputs`, this makes a pass for them."""
    if part.y is None or not (runner.targets or runner.model.spec.classes):
        return {}
    answers = runner.answers(part) if outputs is None else runner.answers_from(outputs)
    if runner.targets:
        return _of_regression(runner, runner.targets, part, answers)
    return _of_classification(runner, part, answers["scores"]) if "scores" in answers else {}


def _of_classification(runner: Runner, part: Part, scores: Array) -> Drawings:
    mistakes = cache(partial(find_mistakes, runner, part, scores))
    gallery = Drawing(lambda path: save_mistakes(path, mistakes()), _MISTAKES, False, mistakes)
    # The other figures pair each row's one true class with its one predicted class.
    if part.is_multi_hot:
        return {"mistakes": gallery} if runner.is_multi_hot else {}
    rows = {
        "true": part.y,
        "predicted": scores.argmax(axis=1),
        "classes": runner.model.spec.classes,
    }
    found = {"confusion": Drawing(partial(save_confusion, **rows), _CONFUSION), "mistakes": gallery}
    if runner.model.gives_probabilities:
        found["calibration"] = Drawing(partial(_draw_reliability, scores, part.y), _RELIABILITY)
    return found


def _of_regression(
    runner: Runner, targets: Targets, part: Part, answers: Mapping[str, Array]
) -> Drawings:
    names, level = runner.model.spec.targets, runner.settings.level
    rows: dict[str, Any] = {"answers": answers, "y": part.y, "targets": names, "level": level}
    found = {
        "fit": Drawing(partial(_uncertainty.save_fit_by_rank, **rows), _FIT),
        "predicted": Drawing(partial(_uncertainty.save_predicted, **rows), _PREDICTED),
    }
    table = runner.preprocessing
    if isinstance(table, TablePreprocessing) and table.single_input:
        found["fit"] = Drawing(partial(_draw_fit_along, runner, part, table.single_input), _FIT)
    if "lower" in answers:
        found["calibration"] = Drawing(partial(_draw_coverage, targets, answers, part.y), _COVERAGE)
    return found


def _draw_fit_along(runner: Runner, part: Part, column: Quantity, path: Path) -> None:
    """The grid reaches past the rows on both sides, to show what the model knows it lacks."""
    x = part.x[:][:, 0].astype(np.float64)
    margin = max(np.ptp(x), 1) / 2
    grid = np.linspace(x.min() - margin, x.max() + margin, _GRID_POINTS)
    answers = runner.answers(Part(grid[:, None].astype(np.float32)))
    names, level = runner.model.spec.targets, runner.settings.level
    rows = (column.decode(x), part.y)
    _uncertainty.save_fit_along(path, column.name, column.decode(grid), answers, rows, names, level)


def _draw_coverage(targets: Targets, answers: Mapping[str, Array], y: Array, path: Path) -> None:
    levels = _LEVELS[targets.highest_level >= _LEVELS]
    covered = [_scoring.coverage(targets.interval(answers, each), y) for each in levels]
    _uncertainty.save_coverage(path, levels, covered)


def _draw_reliability(scores: Array, y: Array, path: Path) -> None:
    _uncertainty.save_reliability(path, *_scoring.reliability(scores, y))
