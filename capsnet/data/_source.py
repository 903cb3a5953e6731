"""A data set of images: its parts and its classes, checked against each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsnet.data._catalogue import CIFAR10_CLASSES, FASHION_CLASSES
from capsnet.data._images import as_images
from capsnet.data._labels import (
    Labels,
    as_labels,
    as_multi_hot,
    losing_labels,
    numbers_up_to,
    refuse_strays,
)
from capsnet.data._part import Part
from capsnet.data._part_names import PARTS
from capsnet.data._reading import Reading
from capsnet.data._rows import AnyRows, compact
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
    are_pictures: bool = False
    """Whether the images were files of any size, and the reader brought them to one."""
    heeds: tuple[str, ...] = ()
    """Of the settings that only some kinds of data have, those that this kind has."""

    @property
    def parts(self) -> dict[str, Part]:
        """Those that are there, in the order of `PARTS`."""
        return {name: part for name in PARTS if (part := getattr(self, name)) is not None}

    def with_parts(self, change: Callable[[Part], Part]) -> "Source":
        changed: dict[str, Any] = {name: change(part) for name, part in self.parts.items()}
        return replace(self, **changed)

    def relabel(self, part: Part, class_names: Sequence[str]) -> Part:
        """One of this source's parts, with `y` as indices into a run's `class_names`.

        Classes are matched by name, and a label that the run does not know is an error. The
        numbers 0 to 9 also match the classes of Fashion-MNIST and CIFAR-10, whose files hold them.
        """
        if part.y is None:
            return part
        is_unnamed = self.class_names == numbers_up_to(len(self.class_names))
        if part.is_multi_hot and is_unnamed and part.y.shape[1] < len(class_names):
            raise InputError(
                f"{part.name} has {part.y.shape[1]} unnamed columns of labels, and the run has "
                f"{len(class_names)} classes. Give each class a column, in the run's order."
            )
        ours, theirs = match_classes(self.class_names, tuple(class_names))
        y = Labels(ours, part.y, False, part.name).indices_in(
            theirs, "the run's classes are", "Use the labels that the run was trained with."
        )
        return replace(part, y=y)


def match_classes(
    first: tuple[str, ...], second: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Both lists as they are, but with numbers for a named set's classes if the other has those."""

    def spelled(names: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...]:
        is_named = names[:10] in (FASHION_CLASSES, CIFAR10_CLASSES)
        are_numbers = others and all(map(str.isdecimal, others))
        return numbers_up_to(10) + names[10:] if is_named and are_numbers else names

    return spelled(first, second), spelled(second, first)


class Stored(NamedTuple):
    """A part's images and labels as they were read, and what to call each in a message."""

    x: Any
    y: Any
    x_name: str
    y_name: str
    ids: Any = None
    """A name for each row. Without them, rows go by their numbers."""
    groups: Any = None


def assemble(
    name: str,
    stored: Mapping[str, Stored],
    class_names: tuple[str, ...] | None = None,
    *,
    needs_labels: bool = True,
    reading: Reading | None = None,
    notes: Sequence[str] = (),
) -> Source:
    """Check the arrays under "train", "valid" and "test", in that order, and make them a source.

    Images may be `Rows`, which stay unread. `reading.axes`, such as "NCHW", gives their layout.
    With `class_names` the labels count into them from 0. Otherwise the first part's labels are
    the classes. Unless they are needed, labels with a fault are all left out.
    """
    images = _images_of(stored, reading or Reading())
    said = list(notes)
    classes: tuple[str, ...] = ()
    indices: dict[str, NDArray[Any]] = {}
    with losing_labels(needs_labels, said):
        classes, indices = _index_classes(_labels_of(stored, images), class_names)
    parts = {key: _part(x, indices.get(key), stored[key]) for key, x in images.items()}
    train, valid, test = map(parts.get, PARTS)
    heeds = ("axes",) if reading else ()
    return Source(name, train, valid, test, classes, tuple(said), heeds=heeds)


def _images_of(stored: Mapping[str, Stored], reading: Reading) -> dict[str, AnyRows]:
    images: dict[str, AnyRows] = {}
    shape = None
    for key, each in stored.items():
        if reading.like:
            images[key] = like_the_run(each.x, each.x_name, reading)
        else:
            images[key] = as_images(each.x, each.x_name, shape, reading.axes)
            shape = None if reading.image_size else images[key].shape[1:]
    return images


def like_the_run(x: Any, name: str, reading: Reading) -> AnyRows:
    """Images of the shape `reading.like`, or such as `resized` will bring to it for this run."""
    assert reading.like is not None
    shape = (*reading.like[:-2], None, None) if reading.image_size else reading.like
    any_colour = bool(reading.image_size) or reading.color != "auto"
    return as_images(x, name, shape, reading.axes, any_colour)


def _part(x: AnyRows, y: NDArray[Any] | None, stored: Stored) -> Part:
    ids = compact(np.arange(len(x))) if stored.ids is None else np.asarray(stored.ids)
    groups = None if stored.groups is None else np.asarray(stored.groups)
    if groups is not None and groups.shape not in ((len(x),), (len(x), 1)):
        raise InputError(
            f"{stored.x_name} has {len(x):,} images, but its groups have the shape {groups.shape}. "
            "Give one group for each image."
        )
    return Part(x, y, stored.x_name, ids, None if groups is None else groups.reshape(-1))


def _labels_of(stored: Mapping[str, Stored], images: Mapping[str, AnyRows]) -> dict[str, Labels]:
    labels = {}
    for key, (_, y, x_name, y_name, *_) in stored.items():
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
) -> tuple[tuple[str, ...], dict[str, NDArray[Any]]]:
    """If one part's labels are multi-hot, all become so."""
    wide = [each for each in labels.values() if each.are_multi_hot]
    if wide:
        _check_columns(wide, class_names)
        class_names = class_names or wide[0].distinct
    if class_names is not None:
        known = numbers_up_to(len(class_names))
        whose = f"the {len(class_names)} {'named ' * (class_names != known)}classes are numbered"
        remedy = "Correct the label or the list of names."
    else:
        if "train" in labels:
            refuse_strays(labels["train"])
        known = class_names = next((each.distinct for each in labels.values()), ())
        whose = "the training rows have only"
        remedy = "Correct or drop such rows, or add training images of that class."
    indices = {key: each.indices_in(known, whose, remedy) for key, each in labels.items()}
    return class_names, {k: as_multi_hot(y, len(known)) if wide else y for k, y in indices.items()}


def _check_columns(multi_hot: Sequence[Labels], class_names: tuple[str, ...] | None) -> None:
    count = len(class_names or multi_hot[0].distinct)
    for each in multi_hot:
        if len(each.distinct) != count:
            raise InputError(
                f"{each.name} has {len(each.distinct)} columns, but there are {count} classes. "
                "Give multi-hot labels a column for each class, in every part."
            )
