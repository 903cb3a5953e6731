"""A folder or archive of pictures as a data set."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._folders.contents import sort_out
from capsnet.data._folders.decoding import Pictures, counted, fit_files
from capsnet.data._folders.entries import Entry, entries_of, label_by_folder, part_named
from capsnet.data._folders.labelling import Labelling
from capsnet.data._folders.tree import Tree, as_text, open_tree
from capsnet.data._labels import LostLabels, listing, natural_order
from capsnet.data._part_names import PARTS
from capsnet.data._reading import Reading
from capsnet.data._source import Source, Stored, assemble
from capsnet.errors import InputError
from capsnet.formats._cells import name_key
from capsnet.formats._refusals import check_classes

Parts = dict[str, list[Entry]]


def open_pictures(path: Path, reading: Reading, needs_labels: bool) -> Source:
    """Every picture is decoded here, so a corrupt one is found before training starts."""
    with open_tree(path) as tree:
        parts, notes = find_parts(tree, reading, needs_labels)
        _set_groups(parts, tree, reading)
        needed = reading.needed(parts)
        entries = [entry for part in needed for entry in parts[part]]
        deciding = len(parts[needed[0]])
        rows, kept, said = _read(tree, [entry.name for entry in entries], reading, deciding)
    entries = [entries[index] for index in kept]
    known = entries + [entry for part in parts if part not in needed for entry in parts[part]]
    classes = _classes_of([entry for entry in known if entry.part == "train" or not needs_labels])
    classes = classes or _classes_of(known)
    numbers = {name: number for number, name in enumerate(classes)}
    stored = {}
    for part in parts:
        places = np.flatnonzero([entry.part == part for entry in entries])
        if members := [entries[place] for place in places]:
            name = str(path) if len(parts) == 1 else f"the {part} part of {path}"
            y = None if members[0].label is None else _numbered(members, numbers, tree)
            ids = [as_text(entry.name) for entry in members]
            groups = None if members[0].group is None else [entry.group for entry in members]
            stored[part] = Stored(rows.select(places), y, name, name, ids, groups)
    reading = replace(reading, axes="NCHW")
    source = assemble(str(path), stored, classes or None, reading=reading, notes=said + notes)
    return replace(source, are_pictures=True, heeds=("labels", "bit_depth"))


def pictures_in(path: Path, reading: Reading) -> tuple[list[str], Pictures]:
    """All pictures in a folder or archive, whatever its layout, and the full path of each."""
    with open_tree(path) as tree:
        names, notes = sort_out(tree, tree.names(), reading.skip_corrupt)
        rows, kept, said = _read(tree, names, reading, len(names))
    return [tree.title(names[index]) for index in kept], Pictures(rows, kept, said + notes)


def files_by_class(folder: Path) -> dict[str, list[str]]:
    """The paths of the pictures in and below each folder of `folder`, none of them decoded."""
    tree = Tree(folder)
    entries = [Entry(name) for name in sort_out(tree, tree.names(), skip_unread=False)[0]]
    label_by_folder(entries, 0)
    files: dict[str, list[str]] = {}
    for entry in entries:
        if entry.label:
            files.setdefault(entry.label, []).append(str(folder / entry.name))
    if not files:
        raise InputError(f"{folder} has no folders of images. Give each class a folder of its own.")
    return files


def _read(tree: Tree, names: Sequence[str], reading: Reading, deciding: int) -> Pictures:
    """Those pictures of `tree`, in that order. The first `deciding` of them choose the size."""
    order = tree.reading_order(names)
    rows, kept, notes = fit_files(
        [tree.title(names[index]) for index in order],
        lambda place: tree.read(names[order[place]]),
        reading,
        [place for place, index in enumerate(order) if index < deciding],
    )
    indices = np.array(order)[kept]
    return Pictures(rows.select(np.argsort(indices)), np.sort(indices), notes)


def find_parts(tree: Tree, reading: Reading, needs_labels: bool) -> tuple[Parts, list[str]]:
    """The pictures of each part, of which all or none have labels; and notes on what was left."""
    names = tree.names()
    pictures, notes = sort_out(tree, names, reading.skip_corrupt)
    entries = entries_of(pictures)
    labelling = Labelling(tree, entries, reading)
    try:
        labelling.apply(names)
        notes += labelling.notes
    except InputError as error:
        if needs_labels or reading.labels:
            raise
        notes.append(LostLabels.because(error))
    if outside := [as_text(entry.name) for entry in entries if entry.part is None]:
        notes.append(f"left out {counted(outside, 'outside the train, valid and test folders')}")
    parts: Parts = {}
    for part in PARTS:
        members = [entry for entry in entries if entry.part == part]
        is_tabled = part in labelling.labelled_parts
        if not is_tabled:
            _doubt_lone_folder(members, parts.get("train"), needs_labels)
        members = _all_or_none_labelled(members, is_tabled, needs_labels, notes)
        if members and (members[0].label or not needs_labels):
            parts[part] = members
        elif members and not parts:
            raise _no_labels(tree, labelling.faults)
        elif members:
            notes.append(
                f"the {len(members):,} {part} images have no labels, so they are left out; "
                "`capsnet predict` takes their folder"
            )
            notes += labelling.faults[:1]
    classes = _classes_of(entries)
    check_classes(len(classes), tree.path)
    if "train" in map(part_named, classes) and list(parts) == ["train"]:
        notes.append(
            f"the classes are {listing(classes)}; if those are parts of the data, call their "
            "folders train, valid and test"
        )
    return parts, notes + _lookalikes(classes)


def _classes_of(entries: list[Entry]) -> tuple[str, ...]:
    return tuple(sorted({name for entry in entries for name in entry.classes}, key=natural_order))


def _lookalikes(classes: tuple[str, ...]) -> list[str]:
    """A note on "Cat" beside "cat". "A" beside "a" is meant."""
    keys = {name: name_key(name).rstrip(".") for name in classes if len(name) > 1}
    counts = Counter(keys.values())
    alike = [name for name, key in keys.items() if counts[key] > 1]
    return [f"the classes {listing(alike)} look alike, but are kept apart"] if alike else []


def _doubt_lone_folder(members: list[Entry], train: list[Entry] | None, needs_labels: bool) -> None:
    """One folder alone, such as "images" or "unknown", is no class unless it must be one."""
    classes = _classes_of(members)
    if len(classes) == 1 and not (classes[0] in _classes_of(train) if train else needs_labels):
        for entry in members:
            entry.label = None


def _all_or_none_labelled(
    members: list[Entry], is_tabled: bool, needs_labels: bool, notes: list[str]
) -> list[Entry]:
    unlabelled = [as_text(entry.name) for entry in members if entry.label is None]
    if len(unlabelled) in (0, len(members)):
        return members
    found = counted(unlabelled, "without a label" if is_tabled else "outside the class folders")
    if needs_labels or (not is_tabled and 2 * len(unlabelled) < len(members)):
        notes.append(f"left out {found}")
        return [entry for entry in members if entry.label]
    notes.append(LostLabels.because(f"there are {found}"))
    return [replace(entry, label=None) for entry in members]


def _no_labels(tree: Tree, faults: list[str]) -> InputError:
    if faults:
        return InputError(f"the images in {tree.path} have no labels: {faults[0]}")
    return InputError(
        f"the images in {tree.path} have no labels. Put each class in a folder of its own, or a "
        "table of file names and labels among them (--set labels=FILE.csv names one elsewhere). "
        "Without labels, predict and embed work, and so does training with --model conv-vae."
    )


def _numbered(members: list[Entry], numbers: dict[str, int], tree: Tree) -> NDArray[Any]:
    """Class indices, or multi-hot rows unless each picture has one class."""
    for entry in members:
        if unknown := [name for name in entry.classes if name not in numbers]:
            raise InputError(
                f"{tree.title(entry.name)} is of the class {unknown[0]!r}, but the training "
                f"images have only {listing(list(numbers))}. Correct the name, or add training "
                "images of that class."
            )
    if all(len(entry.classes) == 1 for entry in members):
        return np.array([numbers[entry.classes[0]] for entry in members])
    present = np.zeros((len(members), len(numbers)), bool)
    for row, entry in zip(present, members, strict=True):
        row[[numbers[name] for name in entry.classes]] = True
    return present


def _set_groups(parts: Parts, tree: Tree, reading: Reading) -> None:
    """Unless a table gave them, groups are what a pattern finds in each picture's path."""
    if not reading.group:
        return
    is_column = any(entry.group for members in parts.values() for entry in members)
    pattern = None if is_column else _pattern(reading.group)
    for part, members in parts.items():
        for entry in members if pattern else ():
            if pattern and (match := pattern.search(as_text(entry.name))):
                entry.group = "/".join(filter(None, match.groups() or [match[0]])) or None
        if lost := next((entry for entry in members if entry.group is None), None):
            if part == "train" and reading.like is None:
                raise _no_group(tree.title(lost.name), reading.group, is_column)
            for entry in members:  # Only training rows are ever split.
                entry.group = None


def _pattern(group: str) -> re.Pattern[str]:
    try:
        return re.compile(group)
    except re.error as error:
        raise InputError(
            f"group is {group!r}, which is neither a column of the table of labels nor a regular "
            f"expression ({error}). Give one such as 'patient(\\d+)'."
        ) from error


def _no_group(title: str, group: str, is_column: bool) -> InputError:
    if is_column:
        return InputError(f"{title} has nothing in the column {group!r}. Give each image a group.")
    return InputError(
        f"group is {group!r}, which is no column of a table of labels, and as a regular "
        f"expression finds nothing in {title}. Give one such as 'patient(\\d+)'."
    )
