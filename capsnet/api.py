"""`train` and `load`, and the table of built-in models.

The commands read that table for their help, so this module imports the rest on first use.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from capsnet._text import as_path, suggest
from capsnet.errors import InputError

if TYPE_CHECKING:
    from capsnet.model import Model
    from capsnet.training._rows._later_data import Data
    from capsnet.training._run import Run

__all__ = ["load", "train"]


class _BuiltIn(NamedTuple):
    home: str
    summary: str

    @property
    def package(self) -> str:
        return self.home.partition(":")[0]


_MODELS = {
    "capsnet": _BuiltIn(
        "capsnet.capsules:CapsNet", "the capsule net of Sabour et al. (2017), with its decoder"
    ),
    "ms-capsnet": _BuiltIn("capsnet.capsules:MSCapsNet", "one with capsules at three scales"),
    "efficient-capsnet": _BuiltIn(
        "capsnet.capsules:EfficientCapsNet", "a small, fast one that routes by attention"
    ),
    "matrix-capsnet": _BuiltIn("capsnet.capsules:MatrixCapsNet", "matrix capsules with EM routing"),
    "cnn": _BuiltIn("capsnet.capsules:CNN", "a plain convolutional net, as their baseline"),
    "dvi": _BuiltIn("capsnet.bayes:DVI", "a Bayesian net for tables, with uncertainty in one pass"),
    "dvi-cnn": _BuiltIn("capsnet.bayes:DVICNN", "a Bayesian convolutional net for images"),
    "vae": _BuiltIn("capsnet.vae:VAE", "a dense variational autoencoder; needs no labels"),
    "conv-vae": _BuiltIn("capsnet.vae:ConvVAE", "a convolutional one, for images of any size"),
    "attention": _BuiltIn(
        "capsnet.attention:RecurrentAttention", "learns where to look, in images and videos"
    ),
}
_FOR_IMAGES, _FOR_TABLES = "capsnet", "dvi"


def train(
    model: str | type[Model] | None = None,
    data: Data | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | None = None,
    callbacks: Iterable[object] = (),
    verbose: bool = True,
    **settings: Any,
) -> Run:
    """Trains a model as `capsnet train` does, and returns the run with its best epoch's weights.

    `model` is a built-in name, "module:Class" or a subclass of `Model`; by default "capsnet" for
    images and "dvi" for tables. `data` and `test_data` are a name, a path or arrays `(x, y)`. Any
    other keyword is a setting, such as `epochs=3`, and overrides the JSON or TOML file `config`.
    `resume` names a run to go on with, from its last checkpoint and with its own settings.

    A callback has any of `on_step(run, terms)`, `on_epoch(run, figures)` and `on_end(run)`; a
    plain function is called each epoch. `verbose=False` keeps stderr quiet.

    Raises `InputError` before anything is written, and `RunError` if training cannot finish.
    """
    if data is not None:
        settings["data"] = data
    return _train_with(settings, model, out, config, resume, callbacks, verbose)


def _train_with(
    settings: Mapping[str, Any],
    model: str | type[Model] | None,
    out: str | os.PathLike[str] | None,
    config: str | os.PathLike[str] | None,
    resume: str | os.PathLike[str] | None = None,
    callbacks: Iterable[object] = (),
    verbose: bool = True,
) -> Run:
    """`train` for settings whose names come from a user, and so must not be taken for keywords."""
    from capsnet import parallel
    from capsnet.training._fitting._signals import Signals
    from capsnet.training._opening import _resuming, _start

    world = parallel.world()
    with Signals().handled() as signals:
        if resume is None:
            with world._together():
                given, model_class = _for_a_new_run(settings, model, config)
            folder = as_path(out) if out else None
            return _start.train(model_class, given, folder, callbacks, signals, verbose)
        with world._together():
            if out or config:
                raise InputError(
                    "a resumed run keeps its own folder and settings. Leave out --out and --config."
                )
        with _resuming.opened(as_path(resume)) as stopped:
            with world._together():
                name, model_class = _choose_model(model, stopped.settings.get("model"), resume)
            changes = {**settings, "model": name}
            return _start.resume(model_class, changes, stopped, callbacks, signals, verbose)


def _for_a_new_run(
    settings: Mapping[str, Any],
    model: str | type[Model] | None,
    config: str | os.PathLike[str] | None,
) -> tuple[dict[str, Any], type[Model]]:
    from capsnet.data._reading import Reading
    from capsnet.data._tables.source import is_table
    from capsnet.training._config._files import read_config
    from capsnet.training._opening import _earlier

    filed = {} if config is None else read_config(as_path(config))
    given = {**filed, **settings}
    named, file = filed.get("model"), config
    if model is None and named is None:
        named, file = _earlier.model_name(given), given.get("init_from")
    if model is None and named is None:
        reading = Reading(x_key=str(given["x_key"]) if given.get("x_key") else None)
        model = _FOR_TABLES if is_table(given.get("data"), reading) else _FOR_IMAGES
    given["model"], model_class = _choose_model(model, named, file)
    return given, model_class


def load(
    run: str | os.PathLike[str],
    model: str | type[Model] | None = None,
    device: str = "auto",
    *,
    verbose: bool = True,
    **settings: Any,
) -> Run:
    """Opens a run's folder, at its best epoch, or one of its `.h5` files.

    A run of a model that is not built in needs `model` again, because opening a file never
    imports code. Any other keyword changes a stored setting, such as `batch_size=10`.
    """
    return _load_with({**settings, "device": device}, run, model, verbose)


def _load_with(
    settings: Mapping[str, Any],
    run: str | os.PathLike[str],
    model: str | type[Model] | None,
    verbose: bool = True,
) -> Run:
    """`load`, as `_train_with` is `train`."""
    from capsnet.training._opening._reopen import reopen
    from capsnet.training._storage import _checkpoint, _folder

    path = as_path(run)
    stored = _checkpoint.read(_folder.find_checkpoint(path))
    name, model_class = _choose_model(model, stored.settings.get("model"), path)
    return reopen(path, stored, model_class, {"device": "auto", **settings, "model": name}, verbose)


def _choose_model(
    asked: str | type[Model] | None, filed: object = None, file: object = None
) -> tuple[str, type[Model]]:
    """The name and class of the model that was `asked` for, or else of the one a file names."""
    from capsnet.model import Model

    if asked is None:
        asked = str(filed)
        if ":" in asked:
            raise InputError(
                f"{file} names the model {asked!r}, and opening a file never imports code. If "
                "you trust that model, name it again with --model or model=."
            )
    found: object = asked
    if isinstance(asked, str):
        if asked not in _MODELS and ":" not in asked:
            raise InputError(
                f"there is no model {asked!r}. {suggest(asked, _MODELS)} "
                "A model of your own is named as module:Class."
            )
        found = _import(_MODELS[asked].home) if asked in _MODELS else _import_from_here(asked)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(f"the model must be a subclass of capsnet.Model, got {found!r}")
    for name, built_in in _MODELS.items():
        if found.__module__.startswith(built_in.package) and found is _import(built_in.home):
            return name, found
    return asked if isinstance(asked, str) else f"{found.__module__}:{found.__name__}", found


def _import(name: str) -> object:
    module, _, attribute = name.rpartition(":")
    return getattr(import_module(module.removesuffix(".py")), attribute)


def _import_from_here(name: str) -> object:
    """Looks in the working directory first, as `python -m` does and a console script does not."""
    here = str(Path.cwd())
    sys.path.insert(0, here)
    invalidate_caches()
    try:
        return _import(name)
    except Exception as error:
        raise InputError(
            f"cannot import the model {name!r}: {type(error).__name__}: {error}. It must be "
            f"module:Class, with a module that is installed or lies in {here}."
        ) from error
    finally:
        sys.path.remove(here)
