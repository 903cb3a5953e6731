"""The files and folders given to `capsnet predict`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsnet._text import as_path
from capsnet.data._arrays.inputs import open_array_file
from capsnet.data._folders import fit_files, holds_pictures, pictures_in, resized
from capsnet.data._folders.tree import escaped_name
from capsnet.data._kinds import AnyPreprocessing
from capsnet.data._open import open_source
from capsnet.data._part import Part
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._reading import Reading
from capsnet.data._records import is_records
from capsnet.data._rows import AnyRows, Rows
from capsnet.data._source import like_the_run
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.data._tables.source import read_one_table
from capsnet.errors import InputError
from capsnet.formats._image import IMAGE_SUFFIXES, read_content
from capsnet.formats._reading import unreadable


class _Input(NamedTuple):
    names: list[str]
    part: Part
    notes: Iterable[str] = ()


def read_inputs(
    paths: Iterable[str | os.PathLike[str]],
    preprocessing: AnyPreprocessing,
    reading: Reading | None = None,
) -> tuple[list[str], AnyRows, tuple[str, ...]]:
    """A name for each row, the rows ALREADY preprocessed, and notes on how they were read.

    An image file is read as the training pictures were under `reading`, and is named by its path.
    A folder or archive gives all image files in it. The rows of a NumPy, HDF5, TFRecord or IDX
    file are named "path[id]" or "path[row]", and those of a table by their id, or else "path:row".
    """
    files = list(map(as_path, paths))
    if not files:
        raise InputError(
            "there are no inputs. Give image files, folders of them, tables or arrays."
        )
    if isinstance(preprocessing, TablePreprocessing):
        return _read_tables(files, preprocessing, reading)
    inputs = list(
        _read_images(files, replace(preprocessing.later(reading or Reading()), labels=None))
    )
    x = _Joined([preprocessing.conform(each.part).x for each in inputs], preprocessing)
    notes = dict.fromkeys(note for each in inputs for note in each.notes)
    return [name for each in inputs for name in each.names], x, tuple(notes)


def _read_tables(
    paths: list[Path], preprocessing: TablePreprocessing, reading: Reading | None
) -> tuple[list[str], NDArray[np.float32], tuple[str, ...]]:
    names: list[str] = []
    notes: list[str] = []
    blocks = []
    for path in paths:
        table = read_one_table(path, preprocessing.layout, preprocessing.header_names, reading)
        ids, x, said = preprocessing.read_table(table)
        places = [
            f"{path}:{row}" if table.is_file else f"{path}[{row}]" for row in table.row_numbers
        ]
        names += [name or place for name, place in zip(ids or places, places, strict=True)]
        notes += said
        blocks.append(x)
    return names, np.concatenate(blocks), tuple(notes)


def _read_images(paths: list[Path], reading: Reading) -> Iterator[_Input]:
    # Files from a shell's pattern are decoded together, as a folder's are.
    for are_pictures, group in groupby(paths, _is_picture_file):
        if are_pictures:
            yield _read_pictures(list(group), reading)
            continue
        for path in group:
            try:
                yield _read_collection(path, reading)
            except OSError as error:
                raise unreadable(path, error) from error


def _is_picture_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not os.path.isdir(path)  # noqa: PTH112


def _read_pictures(paths: list[Path], reading: Reading) -> _Input:
    names = [escaped_name(str(path)) for path in paths]
    rows, kept, notes = fit_files(names, lambda index: read_content(paths[index]), reading)
    title = names[0] if len(names) == 1 else f"{names[0]} and the other files"
    return _Input([names[index] for index in kept], Part(rows, name=title), notes)


def _read_collection(path: Path, reading: Reading) -> _Input:
    name = escaped_name(str(path))
    if is_records(path):
        source = open_source(path.absolute(), needs_labels=False, reading=reading)
        part = list(source.parts.values())[-1]
        return _Input([f"{name}[{row}]" for row in part.row_names()], part, source.notes)
    if holds_pictures(path) or path.is_dir():
        names, (rows, _, notes) = pictures_in(path, reading)
        return _Input(names, Part(rows, name=name), notes)
    if (found := open_array_file(path, reading)) is None:
        return _read_pictures([path], reading)  # It may be one under another name.
    x = resized(like_the_run(found.x, name, replace(reading, axes=found.axes)), reading)
    ids = found.ids if found.ids is not None and len(found.ids) == len(x) else range(len(x))
    return _Input([f"{name}[{row}]" for row in ids], Part(x, name=name), found.notes)


class _Joined(Rows):
    """The inputs one after the other, scaled as they are read."""

    def __init__(self, inputs: list[AnyRows], preprocessing: Preprocessing) -> None:
        self._inputs, self._scale = inputs, preprocessing.scale
        self._starts = np.cumsum([0, *map(len, inputs)])
        super().__init__((int(self._starts[-1]), *preprocessing.shape), np.float32)

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        owners = np.searchsorted(self._starts, rows, "right") - 1
        blocks = (self._inputs[i][rows[owners == i] - self._starts[i]] for i in np.unique(owners))
        return np.concatenate(list(map(self._scale, blocks)))
