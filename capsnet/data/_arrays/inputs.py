"""The inputs alone in a file of arrays, for prediction."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from capsnet.data._arrays.array import Array, Arrays, Store
from capsnet.data._arrays.datasets import Dataset
from capsnet.data._arrays.numpy_files import NpyArray
from capsnet.data._arrays.ragged import fit_ragged
from capsnet.data._arrays.source import ids_of
from capsnet.data._arrays.stores import is_store, read_store
from capsnet.data._reading import Reading
from capsnet.data._rows import AnyRows
from capsnet.errors import InputError
from capsnet.formats._idx import is_idx, read_idx
from capsnet.formats._npy import is_npy
from capsnet.formats._reading import damaged
from capsnet.formats._refusals import refuse_unread_kind

_ARRAY_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")


def inputs_in(path: Path, reading: Reading) -> Array | None:
    """The inputs in a .npy, .npz or HDF5 file: those of its test part, or else the nearest."""
    store = _store_of_inputs(path, reading)
    return None if store is None else list(store.parts.values())[-1].x


def _store_of_inputs(path: Path, reading: Reading) -> Store | None:
    if not is_store(path, reading):
        return None
    if not path.is_dir() and is_npy(path):
        return Store({"train": Arrays(NpyArray(path))})
    try:
        return read_store(path, Reading(x_key=reading.x_key), needs_labels=False)
    except InputError:
        if not reading.x_key or "x_key" in reading.told:
            raise
        # A run's key is only a first guess for other files than its own.
        return read_store(path, Reading(), needs_labels=False)


class ArrayFile(NamedTuple):
    x: AnyRows
    axes: str | None
    ids: NDArray[Any] | None = None
    notes: Sequence[str] = ()


def open_array_file(path: Path, reading: Reading) -> ArrayFile | None:
    """Those inputs as images, or the array in an IDX file. None for other files."""
    if (store := _store_of_inputs(path, reading)) is None:
        return None if (values := read_idx_file(path)) is None else ArrayFile(values, reading.axes)
    *others, (part, arrays) = store.parts.items()
    x: AnyRows
    axes: str | None
    if isinstance(arrays.x, Dataset) and arrays.x.is_ragged:
        x, axes = fit_ragged(arrays.x, replace(reading, skip_corrupt=False)).rows, "NCHW"
    else:
        x, axes = arrays.x.images(reading)
    notes = [f"the inputs are the {part} part of {path}"] if others else []
    return ArrayFile(x, axes, ids_of(arrays.ids, (*x.shape, 0)[0], notes), notes)


def read_idx_file(path: Path) -> NDArray[Any] | None:
    """The array in an IDX file, or None for a kind of file that another reader may know."""
    if is_idx(path):
        return read_idx(path)
    refuse_unread_kind(path)
    refuse_false_suffix(path)
    return None


def refuse_false_suffix(path: Path) -> None:
    if path.suffix.lower() in _ARRAY_SUFFIXES:
        raise damaged(path, f"it does not start as a {path.suffix} file does, or holds no arrays")
