"""Which pictures of a folder each part gets, and which are left out for want of a label."""

from collections import Counter
from dataclasses import replace

from capsnet.data._folders.contents import sort_out
from capsnet.data._folders.decoding import some_files
from capsnet.data._folders.entries import Entry, entries_of, part_named
from capsnet.data._folders.labelling import Labelling
from capsnet.data._folders.tree import Tree, escaped_name
from capsnet.data._labels import LostLabels, listing, losing_labels, natural_order
from capsnet.data._part_names import PARTS
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats._cells import name_key
from capsnet.formats._refusals import check_classes

Parts = dict[str, list[Entry]]


def find_parts(tree: Tree, reading: Reading, needs_labels: bool) -> tuple[Parts, list[str]]:
    """The pictures of each part, of which all or none have labels; and notes on what was left."""
    names = tree.names()
    pictures, notes = sort_out(tree, names, reading.skip_corrupt)
    entries = entries_of(pictures)
    labelling = Labelling(tree, entries, reading)
    with losing_labels(needs_labels or bool(reading.labels), notes):
        labelling.apply(names)
        notes += labelling.notes
    if outside := [escaped_name(entry.name) for entry in entries if entry.part is None]:
        notes.append(f"left out {some_files(outside, 'outside the train, valid and test folders')}")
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
    classes = classes_of(entries)
    check_classes(len(classes), tree.path)
    if "train" in map(part_named, classes) and list(parts) == ["train"]:
        notes.append(
            f"the classes are {listing(classes)}; if those are parts of the data, call their "
            "folders train, valid and test"
        )
    return parts, notes + _lookalikes(classes)


def classes_of(entries: list[Entry]) -> tuple[str, ...]:
    return tuple(sorted({name for entry in entries for name in entry.classes}, key=natural_order))


def _lookalikes(classes: tuple[str, ...]) -> list[str]:
    """A note on "Cat" beside "cat". "A" beside "a" is meant."""
    keys = {name: name_key(name).rstrip(".") for name in classes if len(name) > 1}
    counts = Counter(keys.values())
    alike = [name for name, key in keys.items() if counts[key] > 1]
    return [f"the classes {listing(alike)} look alike, but are kept apart"] if alike else []


def _doubt_lone_folder(members: list[Entry], train: list[Entry] | None, needs_labels: bool) -> None:
    """One folder alone, such as "images" or "unknown", is no class unless it must be one."""
    classes = classes_of(members)
    if len(classes) == 1 and not (classes[0] in classes_of(train) if train else needs_labels):
        for entry in members:
            entry.label = None


def _all_or_none_labelled(
    members: list[Entry], is_tabled: bool, needs_labels: bool, notes: list[str]
) -> list[Entry]:
    unlabelled = [escaped_name(entry.name) for entry in members if entry.label is None]
    if len(unlabelled) in (0, len(members)):
        return members
    found = some_files(unlabelled, "without a label" if is_tabled else "outside the class folders")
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
