"""Any source as one file that is quick to open: HDF5 in Fuel's layout, or TFRecord."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from capsnet._text import as_path
from capsnet.data._arrays.hdf5_files import is_checkpoint
from capsnet.data._arrays.writing import write_images, write_tables
from capsnet.data._folders import resized
from capsnet.data._images import describe_shape
from capsnet.data._keywords import reading_from
from capsnet.data._labels import LostLabels
from capsnet.data._open import as_pair, is_named, open_source
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._reading import Reading
from capsnet.data._records import write_records
from capsnet.data._rows import AnyRows, Rows
from capsnet.data._source import Source, Stored, assemble
from capsnet.data._survey import sample_of
from capsnet.data._tables.source import is_table, open_tables
from capsnet.errors import InputError
from capsnet.formats import _hdf5
from capsnet.formats._tfrecord import has_tfrecord_name

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


@dataclass(frozen=True)
class Converted:
    """What `convert` wrote. Printing it gives the notes and the summary."""

    path: Path
    summary: str
    """The parts, and their sizes and shapes, in a line."""
    notes: tuple[str, ...]
    """What was decided on the way, for the user to check."""

    def __str__(self) -> str:
        return "\n".join([*(f"Note: {note}" for note in self.notes), f"Wrote {self.summary}."])


def convert(
    data: Any,
    destination: str | os.PathLike[str],
    *,
    valid: Any = None,
    test: Any = None,
    class_names: Sequence[str] | None = None,
    verbose: bool = True,
    **settings: Any,
) -> Converted:
    """Write `data` to a .h5 file in Fuel's layout, or to a .tfrecord file, a few rows at a time.

    `data` is anything that `capsnet.train` takes: a name, a path, arrays `(x, y)` or `x` alone.
    Arrays can have `valid` and `test` arrays beside them, and `class_names` for labels that count
    from 0. `settings` are those of `capsnet.train` that say how to read data, such as `image_size`
    and `axes`. With `verbose`, slow reading shows its progress on stderr.

    The file is written whole or not at all, and never over its source.
    """
    path, reading = as_path(destination), reading_from(settings, "convert", verbose=verbose)
    given = {key: part for key, part in {"valid": valid, "test": test}.items() if part is not None}
    if isinstance(data, str | os.PathLike | None) and (given or class_names is not None):
        raise InputError("valid, test and class_names go with arrays. A file has its own.")
    _check_destination(path, data, reading)
    if is_table(data, reading):
        if class_names is not None:
            raise InputError("class_names is for images. Give a table's classes as text.")
        return _convert_tables(data, given, path, reading)
    if reading.crop == "random":
        raise InputError(
            "crop=random cuts anew in each epoch, which a file cannot. Convert with crop=center."
        )
    source = _on_one_scale(_open_images(data, given, class_names, reading))
    return _write_images(source, path, reading)


def _write_images(source: Source, path: Path, reading: Reading) -> Converted:
    if _is_records(path) and any(part.is_multi_hot for part in source.parts.values()):
        raise InputError(
            f"{path} would hold one class for each image, and the data has multi-hot labels. "
            "Convert it to .h5."
        )
    with _writing(path):
        if _is_records(path):
            write_records(source, path)
        else:
            write_images(source, path, reading)
    first = next(iter(source.parts.values())).x
    classes = f"{len(source.class_names):,} classes" if source.class_names else "no labels"
    counts = {key: len(part) for key, part in source.parts.items()}
    summary = f"{_counted(counts)} images, {describe_shape(first.shape[1:])}, {first.dtype}"
    notes = source.notes
    if _is_records(path) and len(counts) > 1:
        notes += ("all parts are in one file, and each record's feature 'split' names its part",)
    return Converted(path, f"{summary}, {classes}", notes)


def _open_images(
    data: Any, others: dict[str, Any], class_names: Sequence[str] | None, reading: Reading
) -> Source:
    if others or class_names is not None:
        return _from_arrays({"train": data} | others, class_names, reading)
    source = open_source(data, needs_labels=False, reading=reading)
    return open_source(data, reading=reading) if _tell_of_lost_labels(source.notes) else source


def _tell_of_lost_labels(notes: Sequence[str]) -> bool:
    """Data may have no labels, but those that it has must not be dropped for a fault."""
    return any(isinstance(note, LostLabels) for note in notes)


def _from_arrays(
    parts: dict[str, Any], class_names: Sequence[str] | None, reading: Reading
) -> Source:
    names = None if class_names is None else tuple(map(str, class_names))
    if names is not None and len(set(names)) < len(names):
        raise InputError("class_names has a name twice. Give each class a name of its own.")
    stored = {key: Stored(*as_pair(part), f"x_{key}", f"y_{key}") for key, part in parts.items()}
    source = assemble("arrays", stored, names, reading=reading)
    return source.with_parts(lambda part: replace(part, x=resized(part.x, reading)))


def _on_one_scale(source: Source) -> Source:
    """All parts share a dataset, so where their types differ they get the training rows' units."""
    parts = source.parts
    if len({part.x.dtype for part in parts.values()}) == 1:
        for part in parts.values():
            if part.x.dtype.kind == "f":
                sample_of(part)  # It refuses NaN.
        return source
    preprocessing = Preprocessing.fit(next(iter(parts.values())))
    source = source.with_parts(preprocessing.conform)
    dtype = np.result_type(*(part.x.dtype for part in source.parts.values()))
    return source.with_parts(lambda part: replace(part, x=_as_type(part.x, dtype)))


def _as_type(x: AnyRows, dtype: np.dtype[Any]) -> AnyRows:
    return x.map(lambda rows: rows.astype(dtype)) if isinstance(x, Rows) else x.astype(dtype)


def _convert_tables(data: Any, others: dict[str, Any], path: Path, reading: Reading) -> Converted:
    if _is_records(path):
        raise InputError(f"{path} would hold images, and the data is a table. Convert it to .h5.")
    if reading.image_size or reading.axes:
        raise InputError("image_size and axes are for images, and the data is a table.")
    parts: dict[str, Any] = {k: open_tables(v, reading.layout).train for k, v in others.items()}
    names = [*reading.target, *filter(None, [reading.id_column])]
    source = open_tables(data, reading.layout, names, needs_labels=False, reading=reading)
    if any(_tell_of_lost_labels(rows.x.notes) for rows in source.parts.values()):
        source = open_tables(data, reading.layout, names, reading=reading)
    source = replace(source, **parts)
    with _writing(path):
        write_tables(source, path, reading)
    tables = {key: rows.x for key, rows in source.parts.items()}
    first = next(iter(tables.values()))
    notes = first.notes
    if next(iter(source.parts.values())).y is None:
        notes += ("every column is kept, so choose the target when you train",)
    counts = {key: len(table) for key, table in tables.items()}
    return Converted(path, f"{_counted(counts)} rows, {len(first.columns):,} columns", notes)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}. Check the folder, its permissions "
            "and the free space."
        ) from error


def _counted(counts: dict[str, int]) -> str:
    return " + ".join(f"{count:,} {split}" for split, count in counts.items())


def _is_records(path: Path) -> bool:
    return path.suffix.lower() not in _HDF5_SUFFIXES and has_tfrecord_name(path)


def _check_destination(path: Path, data: Any, reading: Reading) -> None:
    if path.suffix.lower() not in _HDF5_SUFFIXES and not _is_records(path):
        raise InputError(f"cannot tell what to write to {path}. End its name in .h5 or .tfrecord.")
    is_path = isinstance(data, str | os.PathLike) and not is_named(data)
    sources = [as_path(each) for each in (data if is_path else None, reading.labels) if each]
    with suppress(OSError):  # Reading or writing will say what is wrong.
        if any(_belongs_to(path, source) for source in sources):
            raise InputError(f"{path} is the source, or a part of it. Write somewhere else.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} exists, and is not a file. Give a file's name.")
        if path.exists() and _is_checkpoint(path):
            raise InputError(f"{path} is a run's checkpoint. Write somewhere else.")


def _belongs_to(path: Path, source: Path) -> bool:
    """A new shard among the source's would be read with them, so it counts too."""
    if source.is_dir():
        return _is_records(path) and source.resolve() in path.resolve().parents
    if source.exists():
        return path.exists() and path.samefile(source)
    return path.absolute().match(str(source.absolute()))


def _is_checkpoint(path: Path) -> bool:
    with suppress(InputError), _hdf5.explaining(path), _hdf5.open_hdf5(path) as file:
        return is_checkpoint(file)
    return False
