"""A folder or archive of pictures as a data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._folders.contents import sort_out
from capsnet.data._folders.decoding import Pictures, fit_files
from capsnet.data._folders.entries import Entry, label_by_folder
from capsnet.data._folders.groups import set_groups
from capsnet.data._folders.parts import classes_of, find_parts
from capsnet.data._folders.tree import Tree, escaped_name, open_tree
from capsnet.data._labels import listing
from capsnet.data._reading import Reading
from capsnet.data._source import Source, Stored, assemble
from capsnet.errors import InputError


def open_pictures(path: Path, reading: Reading, needs_labels: bool) -> Source:
    """Every picture is decoded here, so a corrupt one is found before training starts."""
    with open_tree(path) as tree:
        parts, notes = find_parts(tree, reading, needs_labels)
        set_groups(parts, tree, reading)
        needed = reading.needed(parts)
        entries = [entry for part in needed for entry in parts[part]]
        deciding = len(parts[needed[0]])
        rows, kept, said = _read(tree, [entry.name for entry in entries], reading, deciding)
    entries = [entries[index] for index in kept]
    known = entries + [entry for part in parts if part not in needed for entry in parts[part]]
    classes = classes_of([entry for entry in known if entry.part == "train" or not needs_labels])
    classes = classes or classes_of(known)
    numbers = {name: number for number, name in enumerate(classes)}
    stored = {}
    for part in parts:
        places = np.flatnonzero([entry.part == part for entry in entries])
        if members := [entries[place] for place in places]:
            name = str(path) if len(parts) == 1 else f"the {part} part of {path}"
            y = None if members[0].label is None else _numbered(members, numbers, tree)
            ids = [escaped_name(entry.name) for entry in members]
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
