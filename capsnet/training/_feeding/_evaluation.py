"""A model's figures on a part: the means of its terms, and how good its predictions are."""

from collections.abc import Callable, Mapping
from typing import Any

from capsnet._devices import Array, array_module, to_host
from capsnet.data._batches import evaluation_batches
from capsnet.data._part import Part
from capsnet.model import Model
from capsnet.nd import NDArray
from capsnet.training._feeding import _contract, _scoring
from capsnet.training._feeding._measures import Means
from capsnet.training._feeding._runner import Runner, Stream
from capsnet.training._feeding._targets import SPREADS

_SCORED = ("scores", "mean", *SPREADS, "cov")


def evaluate(runner: Runner, part: Part, step: int) -> dict[str, Any]:
    return measure(runner, part, step)[0]


def measure(runner: Runner, part: Part, step: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """The figures, and the model's outputs that were scored, so that plots need no second pass."""
    means, outputs = pass_over(runner, part, step)
    with runner.on_device():
        return means.read() | judge(runner, outputs, part.y), outputs


def pass_over(
    runner: Runner,
    part: Part,
    step: int,
    first_batch: int = 0,
    should_stop: Callable[[], bool] = bool,
) -> tuple[Means, dict[str, Array]]:
    """The terms' means and the outputs, for rows that start at that batch of a larger part."""
    model, means, blocks = runner.model, Means(), []
    owner = _contract.owner_of(model, "loss_and_predictions", "loss", "predict")
    batches = evaluation_batches(part, runner.rows_at_once)
    for number, batch in enumerate(batches, first_batch):
        if should_stop():
            break
        with runner.scope(Stream.EVALUATION, number):
            terms, outputs = owner.loss_and_predictions(model, *runner.upload(batch), step)
            _contract.check_terms(model, terms, len(batch))
            _contract.check_outputs(model, outputs, len(batch))
            means.add(terms)
            blocks.append(_worth_keeping(model, outputs))
    with runner.scope(Stream.EVALUATION):
        names = blocks[0] if blocks else ()
        return means, {name: _joined([block[name] for block in blocks]) for name in names}


def judge(runner: Runner, outputs: Mapping[str, Array], y: Array | None) -> dict[str, Any]:
    """The figures that follow from the outputs for a whole part."""
    with runner.scope(Stream.EVALUATION):
        summary = {name: float(value) for name, value in runner.model.summarize(outputs).items()}
        return _scored(runner, outputs, y) | summary


def slow_figures(runner: Runner, part: Part, on_rows: Callable[[int], object]) -> dict[str, float]:
    """The means of the model's `slow_terms`. `on_rows` hears how many rows each batch had."""
    if not _overrides(runner.model, "slow_terms"):
        return {}
    means = Means()
    for number, batch in enumerate(evaluation_batches(part, runner.rows_at_once)):
        with runner.scope(Stream.EVALUATION, number):
            terms = runner.model.slow_terms(*runner.upload(batch))
            _contract.check_terms(runner.model, terms, len(batch), method="slow_terms")
            means.add(terms)
            # Waiting for a GPU costs little beside such a batch, and keeps the progress true.
            figures = means.read()
        on_rows(len(batch))
    return figures


def _worth_keeping(model: Model, outputs: Mapping[str, NDArray]) -> dict[str, Array]:
    """Other predictions may be as large as the data, and only a summary would read them."""
    summarizes = _overrides(model, "summarize")
    return {name: each.raw for name, each in outputs.items() if summarizes or name in _SCORED}


def _overrides(model: Model, method: str) -> bool:
    return getattr(type(model), method) is not getattr(Model, method)


def _joined(blocks: list[Array]) -> Array:
    return to_host(array_module(blocks[0]).concatenate(blocks))


def _scored(runner: Runner, outputs: Mapping[str, Array], y: Array | None) -> dict[str, Any]:
    model, targets = runner.model, runner.targets
    if y is None or (y.dtype == bool and not runner.is_multi_hot):
        return {}
    if targets:
        answers = targets.in_units(outputs)
        answers |= targets.interval(answers, _scoring.COVERAGE_LEVEL)
        return _scoring.regression(answers, y, model.spec.targets)
    if "scores" not in outputs or not model.spec.classes:
        return {}
    scores = outputs["scores"]
    figures = _scoring.classification(runner.decode(scores), y, model.spec.classes)
    if model.gives_probabilities and not runner.is_multi_hot:
        figures |= _scoring.probabilities(scores, y)
    return figures
