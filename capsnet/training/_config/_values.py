"""Checks one setting's value against its declared type and bounds."""

import math
import operator
import os
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from capsnet.errors import InputError

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}
_BOUNDS = {
    "minimum": ("at least", operator.ge),
    "maximum": ("at most", operator.le),
    "above": ("above", operator.gt),
    "below": ("below", operator.lt),
}


def checked(name: str, value: object, kind: Any, bounds: Mapping[str, Any]) -> Any:
    """`value` as a `kind`. Text is parsed, since that is all a command line can give."""
    wanted = _describe(name, kind)
    try:
        result = _convert(value, kind)
    except (ValueError, OverflowError):
        raise InputError(f"the setting {name} must be {wanted}, got {value!r}") from None
    numbers = result if isinstance(result, tuple) else (result,)
    for key, (words, holds) in _BOUNDS.items():
        limit = bounds.get(key)
        if limit is not None and not all(n is None or holds(n, limit) for n in numbers):
            raise InputError(f"the setting {name} must be {words} {limit}, got {value!r}")
    return result


def accepted(name: str, kind: Any, bounds: Mapping[str, Any]) -> str:
    """The values that `checked` takes, in words."""
    given = {words: bounds.get(key) for key, (words, _) in _BOUNDS.items()}
    limits = [f"{words} {limit}" for words, limit in given.items() if limit is not None]
    return ", ".join([_describe(name, kind), *limits])


def _describe(name: str, kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(_describe(name, argument) for argument in arguments)
    if origin is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if origin is tuple and arguments[1:] == (...,):
        return f"a list such as 1,2 with each item {_describe(name, arguments[0])}"
    if kind is NoneType:
        return "none"
    if kind not in _KINDS:
        raise InputError(
            f"the setting {name} is declared as {kind}, which a settings file cannot hold. Use "
            "bool, int, float, str, a Literal, tuple[X, ...] or X | None."
        )
    return _KINDS[kind]


def _convert(value: object, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _first_that_fits(value, arguments)
    if origin is Literal:
        return arguments[[str(choice) for choice in arguments].index(str(value))]
    if origin is tuple:
        return tuple(_convert(item, arguments[0]) for item in _items(value, arguments[0]))
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str) and kind is not str:
        value = _parse(value.strip().lower(), kind)
    return _scalar(value, kind)


def _first_that_fits(value: object, kinds: Sequence[Any]) -> Any:
    # None goes first, or `str | None` would take "none" for text.
    for kind in sorted(kinds, key=lambda kind: kind is not NoneType):
        try:
            return _convert(value, kind)
        except ValueError:
            continue
    raise ValueError(value)


def _items(value: object, kind: Any) -> Sequence[object]:
    if isinstance(value, str):
        # Text stays whole, since a name may hold commas and brackets.
        pieces = [value] if kind is str else re.split("[,x×]", value.strip("[]() "))
        return [piece for piece in pieces if piece.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _parse(text: str, kind: type) -> object:
    if kind is NoneType:
        return None if text in ("none", "null") else text
    if kind is bool:
        return _WORDS[text] if text in _WORDS else bool(("0", "1").index(text))
    return kind(text)


def _scalar(value: Any, kind: Any) -> object:
    if isinstance(value, bool | np.bool_):
        if kind is bool:
            return bool(value)
    elif kind in (int, float) and isinstance(value, Real):
        if math.isfinite(value) and (kind is float or float(value).is_integer()):
            return kind(value)
    elif kind is str and isinstance(value, Integral):
        return str(value)  # a column or a sheet, by its number
    elif isinstance(value, kind):
        return value
    raise ValueError(value)
