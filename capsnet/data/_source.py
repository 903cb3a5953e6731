"""A data set of images: its parts and its classes, checked against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsnet.data._catalogue import CIFAR10_CLASSES, FASHION_CLASSES
from capsnet.data._images import as_images
from capsnet.data._labels import Labels, as_labels, numbers_up_to, refuse_strays
from capsnet.data._part import Part
from capsnet.errors import InputError


@dataclass(frozen=True, eq=False)
class Source:
    """A data set. At least one part is there, and all have one image shape.

    `open_source(name)` opens it again, unless it was given as arrays. `class_names` are the
    user's own labels as text, and each part's `y` indexes them.
    """

    name: str
    train: Part | None = None
    valid: Part | None = None
    test: Part | None = None
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def relabel(self, part: Part, class_names: Sequence[str]) -> Part:
        """One of this source's parts, with `y` as indices into a run's `class_names`.

        Classes are matched by name, and a label that the run does not know is an error. The
        numbers 0 to 9 also match the classes of Fashion-MNIST and CIFAR-10, whose files hold them.
        """
        if part.y is None:
            return part
        ours, theirs = self.class_names, tuple(class_names)
        if ours in (FASHION_CLASSES, CIFAR10_CLASSES) and all(map(str.isdecimal, theirs)):
            ours = numbers_up_to(len(ours))
        elif theirs in (FASHION_CLASSES, CIFAR10_CLASSES) and all(map(str.isdecimal, ours)):
            theirs = numbers_up_to(len(theirs))
        y = Labels(ours, part.y, False, part.name).indices_in(
            theirs, "the run's classes are", "Use the labels that the run was trained with."
        )
        return replace(part, y=y)


class Stored(NamedTuple):
    """A part's images and labels as they were read, and what to call each in a message."""

    x: Any
    y: Any
    x_name: str
    y_name: str


def assemble(
    name: str,
    stored: Mapping[str, Stored],
    class_names: tuple[str, ...] | None = None,
    *,
    needs_labels: bool = True,
) -> Source:
    """Check the arrays under "train", "valid" and "test", in that order, and make them a source.

    With `class_names` the labels count into them from 0. Otherwise the first part's labels are
    the classes. Unless they are needed, labels with a fault are all left out.
    """
    images: dict[str, NDArray[Any]] = {}
    shape = None
    for key, (x, _, x_name, _) in stored.items():
        images[key] = as_images(x, x_name, shape)
        shape = images[key].shape[1:]
    notes: tuple[str, ...] = ()
    try:
        class_names, indices = _index_classes(_labels_of(stored, images), class_names)
    except InputError as error:
        if needs_labels:
            raise
        class_names, indices = (), {}
        notes = (f"the labels are left out, as the model needs none: {error}",)
    parts = {key: Part(x, indices.get(key), stored[key].x_name) for key, x in images.items()}
    return Source(
        name, parts.get("train"), parts.get("valid"), parts.get("test"), class_names, notes
    )


def _labels_of(
    stored: Mapping[str, Stored], images: Mapping[str, NDArray[Any]]
) -> dict[str, Labels]:
    labels = {}
    for key, (_, y, x_name, y_name) in stored.items():
        if y is not None:
            labels[key] = as_labels(y, y_name)
            if len(labels[key].rows) != len(images[key]):
                raise InputError(
                    f"{x_name} has {len(images[key]):,} images, but {y_name} has "
                    f"{len(labels[key].rows):,} labels. Give one label for each image."
                )
    return labels


def _index_classes(
    labels: Mapping[str, Labels], class_names: tuple[str, ...] | None
) -> tuple[tuple[str, ...], dict[str, NDArray[np.int64]]]:
    if class_names is not None:
        known = numbers_up_to(len(class_names))
        whose = f"the {len(class_names)} named classes are numbered"
        remedy = "Correct the label or the list of names."
    else:
        if "train" in labels:
            refuse_strays(labels["train"])
        known = class_names = next((each.distinct for each in labels.values()), ())
        whose = "the training rows have only"
        remedy = "Correct or drop such rows, or add training images of that class."
    return class_names, {key: each.indices_in(known, whose, remedy) for key, each in labels.items()}
