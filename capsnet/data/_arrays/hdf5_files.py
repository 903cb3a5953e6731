"""The parts of an HDF5 file: Fuel's splits, or datasets with the usual names."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from capsnet.data._arrays.array import Array, Arrays, Store
from capsnet.data._arrays.datasets import Dataset
from capsnet.data._arrays.keys import find_class_names, find_parts
from capsnet.data._arrays.named import absent_keys, named_store
from capsnet.data._labels import listing
from capsnet.data._part_names import PARTS, part_called
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats import _hdf5
from capsnet.formats._fuel import Selection, read_splits

GROUPED_BY = "capsnet_group"
"""The attribute of a converted file's groups that holds the setting which made them."""


def hdf5_store(path: Path, reading: Reading, needs_labels: bool) -> Store:
    with _hdf5.explaining(path), _hdf5.open_hdf5(path) as file:
        _refuse_other_uses(file, path)
        splits = read_splits(file, path)
        arrays = {key: Dataset(path, key) for key in _hdf5.dataset_names(file)}
    if splits is None:
        return named_store(arrays, str(path), reading, needs_labels)
    return _Fuel(path, arrays, splits).store(reading, needs_labels)


def is_checkpoint(file: Any) -> bool:
    return "format_version" in file.attrs and "parameters" in file


def _refuse_other_uses(file: Any, path: Path) -> None:
    if is_checkpoint(file):
        raise InputError(
            f"{path} is a run's checkpoint, and not data. Give it as RUN to evaluate or predict, "
            "or start from its weights with --set init_from=RUN."
        )
    if "PYTABLES_FORMAT_VERSION" in file.attrs and any(
        "pandas_type" in getattr(file.get(key), "attrs", ()) for key in file
    ):
        raise InputError(
            f"{path} is in pandas' own layout, which keeps text as pickles. Convert it with "
            "pandas.read_hdf(path).to_csv('data.csv', index=False)."
        )


class _Fuel:
    def __init__(
        self, path: Path, arrays: Mapping[str, Dataset], splits: dict[str, dict[str, Selection]]
    ) -> None:
        self._path, self._arrays = path, arrays
        self._splits = {
            name: sources for name, sources in splits.items() if any(map(len, sources.values()))
        }
        self._notes: list[str] = []
        self._names = self._chosen()

    def store(self, reading: Reading, needs_labels: bool) -> Store:
        parts: dict[str, Arrays] = {}
        for part, split in self._names.items():
            try:
                parts[part] = self._part(split, reading, needs_labels, is_cut=part == "train")
            except InputError:
                # A contest's test split has no targets, and Fuel has a way to say so.
                if not parts or self._splits[split].keys() >= self._first_sources():
                    raise
                self._notes.append(f"the split {split!r} lacks inputs or labels, and is left out")
        self._note_shared_rows(parts)
        notes = self._notes + absent_keys(self._arrays, str(self._path), reading)
        return Store(parts, find_class_names(self._arrays), notes)

    def _first_sources(self) -> set[str]:
        return set(self._splits[next(iter(self._names.values()))])

    def _chosen(self) -> dict[str, str]:
        """The split that serves as each part."""
        called = {part_called(split): split for split in reversed(self._splits)}
        if len(self._splits) == 1 and None in called:
            called = {"train": called[None]}
        names = {part: called[part] for part in PARTS if part in called}
        if not names:
            raise InputError(
                f"{self._path} has no split called train, valid or test. It has "
                f"{listing(list(self._splits)) or 'no rows in any'}. Rename one in its split table."
            )
        if others := [split for split in self._splits if split not in names.values()]:
            self._notes.append(f"only train, valid and test are used, and not {listing(others)}")
        return names

    def _part(self, split: str, reading: Reading, needs_labels: bool, *, is_cut: bool) -> Arrays:
        selections = self._splits[split]
        sources = {key: Dataset(self._path, key, rows) for key, rows in selections.items()}
        where = f"the split {split!r} of {self._path}"
        [found, *_] = find_parts(
            sources, where, replace(reading, group=None), needs_labels
        ).values()
        rows = next(selections[key] for key, source in sources.items() if source is found.x)

        def beside(key: str) -> Array | None:
            """A source, or a dataset that is none but has a row for each of the inputs'."""
            if key in sources:
                return sources[key]
            return Dataset(self._path, key, rows) if key in self._arrays else None

        group = self._group_key(reading.group)
        groups = beside(group) if group else None
        if group and groups is None and is_cut and not (reading.like or found.x.is_table):
            raise InputError(
                f"{self._path} has no {group!r}, which group names. It holds "
                f"{listing(list(self._arrays))}. Name a dataset with a value for each row."
            )
        return replace(found, ids=found.ids or beside("ids"), groups=groups)

    def _group_key(self, asked: str | None) -> str | None:
        """A converted file's groups apply unless the setting names others."""
        stored = self._arrays["groups"].attributes() if "groups" in self._arrays else {}
        is_converted = GROUPED_BY in stored and asked in (None, stored[GROUPED_BY])
        return "groups" if is_converted else asked

    def _note_shared_rows(self, parts: Mapping[str, Arrays]) -> None:
        inputs = {part: each.x for part, each in parts.items() if isinstance(each.x, Dataset)}
        for first, second in combinations(inputs, 2):
            rows = inputs[first].row_numbers(), inputs[second].row_numbers()
            if count := int(np.isin(*rows, kind="table").sum()):
                self._notes.append(
                    f"the splits {self._names[first]!r} and {self._names[second]!r} share "
                    f"{count:,} rows, which flatters the results"
                )
