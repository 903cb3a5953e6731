"""Inputs that have several classes: which runs take them, and which classes their scores mean."""

from dataclasses import replace

import numpy as np

from capsnet._devices import Array
from capsnet.data._labels import as_multi_hot
from capsnet.data._part import Part
from capsnet.errors import InputError
from capsnet.model import Model

THRESHOLD = 0.5


def classes_to_predict(model: Model, top_k: int | None) -> int | None:
    """How many for each row: 0 for all above the threshold, or None if labels are single."""
    spec = model.spec
    if not (model.needs_labels and spec.most_labels):
        if top_k is not None:
            raise InputError(
                "top_k is for a classifier with multi-hot labels, and this run is none. Leave it "
                "out."
            )
        return None
    if top_k is None:
        return spec.most_labels if spec.fewest_labels == spec.most_labels else 0
    if top_k > len(spec.classes):
        raise InputError(f"top_k is {top_k}, but there are {len(spec.classes)} classes. Lower it.")
    return top_k


def decode(scores: Array, count: int | None) -> Array:
    """Booleans like `scores`, or without a `count` class indices. Ties go to the earlier class."""
    if count is None:
        return scores.argmax(axis=1)
    if count == 0:
        return scores > THRESHOLD
    present = np.zeros(scores.shape, bool)
    np.put_along_axis(present, np.argsort(-scores, axis=1, kind="stable")[:, :count], True, axis=1)
    return present


def require_several(train: Part) -> None:
    """One-hot rows with a gap among them must not turn a run into another task."""
    if train.y is None or not train.is_multi_hot or (counts := train.y.sum(axis=1)).max() > 1:
        return
    if counts.all():
        raise InputError(
            f"each row of {train.name} has one class, but the other parts have rows with several "
            "or none. Give those rows one class too, or train on rows with several."
        )
    raise InputError(
        f"row {train.row_names()[counts.argmin()]} of {train.name} has no class, and the others "
        "are one-hot. Give such rows a class, or drop them."
    )


def labelled_like_the_run(part: Part, classes: int, is_multi_hot: bool) -> Part:
    """Single labels serve a run on multi-hot ones, but not the other way round."""
    if part.y is None or part.is_multi_hot == is_multi_hot:
        return part
    if is_multi_hot:
        return replace(part, y=as_multi_hot(part.y, classes))
    row = (part.y.sum(axis=1) != 1).argmax()
    raise InputError(
        f"row {part.row_names()[row]} of {part.name} has {part.y[row].sum()} classes, and the run "
        "takes one for each input. Give each input one class, or train on multi-hot labels."
    )
