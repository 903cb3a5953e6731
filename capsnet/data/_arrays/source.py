"""From the arrays in a file or a folder to a source of images."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.array import Array, Arrays
from capsnet.data._arrays.datasets import Dataset
from capsnet.data._arrays.ragged import fit_ragged
from capsnet.data._arrays.stores import read_store
from capsnet.data._labels import as_labels, losing_labels, numbers_up_to
from capsnet.data._reading import Reading
from capsnet.data._source import Source, Stored, assemble
from capsnet.errors import InputError


def open_store(
    path: Path, needs_labels: bool, reading: Reading, class_names: tuple[str, ...] | None = None
) -> Source:
    store = read_store(path, reading, needs_labels)
    unlabelled = [arrays.x for arrays in store.parts.values() if arrays.y is None]
    if needs_labels and unlabelled:
        raise InputError(
            f"{unlabelled[0].name} has no labels. Name their file with --set "
            "labels=FILE, or save both with np.savez('data.npz', x_train=x, y_train=y)."
        )
    stored, notes, like = {}, list(store.notes), reading.like
    orders: set[str | None] = set()
    for part, arrays in store.parts.items():
        y = _labels(arrays.y, needs_labels, notes)
        if isinstance(arrays.x, Dataset) and arrays.x.is_ragged:
            x, kept, said = fit_ragged(arrays.x, replace(reading, like=like))
            stored[part] = _stored(x, y, arrays, notes, kept)
            like = x.shape[1:]
            orders.add("NCHW")
            notes += said
        else:
            images, axes = arrays.x.images(reading)
            stored[part] = _stored(images, y, arrays, notes)
            orders.add(axes)
    class_names = class_names or _class_names(store.class_names, stored, notes)
    reading = replace(reading, axes=_one_order(orders, path))
    source = assemble(
        str(path), stored, class_names, needs_labels=needs_labels, reading=reading, notes=notes
    )
    are_pictures = any(arrays.x.is_ragged for arrays in store.parts.values())
    heeds = ("labels", "x_key", "y_key", "axes") + ("bit_depth",) * are_pictures
    return replace(source, are_pictures=are_pictures, heeds=heeds)


def _stored(
    x: Any, y: Any, arrays: Arrays, notes: list[str], kept: NDArray[Any] | None = None
) -> Stored:
    """`x` has all rows of `arrays.x`, or those that were `kept`."""
    count = (*(x if kept is None else arrays.x).shape, 0)[0]
    if y is not None and y.shape == (1, count) and count > 1:
        y = y[0]  # MATLAB has no flat arrays.
    ids, groups = ids_of(arrays.ids, count, notes), _column(arrays.groups, count)
    if arrays.groups is not None and groups is None:
        raise InputError(
            f"{arrays.x.name} has {count:,} images, but {arrays.groups.name} has the shape "
            f"{arrays.groups.shape}. Give one group for each image."
        )
    if kept is not None and len(kept) < count:
        ids = np.arange(count) if ids is None else ids
        y, ids, groups = (
            each[kept] if each is not None and each.shape[:1] == (count,) else each
            for each in (y, ids, groups)
        )
    return Stored(x, y, arrays.x.name, arrays.y.name if arrays.y else "", ids, groups)


def _labels(array: Array | None, are_needed: bool, notes: list[str]) -> NDArray[Any] | None:
    if array is None:
        return None
    with losing_labels(are_needed, notes):
        if math.prod(array.shape[2:]) != 1:  # Masks can be as large as the images.
            raise InputError(
                f"{array.name} has the shape {array.shape}, and labels have the shape (N,) or, if "
                "they are one-hot or multi-hot, (N, classes). Name the labels with y_key."
            )
        return array.read().reshape(array.shape[:2])  # Caffe's labels are (N, 1, 1, 1).
    return None


def ids_of(array: Array | None, count: int, notes: list[str]) -> NDArray[Any] | None:
    try:
        return _column(array, count)
    except InputError as error:
        notes.append(f"the rows go by their numbers: {error}")
        return None


def _column(array: Array | None, count: int) -> NDArray[Any] | None:
    """Numbers or text, if there is one for each row."""
    if array is None or array.shape not in ((count,), (count, 1)):
        return None
    values = array.read().reshape(-1)
    if values.dtype.kind == "S":
        return np.strings.decode(values, errors="replace")
    return values.astype(str) if values.dtype == object else values


def _one_order(orders: set[str | None], path: Path) -> str | None:
    said = sorted(filter(None, orders))
    if len(said) > 1:
        raise InputError(
            f"the parts of {path} have their axes in the orders {' and '.join(said)}. Store them "
            "alike."
        )
    return said[0] if said else None


def _class_names(
    array: Array | None, stored: dict[str, Stored], notes: list[str]
) -> tuple[str, ...] | None:
    """The file's list of names, if the labels are places in it."""
    if array is None:
        return None
    try:
        labels = [as_labels(each.y, each.y_name) for each in stored.values() if each.y is not None]
    except InputError:
        return None  # Their fault is told later.
    if not labels or not all(each.are_numbers for each in labels):
        return None
    try:
        if array.dtype.kind not in "SUO":
            return None
        listed = as_labels(array.read(), array.name)
    except InputError as error:
        notes.append(f"the classes go by their numbers: {error}")
        return None
    names = tuple(listed.distinct[row] for row in listed.rows)
    places = set(numbers_up_to(len(names)))
    if len(names) == len(listed.distinct) and all(places >= set(each.distinct) for each in labels):
        return names
    notes.append(
        f"the classes go by their numbers, as {array.name} does not have a different name for "
        "each label, counting from 0"
    )
    return None
