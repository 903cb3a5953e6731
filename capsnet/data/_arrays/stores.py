"""Finding the arrays of each part in a file or a folder."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from capsnet.data._arrays.array import Array, Arrays, Store
from capsnet.data._arrays.hdf5_files import hdf5_store
from capsnet.data._arrays.keys import INPUT_NAMES, LABEL_NAMES, Key
from capsnet.data._arrays.labels import labels_in_file
from capsnet.data._arrays.named import named_store
from capsnet.data._arrays.numpy_files import NpyArray, NpzArray
from capsnet.data._folders import holds_pictures
from capsnet.data._part_names import part_called
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats._hdf5 import is_hdf5
from capsnet.formats._npy import is_npy, is_npz, npz_keys

_INPUT_WORD = re.compile(rf"(?<![^_])({'|'.join(INPUT_NAMES)})(?![^_])")


def is_store(path: Path, reading: Reading) -> bool:
    """Whether it is a .npy, .npz or HDF5 file, or a folder of .npy files such as x_train.npy."""
    if path.is_dir():
        stems = (*INPUT_NAMES, Key.of(reading.x_key or "x").stem)
        has_inputs = any(Key.of(key).stem in stems for key in _npy_files(path))
        return has_inputs and not _has_picture_folders(path)
    if is_npz(path):
        keys = npz_keys(path)
        return bool(keys) and (path.suffix.lower() == ".npz" or not holds_pictures(path))
    return is_npy(path) or is_hdf5(path)


def read_store(path: Path, reading: Reading, needs_labels: bool) -> Store:
    """The arrays of each part, still unread."""
    store = _own_store(path, reading, needs_labels)
    if not reading.labels:
        return store
    (part, arrays), *others = store.parts.items()
    y = labels_in_file(reading, path, arrays.x)
    if others:
        raise InputError(
            f"labels names one file, and {path} has several parts. Store the labels of each part "
            "with its inputs, as y_train and y_test."
        )
    return replace(store, parts={part: replace(arrays, y=y)})


def _own_store(path: Path, reading: Reading, needs_labels: bool) -> Store:
    arrays: Mapping[str, Array]
    if path.is_dir():
        arrays = _npy_files(path)
    elif is_npy(path):
        return Store({"train": _with_siblings(path, reading)})
    elif is_npz(path):
        arrays = {key: NpzArray(path, key) for key in npz_keys(path)}
    else:
        return hdf5_store(path, reading, needs_labels)
    return named_store(arrays, str(path), reading, needs_labels)


def _has_picture_folders(folder: Path) -> bool:
    """One folder of plots beside the arrays does not make pictures the data."""
    found = [path for path in folder.glob("[!.]*/") if holds_pictures(path)]
    return len(found) > 1 or any(part_called(path.name) for path in found)


def _npy_files(folder: Path) -> dict[str, Array]:
    """Those in the folder, and in its train, valid and test folders."""
    below = [path for path in sorted(folder.glob("*/")) if part_called(path.name)]
    paths = [path for place in (folder, *below) for path in _npy_paths(place)]
    return {path.relative_to(folder).with_suffix("").as_posix(): NpyArray(path) for path in paths}


def _npy_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.[nN][pP][yY]"))


def _with_siblings(path: Path, reading: Reading) -> Arrays:
    """scans_x.npy goes with scans_y.npy, and scans.npy with scans_labels.npy."""
    x, own = NpyArray(path), Key.of(path.stem)
    siblings = {Key.of(other.stem): NpyArray(other) for other in _npy_paths(path.parent)}

    def beside(*names: str) -> Array | None:
        stems = [_INPUT_WORD.sub(name, own.stem, count=1) for name in names]
        stems += [f"{own.stem}_{name}".lstrip("_") for name in names]
        keys = (own._replace(stem=stem) for stem in stems if stem != own.stem)
        return next((siblings[key] for key in keys if key in siblings), None)

    def named_by(setting: str, key: str | None) -> Array | None:
        found = beside(Key.of(key).stem) if key else None
        if key and found is None and not (reading.like or x.is_table):
            raise InputError(
                f"{path} has no file of {key!r} beside it, which {setting} names. Save both "
                "arrays in one .npz file."
            )
        return found

    # A table's target may be one of its own columns.
    usual = None if reading.target and x.is_table else beside(*LABEL_NAMES)
    y = named_by("y_key", None if reading.labels else reading.y_key) or usual
    return Arrays(x, y, groups=named_by("group", reading.group))
