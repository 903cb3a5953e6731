"""What the names of its folders say of each picture: its part, and its class."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from capsnet.data._folders.tree import escaped_name
from capsnet.data._part_names import PARTS, WORDS_OF_PARTS, part_of_eval

_PART_WORD = "|".join(f"(?P<{part}>{'|'.join(words)})" for part, words in WORDS_OF_PARTS.items())
_PART_NAME = re.compile(rf"(?:{_PART_WORD})(?:[ _-]?(?:set|data|images))?", re.IGNORECASE)
PART_IN_NAME = re.compile(rf"(?<![a-zA-Z])(?i:{_PART_WORD})(?![a-z])")


class Several(str):
    """The label of a picture that has any number of `classes`, as a message would show it."""

    classes: tuple[str, ...]

    @classmethod
    def of(cls, classes: list[str]) -> "Several":
        label = cls(" + ".join(classes) or "(none)")
        label.classes = tuple(classes)
        return label


@dataclass(slots=True, eq=False)
class Entry:
    """A picture. One without a `part` lies beside the parts' folders, and is left out."""

    name: str
    part: str | None = "train"
    label: str | None = None
    group: str | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        if isinstance(self.label, Several):
            return self.label.classes
        return (self.label,) if self.label else ()


def part_named(name: str) -> str | None:
    match = _PART_NAME.fullmatch(name.strip())
    return match.lastgroup if match else None


def entries_of(names: list[str]) -> list[Entry]:
    """Below the folders of the parts, if there are any, the first folders are the classes."""
    entries = [Entry(name) for name in names]
    depth = _below_wrappers(entries, 0, ())
    folders, _ = _by_folder(entries, depth)
    if not (parts := _parts_among(folders, depth)):
        label_by_folder(entries, depth)
        _part_below_classes(entries, depth + 1)
        return entries
    for entry in entries:
        entry.part = None
    classes: set[str | None] = set()
    for part in PARTS:
        for members in (folders[name] for name in folders if parts.get(name) == part):
            for entry in members:
                entry.part = part
            label_by_folder(
                members, _below_wrappers(members, depth + 1, classes, are_parts_above=True)
            )
            classes.update(entry.label for entry in members)
    return entries


def _by_folder(entries: list[Entry], depth: int) -> tuple[dict[str, list[Entry]], int]:
    """The entries in each folder at `depth`, and how many lie beside or above those folders."""
    folders: dict[str, list[Entry]] = {}
    for entry in entries:
        pieces = entry.name.split("/", depth + 1)
        if len(pieces) > depth + 1:
            folders.setdefault(pieces[depth], []).append(entry)
    return folders, len(entries) - sum(map(len, folders.values()))


def _below_wrappers(
    entries: list[Entry], depth: int, classes: Collection[str | None], are_parts_above: bool = False
) -> int:
    """The depth below folders that only hold the real ones, as unpacking an archive leaves."""
    while len(folders := _by_folder(entries, depth)[0]) == 1:
        (name,) = folders
        is_part = part_named(name) and not are_parts_above
        if is_part or name in classes or 2 * _by_folder(entries, depth + 1)[1] >= len(entries):
            break
        depth += 1
    return depth


def _parts_among(folders: dict[str, list[Entry]], depth: int) -> dict[str, str]:
    """The part that each of some folders holds. It is empty if the folders are classes.

    Beside "bus" and "car", "train" is a class, unless it alone has folders in it.
    """
    parts = _parts_named(folders)
    if len(parts) == len(folders) or _divide(parts.values()):
        return parts
    if affixed := _parts_with_one_affix(folders):
        return affixed
    nested = [name for name in folders if not _by_folder(folders[name], depth + 1)[1]]
    return parts if list(map(parts.get, nested)) == ["train"] else {}


def _parts_named(names: Collection[str]) -> dict[str, str]:
    parts = {name: part for name in names if (part := part_named(name))}
    spare = part_of_eval(parts.values())
    return parts | {name: spare for name in names if name.lower() == "eval"}


def _parts_with_one_affix(names: Collection[str]) -> dict[str, str]:
    """Such as "seg_train" and "seg_test", but not the classes "bullet train" and "test tube"."""
    by_affix: dict[str, dict[str, str]] = {}
    for name in names:
        if match := PART_IN_NAME.search(name):
            by_affix.setdefault(name.replace(match[0], "/", 1), {})[name] = str(match.lastgroup)
    found = [parts for parts in by_affix.values() if _divide(parts.values())]
    return found[0] if len(found) == 1 else {}


def _divide(parts: Collection[str]) -> bool:
    return "train" in parts and len(set(parts)) > 1


def _part_below_classes(entries: list[Entry], depth: int) -> None:
    """As in "cat/train" and "cat/test"."""
    folders, _ = _by_folder(entries, depth)
    parts = _parts_named(folders)
    if len(parts) == len(folders) and _divide(parts.values()):
        for name, members in folders.items():
            for entry in members:
                entry.part = parts[name]


def label_by_folder(entries: list[Entry], depth: int) -> None:
    for name, members in _by_folder(entries, depth)[0].items():
        # The way macOS spells accents must not split a class in two.
        label = unicodedata.normalize("NFC", escaped_name(name)).strip() or name
        for entry in members:
            entry.label = label
