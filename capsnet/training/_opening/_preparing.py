"""From settings to a model with its first weights and its data, tried out but not trained."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capsnet import autograd, parallel
from capsnet._text import suggest
from capsnet.data._part import Part
from capsnet.errors import InputError
from capsnet.model import Model
from capsnet.nd._streams import keyed
from capsnet.training._config._settings import Settings, flatten, resolve
from capsnet.training._feeding import _contract, _devices, _memory
from capsnet.training._feeding._evaluation import evaluate
from capsnet.training._feeding._runner import Runner, Stream
from capsnet.training._fitting import _events
from capsnet.training._fitting._loop import epoch_batches, monitored, numbers
from capsnet.training._opening import _earlier, _fine_tuning
from capsnet.training._rows._fingerprints import fingerprints, require_same
from capsnet.training._rows._splits import Splits, open_splits
from capsnet.training._run import check_calibration
from capsnet.training._storage._checkpoint import Checkpoint

PLACES = ("model", "data", "test_data", "labels", "device")
"""Settings that say where things are. Checksums say whether the data is the same."""

_PROBES = (2, 3)  # rows, since batch statistics need more than one
# A smaller batch is simply tried.
_FEWEST_TO_ESTIMATE = 16


@dataclass(frozen=True)
class Prepared:
    runner: Runner
    splits: Splits
    fingerprints: dict[str, Any]
    last: Checkpoint | None
    """The state to go on from."""
    best: Path | None = None
    """The file with the best epoch before that state."""

    def with_notes(self, *notes: str) -> "Prepared":
        return replace(self, splits=replace(self.splits, notes=self.splits.notes + notes))


def prepare(
    model_class: type[Model], given: Mapping[str, Any], last: Checkpoint | None, verbose: bool
) -> Prepared:
    """With `last`, the data must be that run's, and the run that it started from is not needed."""
    if last is None:
        given = {**_earlier.inherited(model_class, given), **given}
    arrays = {
        key: given[key]
        for key in ("data", "test_data")
        if not isinstance(given.get(key), str | None)
    }
    given = {key: value for key, value in given.items() if key not in arrays}
    settings, options = resolve(model_class, given)
    _events.check(settings)
    ctx = _devices.choose_device(settings.device, parallel.world().local_rank)
    known = None
    if settings.init_from:
        known = last.preprocessing if last else _earlier.table(settings)
    splits = open_splits(
        settings, arrays, needs_labels=model_class.needs_labels, verbose=verbose, known=known
    )
    marks = fingerprints(splits)
    if last:
        require_same(last.fingerprints, marks, splits.train.name)
    spec = splits.spec_for(model_class)
    chosen = {key: value for key, value in flatten(settings, options).items() if key in given}
    settings, options = resolve(model_class, {**model_class.defaults_for(spec, chosen), **given})
    settings = replace(settings, **splits.names)
    _check_settings(settings, splits)
    # Another machine may round the pixels' statistics otherwise.
    spec = last.spec if last else spec
    spec = replace(spec, steps=settings.epochs * settings.steps_per_epoch(spec.train_size))
    with keyed(settings.seed, Stream.CONSTRUCTION):
        model = model_class(spec, options)
    runner = Runner(model, settings, splits.preprocessing, ctx)
    _rehearse(runner, splits.train)
    prepared = Prepared(runner, splits, marks, last)
    return prepared if last else prepared.with_notes(*_fine_tuning.start_from(runner))


def require_alike(prepared: Prepared) -> None:
    """Refuses ranks that were given other rows or settings. Paths and devices may differ."""
    world, runner = parallel.world(), prepared.runner
    mine = flatten(runner.settings, runner.model.options) | prepared.fingerprints
    first, *others = world._gather(mine)
    for rank, theirs in enumerate(others, 1):
        if names := [key for key in first if key not in PLACES and first[key] != theirs.get(key)]:
            raise world._shared(
                InputError(
                    f"ranks 0 and {rank} differ in their {', '.join(names)}. Give every rank the "
                    "same settings and all of the data; each takes its own share."
                )
            )


def _check_settings(settings: Settings, splits: Splits) -> None:
    if splits.calibration is not None:
        check_calibration(splits.calibration, settings.level)
    if splits.valid is None and (settings.patience or settings.monitor):
        raise InputError(
            "patience and monitor go by validation rows, and this run has none. Leave them out, or "
            "set valid_fraction above 0."
        )
    ranks, rows = parallel.world().size, min(settings.batch_size, len(splits.train))
    if rows < ranks:
        raise InputError(
            f"a batch of {rows} cannot be shared among {ranks} ranks. --batch-size counts the rows "
            "of all ranks together: raise it, or start fewer."
        )


def _rehearse(runner: Runner, rows: Part) -> None:
    """Draws the weights, and calls all that training and validation will call."""
    model, settings = runner.model, runner.settings
    share = -(-min(settings.batch_size, len(rows)) // parallel.world().size)
    at_once = min(share, settings.rows_at_once)
    if parallel.world().size > 1:
        runner.rows_at_once = at_once
    _memory.check_memory(model, at_once, runner.ctx, training=True)
    batch = next(epoch_batches(runner, rows, epoch=0)).take(slice(at_once))
    # The first call settles the shapes that were left open, and so draws those weights.
    with runner.scope(Stream.WEIGHTS), autograd.train_mode():
        model.initialize(ctx=runner.ctx)
        if not model.bytes_per_example() and len(batch) >= _FEWEST_TO_ESTIMATE:
            each = _measured_bytes_per_example(runner, batch)
            _memory.check_memory(model, at_once, runner.ctx, training=True, each=each)
        _contract.check_terms(model, model.loss(*runner.upload(batch), 0), len(batch))
    measured = numbers(evaluate(runner, rows.take(slice(2)), 0))
    if monitored(runner) not in measured:
        owner = "the setting monitor" if settings.monitor else f"{type(model).__name__}.monitor"
        name = settings.monitor or model.monitor
        raise InputError(
            f"{owner} is {name!r}, which is not among the model's validation figures. "
            + suggest(name, measured)
        )
    for path, parameter in model.params_by_path().items():
        if not all(parameter.shape or (0,)):
            raise InputError(
                f"{type(model).__name__} never uses {path}, so its shape is unknown. Remove that "
                "layer, or give its input size."
            )


def _measured_bytes_per_example(runner: Runner, batch: Part) -> int:
    """What one more row adds to a recorded pass, and as much again for the gradients."""

    def recorded(count: int) -> int:
        with autograd.record():
            terms = runner.model.loss(*runner.upload(batch.take(slice(count))), 0)
        _contract.check_terms(runner.model, terms, count)
        return _memory.recorded_bytes(terms["loss"])

    fewer, more = map(recorded, _PROBES)
    return 2 * max(0, more - fewer)
