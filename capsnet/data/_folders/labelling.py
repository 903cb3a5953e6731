"""Labels, groups and parts from the tables that belong to a folder of pictures."""

from collections.abc import Iterator
from pathlib import Path

from capsnet._text import as_path
from capsnet.data._folders.contents import TABLE_SUFFIXES
from capsnet.data._folders.entries import PART_IN_NAME, Entry, part_named
from capsnet.data._folders.label_table import LabelTable
from capsnet.data._folders.matching import Finder
from capsnet.data._folders.tree import Tree, suffix_of
from capsnet.data._reading import Reading
from capsnet.errors import InputError

_MOST_TABLES = 12


class Labelling:
    """Reads the table that `reading.labels` names, or else those in the folder, into `entries`.

    `faults` says why tables that were only found there are of no use.
    """

    def __init__(self, tree: Tree, entries: list[Entry], reading: Reading) -> None:
        self.notes: list[str] = []
        self.faults: list[str] = []
        self.labelled_parts: set[str | None] = set()
        self._tree, self._entries, self._reading = tree, entries, reading
        self._classes: dict[str | None, set[str | None]] = {}
        for entry in entries:
            self._classes.setdefault(entry.part, set()).add(entry.label)
        self._labels: dict[Entry, tuple[str, str, int]] = {}
        self._parts: dict[Entry, tuple[str, str, int]] = {}

    def apply(self, names: list[str]) -> None:
        """`names` are all files of the tree. If it raises, the entries' labels are as they were."""
        for name, table in self._tables(names):
            self._take(name, table)
        for entry, (part, *_) in self._parts.items():
            entry.part = part
        if self._reading.target and not (self._labels or self._reading.like):
            cause = self.faults[0] if self.faults else "Give one with --set labels=FILE.csv."
            raise InputError(f"--target needs a table of labels for {self._tree.path}. {cause}")
        self.labelled_parts = {entry.part for entry in self._labels}
        for entry in self._entries:
            if entry.part in self.labelled_parts:
                entry.label = self._labels[entry][0] if entry in self._labels else None

    def _tables(self, names: list[str]) -> Iterator[tuple[str | None, LabelTable]]:
        """Each table, with its name in the tree if it lies there."""
        reading = self._reading
        found = [name for name in names if _may_hold_labels(name)]
        found = sorted(found, key=lambda name: name.count("/"))[:_MOST_TABLES]
        is_wanted = reading.group or any(map(self._lacks_labels, self._classes))
        found = [name for name in found if is_wanted or self._overrules_folders(name)]
        if not (found or reading.labels):
            return
        finder = Finder(self._entries)
        if reading.labels:
            given = as_path(reading.labels)
            name = self._name_in_tree(given, names)
            yield name, self._open(name or given, finder)
            return
        for name in found:
            try:
                yield name, self._open(name, finder)
            except InputError as error:
                self.faults.append(str(error))

    def _name_in_tree(self, given: Path, names: list[str]) -> str | None:
        root = self._tree.path.resolve()
        if given.as_posix() in names:
            return given.as_posix()
        if given.resolve().is_relative_to(root) and given.is_file():
            return given.resolve().relative_to(root).as_posix()
        namesakes = (name for name in names if name.endswith(f"/{given.as_posix()}"))
        return None if given.exists() else next(namesakes, None)

    def _open(self, file: str | Path, finder: Finder) -> LabelTable:
        if isinstance(file, Path):
            return LabelTable(file, str(file), finder, self._reading)
        with self._tree.on_disk(file) as path:
            return LabelTable(path, self._tree.title(file), finder, self._reading)

    def _lacks_labels(self, part: str | None) -> bool:
        return len(self._classes.get(part, set()) - {None}) < 2

    def _overrules_folders(self, name: str | None) -> bool:
        is_named_so = name is not None and name.rpartition("/")[2].lower().startswith("labels.")
        return bool(self._reading.labels or self._reading.target or is_named_so)

    def _take(self, name: str | None, table: LabelTable) -> None:
        overrules = self._overrules_folders(name)
        own_part = _part_of_table(name) if name and not self._reading.labels else None
        parts = table.parts() or [own_part] * len(table.files)
        try:
            entries = [table.entry(row, name, part) for row, part in enumerate(parts)]
        except InputError as error:
            if overrules or self._lacks_labels("train"):
                raise
            self.faults.append(str(error))
            return
        for entry, group in zip(entries, table.groups() or (), strict=False):
            if entry:
                entry.group = group or None
        rows = {
            row: entry
            for row, entry in enumerate(entries)
            if entry and (overrules or self._lacks_labels(entry.part))
        }
        has_part_folders = self._classes.keys() != {"train"}
        for row, entry in rows.items():
            if (part := parts[row]) and not (has_part_folders and part in self._classes):
                _put(self._parts, entry, part, table, row)
        if rows and self._take_labels(table, rows):
            self._check_missing(table, entries, is_inside=name is not None)

    def _take_labels(self, table: LabelTable, rows: dict[int, Entry]) -> bool:
        try:
            labels, where = table.labels()
        except InputError as error:
            if self._reading.labels:
                raise
            self.faults.append(str(error))  # A test table often lists only the files.
            return False
        for row, entry in rows.items():
            if label := labels[row]:
                _put(self._labels, entry, label, table, row)
        self.notes.append(f"labels are from {where} of {table.title}")
        return True

    def _check_missing(
        self, table: LabelTable, entries: list[Entry | None], is_inside: bool
    ) -> None:
        """A table elsewhere may serve several folders, but one inside is about this one."""
        missing = [row for row, e in enumerate(entries) if e is None and table.files[row].strip()]
        if not missing:
            return
        fault = (
            f"{table.title} names {len(missing):,} of {len(entries):,} images that are not in "
            f"{self._tree.path}, first {table.files[missing[0]]!r} in row "
            f"{table.row_numbers[missing[0]]}"
        )
        if is_inside and not self._reading.skip_corrupt:
            raise InputError(
                f"{fault}. Correct the names, or leave such rows out with --set skip_corrupt=true."
            )
        self.notes.append(fault)


def _put(
    known: dict[Entry, tuple[str, str, int]], entry: Entry, value: str, table: LabelTable, row: int
) -> None:
    first, title, number = known.setdefault(entry, (value, table.title, table.row_numbers[row]))
    if first != value:
        remedy = "Keep one of the rows" + ("" if title == table.title else ", or --set labels=FILE")
        raise InputError(
            f"{entry.name} is {first!r} in row {number} of {title}, but {value!r} in row "
            f"{table.row_numbers[row]} of {table.title}. {remedy}."
        )


def _may_hold_labels(name: str) -> bool:
    file, suffix = name.rpartition("/")[2].lower(), suffix_of(name)
    if suffix == ".txt":  # Most are notes and licences.
        return "label" in file or "annotation" in file or bool(part_named(file[:-4]))
    return suffix in TABLE_SUFFIXES and "submission" not in file


def _part_of_table(name: str) -> str | None:
    """The part in a name such as "test_labels.csv", "trainLabels.csv" or "val/labels.csv"."""
    *folders, file = name.split("/")
    named = {match.lastgroup for match in PART_IN_NAME.finditer(file)}
    return named.pop() if len(named) == 1 else next(filter(None, map(part_named, folders)), None)
