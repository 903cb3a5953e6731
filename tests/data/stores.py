"""Small HDF5 files, written with h5py alone, and a way to stream arrays however small they are."""

import h5py
import numpy as np

from capsnet.data._arrays import array, chunks, mapped, numpy_files
from capsnet.data._open import open_source
from capsnet.data._reading import Reading
from tests.formats.samples import pixels

X, Y = pixels(24, 3, 5, 7), np.arange(24) % 3
SPLIT_FIELDS = [
    *(("split", "S9"), ("source", "S9"), ("start", "i8"), ("stop", "i8")),
    *(("indices", h5py.ref_dtype), ("available", "?"), ("comment", "S1")),
]


def shrink_limits(monkeypatch):
    """Nothing counts as small, and a block is a few rows."""
    monkeypatch.setattr(array, "MOST_BYTES_IN_MEMORY", 0)
    for module in (chunks, mapped, numpy_files):
        monkeypatch.setattr(module, "BLOCK_BYTES", 500)
    for module in (chunks, mapped):
        monkeypatch.setattr(module, "CHUNK_BYTES", 220)
    monkeypatch.setattr(chunks, "_MOST_BYTES_PER_BAND", 600)


def opened(path, needs_labels=True, **settings):
    return open_source(path, needs_labels=needs_labels, reading=Reading(**settings))


def labels_of(source, part="train"):
    return [source.class_names[index] for index in getattr(source, part).y]


def save_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for key, value in arrays.items():
            file.create_dataset(key, data=value, **(options if np.ndim(value) > 2 else {}))
    return path


def add_splits(path, splits, sources=("features", "targets")):
    """`splits` gives (start, stop) or a list of rows for all sources, or a dict of those."""
    entries = []
    with h5py.File(path, "a") as file:
        for split, given in splits.items():
            for source in sources:
                rows = given.get(source) if isinstance(given, dict) else given
                if isinstance(rows, list):
                    place = -1, -1, file.create_dataset(f"{split}_{source}_rows", data=rows).ref
                else:
                    place = *(rows or (0, 0)), h5py.Reference()
                entries.append((split, source, *place, rows is not None, "."))
        file.attrs["split"] = np.array(entries, SPLIT_FIELDS)
    return path
