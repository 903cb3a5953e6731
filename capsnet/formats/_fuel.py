"""Fuel's H5PYDataset layout: a dataset for each source, and a table of each split's rows in it."""

import errno
import math
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from capsnet.formats._atomic import whole_file
from capsnet.formats._hdf5 import checked_dataset, decoded
from capsnet.formats._reading import damaged

Selection: TypeAlias = range | NDArray[np.int64]
"""Rows of a dataset, in increasing order."""

_FIELDS = {"split", "source", "start", "stop", "available"}
_ROOM_FOR_METADATA = 1 << 16
_ROOM_PER_TEXT = 64


def read_splits(file: Any, path: Path) -> dict[str, dict[str, Selection]] | None:
    """The rows of each split in each source that it has, or None if the file is not Fuel's."""
    table = file.attrs.get("split")
    if not isinstance(table, np.ndarray) or not set(table.dtype.names or ()) >= _FIELDS:
        return None
    splits: dict[str, dict[str, Selection]] = {}
    for entry in table.ravel():
        if entry["available"]:
            split, source = decoded(entry["split"]), decoded(entry["source"])
            if source not in file:
                raise damaged(path, f"the split {split!r} lists {source!r}, which is not there")
            splits.setdefault(split, {})[source] = _selection(file, entry, path)
    return splits


def _selection(file: Any, entry: Any, path: Path) -> Selection:
    split, source = decoded(entry["split"]), decoded(entry["source"])
    rows: Selection
    if "indices" in entry.dtype.names and entry["indices"]:
        name = f"the list of rows of {split!r} in {path}"
        listed = np.asarray(checked_dataset(file, file[entry["indices"]].name, name)[()])
        if listed.size and listed.dtype.kind not in "ui":
            raise damaged(name, f"it holds {listed.dtype}, and not row numbers")
        rows = np.unique(listed.astype(np.int64))
        start, stop = (int(rows[0]), int(rows[-1]) + 1) if rows.size else (0, 0)
    else:
        start, stop = int(entry["start"]), int(entry["stop"])
        rows = range(start, stop)
    count = len(checked_dataset(file, source, f"{source} in {path}"))
    if not 0 <= start <= stop <= count:
        cause = f"the split {split!r} takes rows {start:,} up to {stop:,} of {count:,} in {source}"
        raise damaged(path, cause)
    return rows


@dataclass(frozen=True)
class Column:
    """A dataset to write, whose `blocks` of rows are read once. The dtype object means text."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[NDArray[Any]]
    labels: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, values: NDArray[Any], *labels: str, **attributes: Any) -> "Column":
        if values.dtype.kind in "SUO":
            values = np.frompyfunc(_storable, 1, 1)(values)
        return cls(values.shape, values.dtype, [values], labels, attributes)


def write_fuel(
    path: Path, columns: Mapping[str, Column], splits: Mapping[str, Mapping[str, range]]
) -> None:
    """Writes the file whole or not at all. The columns that `splits` names are Fuel's sources."""
    import h5py

    with whole_file(path) as temporary:
        _check_room(temporary, sum(map(_room_for, columns.values())) + _ROOM_FOR_METADATA)
        with h5py.File(temporary, "w") as file:
            file.attrs["split"] = _split_table(splits)
            offsets = {name: _create(file, name, column) for name, column in columns.items()}
        # HDF5 can crash the process when a write fails, so the bulk goes past it.
        with temporary.open("rb+") as file:
            for name, offset in offsets.items():
                if offset is not None:
                    file.seek(offset)
                    for block in columns[name].blocks:
                        file.write(np.ascontiguousarray(block, columns[name].dtype).data)


def _storable(value: object) -> str:
    """HDF5's text is UTF-8 without zeros, and a file's name need not be."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.encode(errors="replace").decode().replace("\0", "")


def _room_for(column: Column) -> int:
    if column.dtype.hasobject:
        return sum(_ROOM_PER_TEXT + len(text) for block in column.blocks for text in block.flat)
    return math.prod(column.shape) * column.dtype.itemsize


def _check_room(path: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(path.parent).free):
        raise OSError(errno.ENOSPC, f"it needs {size:,} bytes, and the disk has {free:,} free")
    path.touch()
    os.truncate(path, size)  # Fails where a file may not be that large.


def _create(file: Any, name: str, column: Column) -> int | None:
    """Writes text, and for numbers returns the place that is kept for them."""
    import h5py

    if column.dtype.hasobject:
        texts = np.concatenate(list(column.blocks))
        dataset = file.create_dataset(name, data=texts, dtype=h5py.string_dtype())
    else:
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        dataset = file.create_dataset(name, column.shape, column.dtype, dcpl=properties)
    for axis, label in enumerate(column.labels):
        dataset.dims[axis].label = label
    dataset.attrs.update(column.attributes)
    return None if column.dtype.hasobject else dataset.id.get_offset()


def _split_table(splits: Mapping[str, Mapping[str, range]]) -> NDArray[Any]:
    import h5py

    sources = sorted({source for ranges in splits.values() for source in ranges})
    fields = [
        ("split", f"S{max(map(len, splits))}"),
        ("source", f"S{max(map(len, sources))}"),
        ("start", np.int64),
        ("stop", np.int64),
        ("indices", h5py.ref_dtype),
        ("available", bool),
        ("comment", "S1"),
    ]
    entries = [
        (split, source, rows.start, rows.stop, h5py.Reference(), source in ranges, ".")
        for split, ranges in splits.items()
        for source in sources
        for rows in [ranges.get(source, range(0))]
    ]
    return np.array(entries, fields)
