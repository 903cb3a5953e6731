"""Which rows a run trains on, which pick its best epoch, and which test it."""

import os
from dataclasses import dataclass, fields, replace
from typing import Any

from capsnet._text import as_path
from capsnet.data._arrays.stores import is_store
from capsnet.data._kinds import AnyPreprocessing
from capsnet.data._open import as_pair, open_source
from capsnet.data._part import Part
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._survey import channel_statistics
from capsnet.data._tables.naming import with_groups
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.data._tables.roles import Wishes
from capsnet.data._tables.source import is_table, open_tables
from capsnet.data._tables.training import TrainingTable
from capsnet.errors import InputError
from capsnet.model import Model, Spec
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._rows._cuts import cut, remarks
from capsnet.training._rows._later_data import ARRAYS, Data, LaterData, kept, labelled
from capsnet.training._rows._multi_hot import labelled_like_the_run, require_several

_FOR_TABLES = ("ignore", "categorical")
_FOR_IMAGES = (
    *("image_size", "normalize", "crop", "color", "bit_depth"),
    *("axes", "record_shape", "record_dtype"),
)
_FOR_ARRAY_FILES = ("labels", "y_key")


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
    names: dict[str, Any]
    """The settings, such as `data`, that find these rows again from any directory."""
    notes: tuple[str, ...]
    """What was decided about the data, a line each, for the user to check."""
    checksum: int | None
    """Of the rows that were cut from the training part to judge the run."""
    statistics: tuple[tuple[float, ...], tuple[float, ...]] = ((), ())
    """With the setting `normalize`, the channels' means and deviations."""

    def spec_for(self, model: type[Model]) -> Spec:
        """What `model` is told about this data, if it can take it."""
        shape = self.preprocessing.shape
        if len(shape) == 4 and not model.takes_video:
            raise InputError(
                f"{self.train.name} holds videos, which {model.__name__} does not take. Use "
                "--model attention, or give single frames."
            )
        fewest, most = self._labels_per_row()
        if most and model.needs_labels and not model.takes_multi_hot:
            raise InputError(
                f"{self.train.name} has multi-hot labels, and {model.__name__} takes one class for "
                "each input. Use --model capsnet, or give each input one class."
            )
        return Spec(
            shape,
            self.classes,
            len(self.train),
            self.targets,
            value_range=self.preprocessing.value_range,
            pixel_mean=self.statistics[0],
            pixel_std=self.statistics[1],
            most_labels=most,
            fewest_labels=fewest,
        )

    def _labels_per_row(self) -> tuple[int, int]:
        if self.train.y is None or not self.train.is_multi_hot:
            return 0, 0
        counts = self.train.y.sum(axis=1)
        return int(counts.min()), max(1, int(counts.max()))


def open_splits(
    settings: DataSettings,
    arrays: dict[str, Data],
    *,
    needs_labels: bool = True,
    verbose: bool = False,
    known: AnyPreprocessing | None = None,
) -> Splits:
    """Reads and checks all data for training. `arrays` stand in for the settings of their names.

    A table keeps the features of a `known` preprocessing, for weights that expect them.
    """
    data = kept(arrays.get("data", settings.data))
    test_data = arrays.get("test_data", settings.test_data)
    if test_data is not None and settings.test_fraction:
        raise InputError("test_data and test_fraction both give the test rows. Leave one out.")
    if is_table(data, settings.reading()):
        splits = _table_splits(settings, data, needs_labels, known)
    else:
        splits = _image_splits(settings, data, needs_labels, verbose)
    if test_data is not None:
        resolved = replace(settings, **splits.names)
        other = LaterData(test_data, resolved, splits.preprocessing, needs_labels, verbose)
        is_same = as_pair(test_data)[0] is as_pair(data)[0]
        splits = _tested_on(splits, other, _name(test_data, other.name), is_same, needs_labels)
    held = {"validation": splits.valid, "test": splits.test}
    return replace(
        splits, notes=splits.notes + remarks(splits.train, held, splits.classes, settings)
    )


def _tested_on(
    splits: Splits, other: LaterData, name: str, is_same: bool, needs_labels: bool
) -> Splits:
    if (is_same or name == splits.names["data"] != ARRAYS) and other.best != "test":
        raise InputError(
            f"the test data, {other.name}, is the training data, so it cannot test the run. Give "
            "other rows, or leave it out to be judged on the validation rows."
        )
    test, notes = other.part(other.best, splits.classes)
    if needs_labels:
        test = labelled_like_the_run(test, len(splits.classes), splits.train.is_multi_hot)
    if shared := _files_of(test, name) & _files_of(splits.train, splits.names["data"]):
        raise InputError(
            f"{len(shared):,} of the test data's {len(test):,} files are training files too, such "
            f"as {min(shared)}. Give a folder of other pictures."
        )
    names = splits.names | {"test_data": name}
    return replace(splits, test=test, names=names, notes=splits.notes + notes)


def _files_of(part: Part, folder: str) -> set[str]:
    """The paths of its pictures, if it has any."""
    if part.ids is None or part.ids.dtype.kind != "U" or not as_path(folder).is_dir():
        return set()
    return {f"{folder}/{name}" for name in part.ids.tolist()}


def _image_splits(
    settings: DataSettings, data: Data | None, needs_labels: bool, verbose: bool
) -> Splits:
    source = open_source(data, needs_labels=needs_labels, reading=settings.reading(verbose=verbose))
    # A folder of pictures may have a table of labels, whose columns these name.
    unused = _FOR_TABLES if source.are_pictures else ("target", "id_column", *_FOR_TABLES)
    _refuse(settings, unused, f"tables, and {source.name} holds images")
    if settings.crop != "none" and not (settings.image_size or source.are_pictures):
        raise InputError(
            f"crop cuts images to the shape of --image-size, and {source.name} has one size "
            "already. Give --image-size too, or set resized_crop for random crops in training."
        )
    if settings.task == "regression":
        raise InputError(
            f"task=regression is for tables, and {source.name} holds images. Leave it out."
        )
    if needs_labels:
        require_several(_training_part(source))
    rows = cut(labelled(_training_part(source), needs_labels), settings, _present(source, settings))
    preprocessing = Preprocessing.fit(rows.train)
    valid, test = (
        None if part is None else preprocessing.conform(labelled(part, needs_labels))
        for part in (source.valid or rows.valid, source.test or rows.test)
    )
    names = _names(settings, data, source.name)
    if source.are_pictures:
        names["image_size"] = preprocessing.shape[-2:]
    splits = Splits(
        train=rows.train,
        valid=valid,
        calibration=None,
        test=test,
        classes=source.class_names,
        targets=(),
        preprocessing=preprocessing,
        names=names,
        notes=source.notes,
        checksum=rows.checksum(preprocessing.scale),
    )
    if settings.normalize:
        return replace(splits, statistics=channel_statistics(rows.train, preprocessing.scale))
    return splits


def _table_splits(
    settings: DataSettings, data: Data, needs_labels: bool, known: AnyPreprocessing | None
) -> Splits:
    layout = settings.layout
    wishes = Wishes(**{field.name: getattr(settings, field.name) for field in fields(Wishes)})
    # Names outrank the layout, which here was given for this very file.
    is_described = (layout.separator, layout.header_row, layout.sheet) != (None, None, None)
    expected = [] if is_described else wishes.names
    source = open_tables(
        data, layout, expected, needs_labels=needs_labels, reading=settings.reading()
    )
    _refuse(settings, _FOR_IMAGES, f"images, and {source.name} is a table")
    path = as_path(source.name)
    if not (path.exists() and is_store(path, settings.reading())):
        purpose = f"array files, and the target of {source.name} is a column that --target names"
        _refuse(settings, _FOR_ARRAY_FILES, purpose)
    stored = _training_part(source)
    if stored.groups is not None:
        wishes = replace(wishes, group=None)
    table = TrainingTable(stored, wishes, layout, needs_labels=needs_labels)
    rows = with_groups(table.rows, stored, settings.group)
    pieces = cut(rows, settings, _present(source, settings))
    preprocessing = table.fit(
        pieces.train, known if isinstance(known, TablePreprocessing) else None
    )
    filled = pieces.map(table.fill)
    own, notes = {}, tuple(table.notes)
    for key, given in {"valid": source.valid, "test": source.test}.items():
        if given is not None:
            own[key], more = preprocessing.conform(given, table.classes, needs_labels=needs_labels)
            notes += more
    return Splits(
        train=filled.train,
        valid=own.get("valid", filled.valid),
        calibration=filled.calibration,
        test=own.get("test", filled.test),
        classes=table.classes,
        targets=tuple(target.name for target in preprocessing.quantities),
        preprocessing=preprocessing,
        names=_names(settings, data, source.name),
        notes=notes,
        checksum=filled.checksum(preprocessing.scale),
    )


def _present(source: Any, settings: DataSettings) -> list[str]:
    if source.test is not None and settings.test_fraction:
        raise InputError(f"{source.name} has a test part of its own. Leave test_fraction out.")
    return [name for name in ("valid", "test") if getattr(source, name) is not None]


def _refuse(settings: DataSettings, unused: tuple[str, ...], purpose: str) -> None:
    for name in unused:
        if getattr(settings, name) != getattr(DataSettings, name):
            raise InputError(f"{name} is for {purpose}. Leave it out.")


def _names(settings: DataSettings, data: Data | None, name: str) -> dict[str, Any]:
    names = {"data": _name(data, name), "test_data": None}
    for key, path in {"labels": settings.labels, "init_from": settings.init_from}.items():
        if path and as_path(path).exists():
            names[key] = str(as_path(path).resolve())
    return names


def _name(data: Data | None, name: str) -> str:
    return name if isinstance(data, str | os.PathLike | None) else ARRAYS


def _training_part(source: Any) -> Any:
    if source.train is None:
        raise InputError(f"{source.name} has no training part. Give data that has one.")
    return source.train
