"""A run from its checkpoint, with the changes to its settings that a trained run allows."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path

from capsnet.data._kinds import AnyPreprocessing
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.errors import InputError
from capsnet.model import Model
from capsnet.training._config._data_settings import SPLITTING, DataSettings
from capsnet.training._config._settings import Settings, flatten, require_known, resolve
from capsnet.training._feeding import _devices, _memory
from capsnet.training._feeding._runner import Runner
from capsnet.training._run import Run
from capsnet.training._storage import _folder
from capsnet.training._storage._checkpoint import Checkpoint

# Of the loop's settings, only these and the data's still act on a trained run.
_OF_INFERENCE = ("model", "batch_size", "micro_batch_size", "device", "read_test", "top_k", "level")
_OF_TRAINING = (
    *(Settings.__dataclass_fields__.keys() - {*DataSettings.__dataclass_fields__, *_OF_INFERENCE}),
    *("per_class", "fraction", "init_from", "init_only"),
)


def reopen(
    path: Path,
    stored: Checkpoint,
    model_class: type[Model],
    changes: Mapping[str, object],
    verbose: bool,
) -> Run:
    """The run in a checkpoint that was found at `path`, with `changes` to its settings."""
    require_known(model_class, stored.settings, path)
    settings, options = resolve(model_class, {**stored.settings, **changes})
    _check_changes(model_class, stored, flatten(settings, options))
    ctx = _devices.choose_device(settings.device)
    model = model_class(stored.spec, options)
    # A batch size that training allowed, on fewer rows than that, must not be refused now.
    rows = settings.rows_at_once if "batch_size" in changes else 1
    _memory.check_memory(model, rows, ctx, training=False)
    preprocessing = _reading_as_told(stored.preprocessing, settings, changes)
    run = Run(Runner(model, settings, preprocessing, ctx, told=tuple(changes)), path, verbose)
    with _memory.explaining_memory(ctx, "The model's weights do not fit."):
        run._restore(stored)
    run.history = _folder.read_history(path) or stored.place.history
    return run


def _check_changes(model_class: type[Model], stored: Checkpoint, now: Mapping[str, object]) -> None:
    trained = flatten(*resolve(model_class, stored.settings))
    for field in (*fields(Settings), *fields(model_class.Options)):
        name = field.name
        if now[name] == trained[name]:
            continue
        if name in _OF_TRAINING:
            raise InputError(
                f"{name} acts only in training, and this run is trained. Leave it out."
            )
        if field.metadata.get("fixed"):
            was, leaks = stored.settings.get(name, trained[name]), name in SPLITTING
            harm = "pass training rows off as held-out ones" if leaks else "take a new run"
            raise InputError(
                f"this run was trained with {name}={was}, and another value "
                f"would {harm}. Leave {name} out."
            )


def _reading_as_told(
    stored: AnyPreprocessing, settings: Settings, changes: Mapping[str, object]
) -> AnyPreprocessing:
    """With those of the `changes` that say how later data was saved, named and labelled."""
    if "labels" in changes:
        stored = replace(stored, labels=settings.labels)
    if not isinstance(stored, TablePreprocessing):
        return stored
    told = {name: value for name, value in asdict(settings.layout).items() if name in changes}
    id_column = settings.id_column if "id_column" in changes else stored.id_column
    return replace(stored, layout=replace(stored.layout, **told), id_column=id_column)
