"""Starting a run from the weights that the setting `init_from` names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from capsnet import autograd, nd
from capsnet._devices import Array, cpu
from capsnet._text import printable
from capsnet.data._labels import listing
from capsnet.data._tables.features import Categories
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.errors import InputError
from capsnet.gluon import _files, _names
from capsnet.model import Model
from capsnet.nd._streams import keyed
from capsnet.training._config._data_settings import SPLITTING
from capsnet.training._feeding._runner import Runner, Stream
from capsnet.training._opening import _earlier
from capsnet.training._rows._later_data import ARRAYS
from capsnet.training._storage._checkpoint import Checkpoint

_PART = "To take only the layers that fit, name them with --set init_only=A,B."


def start_from(runner: Runner) -> tuple[str, ...]:
    """Replaces the freshly drawn weights, and returns notes on what was kept."""
    model, origin, only = runner.model, runner.settings.init_from, runner.settings.init_only
    if not origin:
        if only:
            raise InputError("init_only picks layers from init_from. Set that too, or neither.")
        return ()
    stored, parameters = _earlier.read(origin), model.params_by_path()
    if stored is None:
        arrays = _files.read_for(model, _earlier.find(origin), only)
    else:
        arrays = _names.chosen(stored.parameters, only, {}, origin)
        if not only:
            _check_columns(runner, stored)
            _check_model(runner, stored)
    # Layers that are asked for by name are taken, or the run stops.
    head, reason = ([], "") if only else _new_head(model, arrays, stored)
    arrays = {path: array for path, array in arrays.items() if path not in head}
    needed = [path for path in _names.under(parameters, only) if path not in head]
    what = f"{origin} does not fit this {runner.settings.model}"
    _files.check_parameters(parameters, arrays, needed, False, what, _remedy(runner, stored))
    _check_finite(arrays, origin)
    _files.assign(parameters, arrays)
    return tuple(map(printable, _notes(runner, stored, arrays, head, reason)))


def _notes(
    runner: Runner, stored: Checkpoint | None, taken: Iterable[str], head: list[str], reason: str
) -> Iterator[str]:
    parameters = runner.model.params_by_path()
    given = sum(parameter.data().size for parameter in {parameters[path] for path in taken})
    total = sum(parameter.data().size for parameter in set(parameters.values()))
    yield (
        f"starts from {runner.settings.init_from}, which gives {given:,} of the model's {total:,} "
        f"values{'' if stored is None else ', and the sizes that were not set'}"
    )
    if head:
        yield f"{reason}, so these start afresh: {', '.join(head)}"
    if head and stored and all(_has_shape(stored, path, parameters[path].shape) for path in head):
        layers = ",".join(dict.fromkeys(path.partition(".")[0] for path in parameters))
        yield f"if only their names differ, keep those layers with --set init_only={layers}"
    if stored is not None and (changed := _other_split(runner, stored)):
        yield (
            f"that run split this data with another {changed}, so it may have trained on rows "
            "that are now held out, and their figures may be too good"
        )


def _has_shape(stored: Checkpoint, path: str, shape: tuple[int, ...]) -> bool:
    return path in stored.parameters and stored.parameters[path].shape == shape


def _other_split(runner: Runner, stored: Checkpoint) -> str:
    """The settings that make this run cut the same data otherwise."""
    now, then = vars(runner.settings), stored.settings
    if now["data"] == ARRAYS or now["data"] != then.get("data"):
        return ""
    return " and ".join(name for name in SPLITTING if then.get(name, now[name]) != now[name])


def _new_head(
    model: Model, arrays: Mapping[str, Array], stored: Checkpoint | None
) -> tuple[list[str], str]:
    """The parameters that were made for other classes or targets, and why."""
    spec, parameters = model.spec, model.params_by_path()
    ours, kind = (spec.targets, "targets") if spec.targets else (spec.classes, "classes")
    if not (model.needs_labels and ours):
        return [], ""
    if stored is not None:
        if (stored.spec.classes, stored.spec.targets) == (spec.classes, spec.targets):
            return [], ""
        theirs = listing(stored.spec.targets or stored.spec.classes) or "none"
        return list(_head_axes(model)), f"the {kind} are now {listing(ours)}, and were {theirs}"
    # A weights file has no class names, so only its shapes can tell.
    odd = {p: a for p, a in arrays.items() if p in parameters and a.shape != parameters[p].shape}
    head = _head_axes(model) if odd else {}
    if any(_unequal_axes(odd[p].shape, parameters[p].shape) != head.get(p) for p in odd):
        return [], ""
    return list(head), f"the file is for another number of {kind} than {len(ours)}"


def _head_axes(model: Model) -> dict[str, list[int]]:
    """The parameters that grow with one more class or target, and along which axes.

    A second model is built to see it, so that no model has to say which its head is.
    """
    spec = model.spec
    if spec.targets:
        spec = replace(spec, targets=(*spec.targets, ""))
    else:
        spec = replace(spec, classes=(*spec.classes, ""))
    with keyed(0, Stream.CONSTRUCTION), autograd.pause(), np.errstate(all="ignore"):
        wider = type(model)(spec, model.options)
        if any(not all(p.shape or (0,)) for p in wider.params_by_path().values()):
            wider.initialize(ctx=cpu())
            columns = len(spec.classes if spec.most_labels else spec.targets)
            y = nd.zeros((2, columns) if columns else 2, cpu())
            with autograd.train_mode():
                wider.loss(nd.zeros((2, *spec.shape), cpu()), y, 0)
    shapes = {path: parameter.shape for path, parameter in wider.params_by_path().items()}
    return {
        path: axes
        for path, parameter in model.params_by_path().items()
        if (axes := _unequal_axes(parameter.shape, shapes.get(path, ())))
    }


def _unequal_axes(first: tuple[int, ...], second: tuple[int, ...]) -> list[int]:
    longest = max(len(first), len(second))
    return [axis for axis in range(longest) if first[axis : axis + 1] != second[axis : axis + 1]]


def _check_model(runner: Runner, stored: Checkpoint) -> None:
    """A model of another name may be a subclass, so it is the layers that decide."""
    ours, theirs = runner.settings.model, stored.settings.get("model")
    if ours != theirs and not stored.parameters.keys() & runner.model.params_by_path():
        raise InputError(
            f"{runner.settings.init_from} is a run of {theirs!r}, which has no layer in common "
            f"with {ours!r}. Train that model, or start from a run of this one."
        )


def _check_columns(runner: Runner, stored: Checkpoint) -> None:
    """Other columns may well make as many features, which the shapes would not show."""
    ours, theirs = runner.preprocessing, stored.preprocessing
    origin = runner.settings.init_from
    if isinstance(ours, TablePreprocessing) != isinstance(theirs, TablePreprocessing):
        was, now = ("images", "a table")[:: 1 if isinstance(ours, TablePreprocessing) else -1]
        raise InputError(f"{origin} was trained on {was}, and this data is {now}. {_PART}")
    if isinstance(ours, TablePreprocessing) and isinstance(theirs, TablePreprocessing):
        old, new = list(_features(theirs)), list(_features(ours))
        if old != new:
            raise InputError(
                f"{origin} was trained on the features {listing(old)}, and this table gives "
                f"{listing(new)}. Give a table with those columns. {_PART}"
            )


def _features(table: TablePreprocessing) -> Iterator[str]:
    for feature in table.features:
        if isinstance(feature, Categories):
            yield from (f"{feature.name}={label}" for label in feature.labels)
        else:
            yield from (feature.name, f"{feature.name} is missing")[: feature.width]


def _check_finite(arrays: Mapping[str, Array], origin: str) -> None:
    if bad := [path for path, array in arrays.items() if not np.isfinite(array).all()]:
        raise InputError(
            f"{origin} has NaN or infinite values in {printable(', '.join(bad))}. Start from "
            "weights that were saved before their training diverged."
        )


def _remedy(runner: Runner, stored: Checkpoint | None) -> str:
    """The likeliest cause of a mismatch, and what to do about it."""
    model = runner.model
    if stored is None:
        return f"Give the model, the sizes and the kind of data that the file was made for. {_PART}"
    if (name := stored.settings.get("model")) != runner.settings.model:
        return printable(f"That run's model is {name}: give it with --model. {_PART}")
    if stored.spec.shape != model.spec.shape:
        return (
            f"That run's inputs have the shape {stored.spec.shape}, and these {model.spec.shape}. "
            f"Give such data. {_PART}"
        )
    now = {k: list(v) if isinstance(v, tuple) else v for k, v in vars(model.options).items()}
    was = [f"{k}={stored.settings[k]}" for k in now if stored.settings.get(k, now[k]) != now[k]]
    return printable(f"That run has {', '.join(was)}: leave that to it. " * bool(was) + _PART)
