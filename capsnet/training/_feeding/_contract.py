"""Holds a model to what `Model` promises, so that a slip is named at once."""

import re
from collections.abc import Mapping

from capsnet.errors import InputError
from capsnet.model import Model
from capsnet.nd import NDArray
from capsnet.training._feeding._targets import SPREADS

TASK_FIGURES = ("confusion", "mistakes", "calibration", "fit", "predicted")
"""The figures that follow from a task, which no model has to draw."""
_TAKEN = ("curves", "report", *TASK_FIGURES)


def owner_of(model: Model, shared: str, *parts: str) -> type[Model]:
    """The class whose method `shared` to call, in place of calling its `parts` one by one.

    An inherited pass knows nothing of a part that a subclass has changed, and is passed over.
    """
    names = {shared, *parts}
    latest = next(vars(each) for each in type(model).__mro__ if names & vars(each).keys())
    return type(model) if shared in latest else Model


def check_terms(model: Model, terms: object, rows: int, method: str = "loss") -> None:
    shapes = _shapes(model, method, terms)
    if method == "loss" and "loss" not in shapes:
        raise _broken(model, "loss", 'a term named "loss"', list(shapes))
    for name, shape in shapes.items():
        if shape != (rows,):
            raise _broken(model, method, f"one {name!r} per row, of shape {(rows,)}", shape)


def check_outputs(model: Model, outputs: object, rows: int) -> None:
    shapes = _shapes(model, "predict", outputs)
    known: dict[str, tuple[int, ...]] = {"scores": (len(model.spec.classes),)}
    if model.needs_labels and (targets := len(model.spec.targets)):
        known = dict.fromkeys(("mean", *SPREADS), (targets,)) | {"cov": (targets, targets)}
        if "mean" not in shapes:
            raise _broken(model, "predict", '"mean", since the task is regression', list(shapes))
    for name, shape in shapes.items():
        wanted = (rows, *known.get(name, shape[1:]))
        if shape != wanted:
            raise _broken(model, "predict", f"{name!r} of shape {wanted}", shape)


def check_figures(model: Model, figures: object) -> None:
    for name, shape in _shapes(model, "figures", figures).items():
        if not re.fullmatch(r"\w[\w .-]*", name) or name.casefold() in _TAKEN:
            wanted = f"plain file names other than {', '.join(_TAKEN)}"
            raise _broken(model, "figures", wanted, repr(name))
        moves = name.endswith(".gif")
        if not 3 <= len(shape) - moves <= 5 or 0 in shape:
            wanted = f"{name!r} as {'frames of ' * moves}(C, H, W), or a row or grid"
            raise _broken(model, "figures", wanted, shape)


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
