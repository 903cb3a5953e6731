"""A model's settings with their defaults and meaning, for `capsnet info`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from capsnet.model import Model, Spec
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._config._settings import Settings, flatten, resolve
from capsnet.training._config._values import accepted

_CLASSES = tuple("0123456789")
_IMAGES = {
    "1,800 grey images of 28x28": Spec((1, 28, 28), _CLASSES, 1800),
    "200 colour images of 512x512": Spec((3, 512, 512), _CLASSES, 200),
    "500,000 colour images of 32x32": Spec((3, 32, 32), _CLASSES, 500_000),
}
_TABLES = {
    "a table of 1,000 rows and 10 features": Spec((10,), (), 1000, ("y",)),
    "a table of 30 rows and 1 feature": Spec((1,), (), 30, ("y",)),
    "a table of 500,000 rows and 300 features": Spec((300,), _CLASSES, 500_000),
}


def list_settings(model: type[Model], name: str, for_tables: bool) -> dict[str, Any]:
    """What `capsnet info --model NAME --json` prints.

    A model chooses some defaults once it sees the data. Which those are shows when it is asked
    about several kinds of data, and the defaults listed are for the first kind that it takes.
    """
    plain = flatten(*resolve(model, {"model": name}))
    found = dict(_defaults(model, name, _TABLES | _IMAGES if for_tables else _IMAGES | _TABLES))
    example, shown = next(iter(found.items()), (None, plain))
    varying = {key for key in plain if any(each[key] != shown[key] for each in found.values())}
    settings = {}
    for group, holder in {
        "model": model.Options,
        "training": Settings,
        "data": DataSettings,
    }.items():
        for key, facts in _declared(holder):
            if group != "training" or key not in DataSettings.__dataclass_fields__:
                own = {"group": group, "default": shown[key], "follows_data": key in varying}
                settings[key] = own | facts
    return {"model": name, "defaults_for": example if varying else None, "settings": settings}


def _defaults(
    model: type[Model], name: str, kinds: Mapping[str, Spec]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind, spec in kinds.items():
        # A user's model may fail in any way on data that it was not written for.
        with suppress(Exception):
            yield kind, flatten(*resolve(model, {**model.defaults_for(spec, {}), "model": name}))


def _declared(holder: type) -> Iterator[tuple[str, dict[str, Any]]]:
    kinds = get_type_hints(holder)
    for field in fields(holder):
        kind = kinds[field.name]
        facts = {
            "help": field.metadata.get("help", ""),
            "accepts": accepted(field.name, kind, field.metadata),
            "choices": list(get_args(kind)) if get_origin(kind) is Literal else None,
        }
        yield field.name, facts
