"""The run that the setting `init_from` names, and what a new run takes over besides its weights."""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from capsnet._text import as_path
from capsnet.data._open import is_named
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.data._tables.source import is_table
from capsnet.errors import InputError
from capsnet.formats._reading import open_file
from capsnet.model import Model
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._storage import _checkpoint, _folder
from capsnet.training._storage._checkpoint import Checkpoint

_HDF5_MAGIC = b"\x89HDF"
_COLOURS = {1: "grey", 3: "rgb"}


def find(init_from: str | os.PathLike[str]) -> Path:
    """The checkpoint or the weights file."""
    path = as_path(init_from)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(
            f"init_from names {path}, which does not exist. Give a run's folder, one of its .h5 "
            "files, or a .params or .npz file of weights."
        )
    return _folder.find_checkpoint(path)


def read(init_from: object) -> Checkpoint | None:
    """None for a file that holds only weights, and for anything that is no path."""
    if not (init_from and isinstance(init_from, str | os.PathLike)):
        return None
    path = find(init_from)
    with open_file(path) as file:
        is_checkpoint = file.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC
    return _checkpoint.read(path) if is_checkpoint else None


def model_name(given: Mapping[str, Any]) -> str | None:
    """The model of the run that the `given` settings start from."""
    stored = read(given.get("init_from"))
    return None if stored is None else stored.settings.get("model")


def table(settings: DataSettings) -> TablePreprocessing | None:
    """How that run turned a table into features, which its weights expect."""
    stored = None if settings.init_only else read(settings.init_from)
    preprocessing = stored and stored.preprocessing
    return preprocessing if isinstance(preprocessing, TablePreprocessing) else None


def inherited(model_class: type[Model], given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that give that run's weights their shapes and their meaning.

    Those are the model's own, how images were brought to it, and a table's target. How it trained
    is not among them.
    """
    stored = read(given.get("init_from"))
    if stored is None or not is_dataclass(model_class.Options):
        return {}
    names = [field.name for field in fields(model_class.Options)]
    # A subclass with the same settings counts as the same model. Another's `hidden` is not ours.
    if stored.settings.get("model") != given.get("model") and set(names) - set(stored.settings):
        names = []
    taken: dict[str, Any] = {}
    data, shape = given.get("data"), stored.spec.shape
    if is_table(data):
        # Arrays bring their own targets.
        is_file = isinstance(data, str | os.PathLike) and not is_named(data)
        names += ["target", "task"] * (is_file and "target" not in given)
    elif len(shape) == 3:
        names += ["crop", "normalize"]
        taken = {"image_size": shape[1:], "color": _COLOURS.get(shape[0], "auto")}
    return taken | {name: stored.settings[name] for name in names if name in stored.settings}
