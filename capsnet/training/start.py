"""A new run, from its settings to its result. All is checked before anything is written."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet import autograd
from capsnet.errors import InputError
from capsnet.model import Model, Spec
from capsnet.nd._streams import keyed
from capsnet.training import contract, folder, hardware
from capsnet.training.callbacks import Callbacks
from capsnet.training.loop import Loop, epoch_batches, monitored, numbers
from capsnet.training.progress import Progress
from capsnet.training.run import CURVES, Run
from capsnet.training.runner import Runner, Stream
from capsnet.training.settings import resolve, suggest
from capsnet.training.splits import Splits, open_splits


def train(
    model_class: type[Model],
    given: Mapping[str, Any],
    out: Path | None,
    callbacks: Iterable[object],
    verbose: bool,
) -> Run:
    """Trains a new run. In `given`, "data" and "test_data" may be arrays."""
    hooks = Callbacks(callbacks)
    if out:
        folder.check_free(out)  # before the data, which can take long to read
    runner, splits = _prepare(model_class, given)
    figures = _rehearse(runner, splits)
    if out:
        folder.check_free(out, (f"{kind}.png" for kind in (*figures, CURVES)))
    progress = Progress(runner, verbose)

    run = Run(runner, folder.claim(out, runner.settings.model))
    run._held_out = ("validation", splits.valid) if splits.test is None else ("test", splits.test)
    progress.plan(splits, run.path)
    with runner.explaining_memory(training=True):
        Loop(run, splits, hooks, progress).train()
    run.result = run.evaluate()
    run.pictures = run.plot()
    hooks.fire("on_end", run)
    return run


def _prepare(model_class: type[Model], given: Mapping[str, Any]) -> tuple[Runner, Splits]:
    arrays = {
        key: given[key]
        for key in ("data", "test_data")
        if not isinstance(given.get(key), str | None)
    }
    settings, options = resolve(model_class, {k: v for k, v in given.items() if k not in arrays})
    ctx = hardware.choose_device(settings.device)
    splits = open_splits(settings, arrays)
    settings = replace(settings, data=splits.names["data"], test_data=splits.names["test_data"])
    spec = Spec(splits.preprocessing.shape, splits.classes, len(splits.train))
    with keyed(settings.seed, Stream.CONSTRUCTION):
        model = model_class(spec, options)
    hardware.check_memory(model, min(settings.batch_size, spec.train_size), ctx, training=True)
    return Runner(model, settings, splits.preprocessing, ctx), splits


def _rehearse(runner: Runner, splits: Splits) -> list[str]:
    """Draws the weights and calls all that the run will call. Returns the names of the figures."""
    model = runner.model
    batch = next(epoch_batches(runner, splits.train, epoch=0))
    # The first call settles the shapes that were left open, and so draws those weights.
    with runner.scope(Stream.WEIGHTS), autograd.train_mode():
        model.initialize(ctx=runner.ctx)
        contract.check_terms(model, model.loss(*runner.upload(batch), 0), len(batch))
    measured = numbers(runner.evaluate(splits.valid.take(slice(2)), 0))
    if monitored(model) not in measured:
        raise InputError(
            f"{type(model).__name__}.monitor is {model.monitor!r}, which is not among the "
            f"model's validation figures. {suggest(model.monitor, measured)}"
        )
    for path, parameter in model.params_by_path().items():
        if not all(parameter.shape or (0,)):
            raise InputError(
                f"{type(model).__name__} never uses {path}, so its shape is unknown. Remove that "
                "layer, or give its input size."
            )
    return list(runner.figures(splits.valid))
