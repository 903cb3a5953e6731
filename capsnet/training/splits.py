"""Which rows a run trains on, which pick its best epoch, and which test it."""

import os
from dataclasses import dataclass
from typing import Any, TypeAlias

from capsnet.data import (
    AnyPreprocessing,
    Part,
    Preprocessing,
    Source,
    open_source,
    per_class,
    split_validation,
)
from capsnet.errors import InputError
from capsnet.training.data_settings import DataSettings

Data: TypeAlias = str | os.PathLike[str] | tuple[Any, Any]
"""A data set's name or path, or arrays `(x, y)`."""

ARRAYS = "<arrays>"
"""What the settings say in place of data that has no name or path."""


@dataclass(frozen=True)
class Splits:
    """The parts of a run's data, all in one unit and with labels that index `classes`."""

    train: Part
    valid: Part | None
    calibration: Part | None
    test: Part | None
    classes: tuple[str, ...]
    targets: tuple[str, ...]
    preprocessing: AnyPreprocessing
    names: dict[str, str | None]
    """The settings `data` and `test_data` that find these rows again, from any directory."""
    notes: tuple[str, ...]


def is_table(data: Data | None) -> bool:
    return False


def open_splits(
    settings: DataSettings, arrays: dict[str, Data], *, needs_labels: bool = True
) -> Splits:
    """Reads and checks all data for training. `arrays` stand in for the settings of their names."""
    data = arrays.get("data", settings.data)
    source = _open(data)
    train, valid = _train_and_valid(source, settings)
    if settings.per_class:
        train = per_class(train, settings.per_class, settings.seed)
    names = {"data": _name(data, source), "test_data": None}
    test = source.test
    if (test_data := arrays.get("test_data", settings.test_data)) is not None:
        other = _open(test_data)
        test = other.relabel(_for_testing(other)[1], source.class_names)
        names["test_data"] = _name(test_data, other)
    preprocessing = Preprocessing.fit(train)
    return Splits(
        _labelled(train),
        None if valid is None else preprocessing.conform(_labelled(valid)),
        None,
        None if test is None else preprocessing.conform(_labelled(test)),
        source.class_names,
        (),
        preprocessing,
        names,
        (),
    )


def held_out(
    settings: DataSettings,
    data: Data | None,
    classes: tuple[str, ...],
    preprocessing: Any,
    *,
    needs_labels: bool = True,
) -> tuple[str, Part, tuple[str, ...]]:
    """The rows of `data`, or of the run's own, on which to judge a run, and what they are.

    They are the test part, or else the validation part. Data that the run never saw, and that
    has neither, is taken whole.
    """
    source = _open(data if data is not None else settings.test_data or settings.data)
    split, part = _for_testing(source)
    if source.name == settings.test_data:
        split = "test"
    elif source.name == settings.data and split == "all":
        if (valid := _train_and_valid(source, settings)[1]) is None:
            raise InputError("this run held out no rows. Name the data to use, with --data.")
        split, part = "validation", valid
    return split, preprocessing.conform(source.relabel(_labelled(part), classes)), ()


def _open(data: Data | None) -> Source:
    if isinstance(data, str) and data == ARRAYS:
        raise InputError(
            "this run's data was given as arrays, which a run does not keep. Name the data to "
            "use, with --data or data=."
        )
    return open_source(data)


def _name(data: Data | None, source: Source) -> str:
    return ARRAYS if isinstance(data, tuple | list) else source.name


def _train_and_valid(source: Source, settings: DataSettings) -> tuple[Part, Part | None]:
    if source.train is None:
        raise InputError(f"{source.name} has no training part. Give data that has one.")
    if source.valid is not None or not settings.valid_fraction:
        return source.train, source.valid
    return split_validation(source.train, settings.valid_fraction, settings.seed)


def _for_testing(source: Source) -> tuple[str, Part]:
    parts = {"test": source.test, "validation": source.valid, "all": source.train}
    return next((split, part) for split, part in parts.items() if part is not None)


def _labelled(part: Part) -> Part:
    if part.y is None:
        raise InputError(f"{part.name} has no labels. Give one for each image.")
    return part
