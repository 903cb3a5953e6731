"""Which rows a run trains on, which pick its best epoch, and which test it."""

import os
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from capsnet.data import (
    AnyPreprocessing,
    Part,
    Preprocessing,
    Source,
    TablePreprocessing,
    is_table,
    open_source,
    per_class,
    split_calibration,
    split_validation,
)
from capsnet.data._open import as_pair
from capsnet.data._tables.roles import Wishes
from capsnet.data._tables.source import TableSource, open_tables
from capsnet.data._tables.training import TrainingTable
from capsnet.errors import InputError
from capsnet.training.data_settings import DataSettings

__all__ = ["ARRAYS", "Data", "Splits", "for_testing", "is_table", "open_like", "open_splits"]

Data: TypeAlias = str | os.PathLike[str] | tuple[Any, Any] | Any
"""A data set's name or path, arrays `(x, y)`, or an array or a table alone."""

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
    """The names of the numbers to predict. Empty unless the task is regression."""
    preprocessing: AnyPreprocessing
    names: dict[str, str | None]
    """The settings `data` and `test_data` that find these rows again, from any directory."""
    notes: tuple[str, ...]
    """What was decided about the data, a line each, for the user to check."""


def open_splits(
    settings: DataSettings, arrays: dict[str, Data], *, needs_labels: bool = True
) -> Splits:
    """Reads and checks all data for training. `arrays` stand in for the settings of their names."""
    data = _kept(arrays.get("data", settings.data))
    splits = (_table_splits if is_table(data) else _image_splits)(settings, data, needs_labels)
    if (test_data := arrays.get("test_data", settings.test_data)) is None:
        return splits
    other = open_like(splits.preprocessing, test_data, needs_labels)
    name = _name(test_data, other)
    is_same = as_pair(test_data)[0] is as_pair(data)[0] or name == splits.names["data"] != ARRAYS
    if is_same and other.test is None:
        raise InputError(
            f"the test data, {other.name}, is the training data, so it cannot test the run. Give "
            "other rows, or leave it out to be judged on the validation rows."
        )
    _, test, notes = for_testing(other, splits.classes, splits.preprocessing, needs_labels)
    names = splits.names | {"test_data": name}
    return replace(splits, test=test, names=names, notes=splits.notes + notes)


def _image_splits(settings: DataSettings, data: Data | None, needs_labels: bool) -> Splits:
    source = open_source(data, needs_labels=needs_labels)
    _refuse_table_settings(settings, source.name)
    train, valid, _ = _cut(_training_part(source), source.valid is not None, settings)
    preprocessing = Preprocessing.fit(_labelled(train, needs_labels))
    valid, test = (
        None if part is None else preprocessing.conform(_labelled(part, needs_labels))
        for part in (source.valid or valid, source.test)
    )
    names = {"data": _name(data, source), "test_data": None}
    return Splits(
        train, valid, None, test, source.class_names, (), preprocessing, names, source.notes
    )


def _table_splits(settings: DataSettings, data: Data, needs_labels: bool) -> Splits:
    layout = settings.layout
    wishes = Wishes(
        settings.target, settings.task, settings.ignore, settings.id_column, settings.categorical
    )
    # Names outrank the layout, which here was given for this very file.
    is_described = (layout.separator, layout.header_row, layout.sheet) != (None, None, None)
    expected = [] if is_described else wishes.names
    source = open_tables(data, layout, expected, needs_labels=needs_labels)
    table = TrainingTable(_training_part(source), wishes, layout, needs_labels=needs_labels)
    train, *held = _cut(table.rows, source.valid is not None, settings)
    preprocessing = table.fit(train)
    valid, calibration = (None if piece is None else table.fill(piece) for piece in held)
    own, notes = {}, tuple(table.notes)
    for key, rows in {"valid": source.valid, "test": source.test}.items():
        if rows is not None:
            own[key], more = preprocessing.conform(rows, table.classes, needs_labels=needs_labels)
            notes += more
    return Splits(
        train=table.fill(train),
        valid=own.get("valid", valid),
        calibration=calibration,
        test=own.get("test"),
        classes=table.classes,
        targets=tuple(target.name for target in preprocessing.quantities),
        preprocessing=preprocessing,
        names={"data": _name(data, source), "test_data": None},
        notes=notes,
    )


def _cut(
    rows: Part, has_valid: bool, settings: DataSettings
) -> tuple[Part, Part | None, Part | None]:
    """The training, validation and calibration rows. Both fractions are of all `rows`."""
    train, valid, calibration = rows, None, None
    if settings.valid_fraction and not has_valid:
        train, valid = split_validation(rows, settings.valid_fraction, settings.seed)
    if settings.calibration_fraction:
        if rows.y is None or rows.y.ndim == 1:
            raise InputError(
                "calibration_fraction sets the intervals of a regression, and this run is none. "
                "Leave it out."
            )
        share = settings.calibration_fraction * len(rows) / len(train)
        if share >= 1:
            raise InputError(
                "valid_fraction and calibration_fraction leave no rows to train on. Lower them."
            )
        train, calibration = split_calibration(train, share, settings.seed)
    if settings.per_class:
        train = per_class(train, settings.per_class, settings.seed)
    return train, valid, calibration


def open_like(
    preprocessing: AnyPreprocessing, data: Data | None, needs_labels: bool
) -> Source | TableSource:
    """Later data, which must be of the kind that the run was trained on."""
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"
    if is_table(_kept(data)):
        if isinstance(preprocessing, TablePreprocessing):
            names = preprocessing.header_names
            return open_tables(data, preprocessing.layout, names, needs_labels=needs_labels)
        raise InputError(
            f"{name} is a table, but the run takes {preprocessing.describe()}. Give such images."
        )
    source = open_source(data, needs_labels=needs_labels)
    if isinstance(preprocessing, TablePreprocessing):
        raise InputError(f"{name} holds images, but the run was trained on a table. Give a table.")
    return source


def for_testing(
    source: Any, classes: tuple[str, ...], preprocessing: AnyPreprocessing, needs_labels: bool
) -> tuple[str, Part, tuple[str, ...]]:
    """The best part of an `open_like` source to test on, conformed to the run."""
    parts = {"test": source.test, "validation": source.valid, "all": source.train}
    split, part = next((split, part) for split, part in parts.items() if part is not None)
    if isinstance(preprocessing, TablePreprocessing):
        return split, *preprocessing.conform(part, classes, needs_labels=needs_labels)
    try:
        part = source.relabel(_labelled(part, needs_labels), classes)
    except InputError:
        if needs_labels:
            raise
        part = replace(part, y=None)
    return split, preprocessing.conform(part), ()


def _refuse_table_settings(settings: DataSettings, name: str) -> None:
    asked = [
        key for key in ("target", "ignore", "id_column", "categorical") if getattr(settings, key)
    ]
    if asked or settings.task == "regression":
        setting = asked[0] if asked else "task=regression"
        raise InputError(f"{setting} is for tables, and {name} holds images. Leave it out.")


def _kept(data: Data | None) -> Data | None:
    if isinstance(data, str) and data == ARRAYS:
        raise InputError(
            "this run's data was given as arrays, which a run does not keep. Name the data to "
            "use, with --data or data=."
        )
    return data


def _name(data: Data | None, source: Source | TableSource) -> str:
    return source.name if isinstance(data, str | os.PathLike | None) else ARRAYS


def _training_part(source: Source | TableSource) -> Any:
    if source.train is None:
        raise InputError(f"{source.name} has no training part. Give data that has one.")
    return source.train


def _labelled(part: Part, needs_labels: bool) -> Part:
    if part.y is None and needs_labels:
        raise InputError(f"{part.name} has no labels. Give one for each image.")
    return part
