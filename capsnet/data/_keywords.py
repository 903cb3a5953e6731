"""The settings for reading data, given as a function's keywords."""

import os
from collections.abc import Collection, Mapping
from dataclasses import fields
from numbers import Integral
from typing import Any

import numpy as np

from capsnet._text import did_you_mean
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats._layout import Layout

_SET_BY_A_RUN = ("like", "white", "told", "first_of", "layout", "verbose")
_OF_TABLES = tuple(field.name for field in fields(Layout))
KEYWORDS = (*(f.name for f in fields(Reading) if f.name not in _SET_BY_A_RUN), *_OF_TABLES)
_CHOICES: dict[str, Collection[object]] = {
    "crop": ("none", "center", "random"),
    "color": ("auto", "grey", "rgb"),
    "decimal": (".", ","),
    "skip_corrupt": (True, False),
}
_NUMBERS = ("bit_depth", "data_seed", "header_row")


def reading_from(settings: Mapping[str, Any], taker: str, *, verbose: bool = False) -> Reading:
    """Checks the keywords of the function `taker`. None leaves a setting at its default."""
    for name in settings:
        if name not in KEYWORDS:
            hint = did_you_mean(name, KEYWORDS) or f"It has {', '.join(KEYWORDS)}."
            raise InputError(f"{taker} has no setting {name!r}. {hint}")
    given = {name: _checked(name, value) for name, value in settings.items() if value is not None}
    layout = Layout(**{name: given.pop(name) for name in _OF_TABLES if name in given})
    return Reading(**given, layout=layout, verbose=verbose)


def _checked(name: str, value: Any) -> Any:
    several = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise InputError(f"{name} must be one of {_CHOICES[name]}, got {value!r}")
        return value
    if name in _NUMBERS:
        return _whole(name, value, least=0)
    if name == "target":
        return tuple(_text(name, each) for each in several)
    if name == "record_shape":
        return tuple(_whole(name, each, least=1) for each in several)
    if name == "image_size":
        if len(several) > 2:
            raise InputError(f"image_size takes a side, or a height and a width; got {value!r}")
        sides = [_whole(name, each, least=1) for each in several]
        return (sides[0], sides[-1]) if sides else None
    return _text(name, value)


def _whole(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} takes whole numbers from {least}, got {value!r}")
    return int(value)


def _text(name: str, value: object) -> str:
    """A column or a sheet may be given by its number, and a file as a path."""
    if isinstance(value, bool) or not isinstance(value, str | os.PathLike | Integral):
        raise InputError(f"{name} takes text, got {value!r}")
    return str(value)
