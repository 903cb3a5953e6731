"""Checks that what a model returns is what `Model` promises, so that a slip is named at once."""

import re
from collections.abc import Mapping

from capsnet.errors import InputError
from capsnet.model import Model
from capsnet.nd import NDArray


def check_terms(model: Model, terms: object, rows: int) -> None:
    shapes = _shapes(model, "loss", terms)
    if "loss" not in shapes:
        raise _broken(model, "loss", 'a term named "loss"', list(shapes))
    for name, shape in shapes.items():
        if shape != (rows,):
            raise _broken(model, "loss", f"one {name!r} per row, of shape {(rows,)}", shape)


def check_outputs(model: Model, outputs: object, rows: int) -> None:
    for name, shape in _shapes(model, "predict", outputs).items():
        wanted = (rows, len(model.spec.classes)) if name == "scores" else (rows, *shape[1:])
        if shape != wanted:
            raise _broken(model, "predict", f"{name!r} of shape {wanted}", shape)


def check_figures(model: Model, figures: object) -> None:
    for name, shape in _shapes(model, "figures", figures).items():
        if not re.fullmatch(r"\w[\w .-]*", name) or name == "curves":
            raise _broken(model, "figures", "plain file names other than 'curves'", repr(name))
        if not 3 <= len(shape) <= 5:
            raise _broken(model, "figures", f"{name!r} as (C, H, W), or a row or grid", shape)


def _shapes(model: Model, method: str, result: object) -> dict[str, tuple[int, ...]]:
    if not isinstance(result, Mapping):
        raise _broken(model, method, "a dict of named NDArrays", type(result).__name__)
    for name, value in result.items():
        if not isinstance(name, str) or not isinstance(value, NDArray):
            got = f"{name!r}: {type(value).__name__}"
            raise _broken(model, method, "a dict of named NDArrays", got)
    return {name: value.shape for name, value in result.items()}


def _broken(model: Model, method: str, wanted: str, got: object) -> InputError:
    return InputError(f"{type(model).__name__}.{method} must return {wanted}, got {got}")
