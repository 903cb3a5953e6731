"""Which of a file's names hold the inputs and the labels of each part."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from capsnet.data._arrays.array import Array, Arrays
from capsnet.data._labels import listing
from capsnet.data._part_names import PART_OF_WORD, PARTS
from capsnet.data._reading import Reading
from capsnet.errors import InputError

# In order of preference.
INPUT_NAMES = ("x", "images", "image", "imgs", "img", "features", "inputs", "data", "arr_0")
LABEL_NAMES = ("y", "labels", "label", "targets", "target", "arr_1")
_ID_NAMES = ("ids", "filenames", "file_names")
_CLASS_NAMES = ("class_names", "label_names", "target_names", "classes", "list_classes")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z]+")
_JOINED = re.compile(r"([xy])(train|valid|val|test)|(train|valid|val|test)([xy])")
_MOST_ARRAYS_TO_INSPECT = 20


class Key(NamedTuple):
    """A name taken apart: "mnist/train_set_x" is the `stem` "x" of "train", `under` "mnist"."""

    part: str | None
    stem: str
    under: str

    @classmethod
    def of(cls, name: str) -> "Key":
        *folders, words = [_words(piece) for piece in name.strip("/").split("/")]
        parts = [PART_OF_WORD[w] for piece in (*folders, words) for w in piece if w in PART_OF_WORD]
        under = "/".join(filter(None, map(_stem, folders)))
        return cls(parts[-1] if parts else None, _stem(words), under)


def find_parts(
    arrays: Mapping[str, Array], where: str, reading: Reading, needs_labels: bool
) -> dict[str, Arrays]:
    """The arrays of each part. `where` names the file or the folder.

    Only the first part must have the labels that are needed: a contest's test rows have none.
    """
    names = _Names(arrays, where, reading)
    inputs = names.inputs()
    parts: dict[str, Arrays] = {}
    for part in PARTS:
        if part in inputs:
            x, y = inputs[part], names.labels(inputs[part], needs_labels and not parts)
            chosen = (y, names.beside(x, _ID_NAMES), names.groups(x))
            parts[part] = Arrays(arrays[x], *(None if k is None else arrays[k] for k in chosen))
        elif needs_labels and not reading.x_key:
            names.refuse_lone_labels(part)
    return parts


def has_own_target(x: Array, reading: Reading) -> bool:
    """Whether `x` is a table that can do without a `y`, since one of its columns may be it."""
    return x.is_table and bool(reading.target or x.dtype.names or x.attributes())


def find_class_names(arrays: Mapping[str, Array]) -> Array | None:
    stems = {Key.of(name).stem: array for name, array in reversed(list(arrays.items()))}
    return next((stems[stem] for stem in _CLASS_NAMES if stem in stems), None)


def holding_images(arrays: Mapping[str, Array]) -> list[str]:
    """Those with three or more axes, unless there are too many to look at."""
    is_few = len(arrays) <= _MOST_ARRAYS_TO_INSPECT
    return [name for name, array in arrays.items() if is_few and _has_images(array)]


def _words(name: str) -> list[str]:
    joined = _JOINED.fullmatch(name.lower())
    return [word.lower() for word in (joined.groups() if joined else _WORD.findall(name)) if word]


def _stem(words: list[str]) -> str:
    return "_".join(word for word in words if word not in PART_OF_WORD and word != "set")


class _Names:
    def __init__(self, arrays: Mapping[str, Array], where: str, reading: Reading) -> None:
        self._arrays, self._where, self._reading = arrays, where, reading
        self._keys = {name: Key.of(name) for name in arrays}

    def inputs(self) -> dict[str, str]:
        if asked := self._reading.x_key:
            if found := self._asked_inputs(asked.strip("/")):
                return found
            if self._reading.like is None:  # A run's later data may well use other names.
                raise self._lacks(f"{asked!r}, which x_key names", "Correct x_key.")
        found = self._by_part([n for n, key in self._keys.items() if key.stem in INPUT_NAMES])
        found = found or self._by_part(self._unnamed_inputs())
        if not found:
            raise self._lacks(
                "x_train, and no other usual name for the inputs",
                "Name them with --set x_key=NAME, and the labels with y_key.",
            )
        return found

    def labels(self, x: str, are_needed: bool) -> str | None:
        if self._reading.labels:
            return self.beside(x, LABEL_NAMES)
        asked = self._reading.y_key
        if asked and (found := self._named(asked, x)):
            return found
        if asked and self._reading.like is None and self._keys[x].part in (None, "train"):
            raise self._lacks(f"{asked!r}, which y_key names", "Correct y_key.")
        may_guess = not asked or self._reading.like is not None
        found = self.beside(x, LABEL_NAMES) if may_guess else None
        if found is None and are_needed and not has_own_target(self._arrays[x], self._reading):
            part = self._keys[x].part
            wanted = f"y_{part}, and no other labels" if part else "labels"
            file = "" if part else ", or their file with labels=FILE"
            remedy = f"Add them, or name them with --set y_key=NAME{file}."
            raise self._lacks(f"{wanted} for {x!r}", remedy)
        return found

    def groups(self, x: str) -> str | None:
        """Only the training rows are split, so only they need groups."""
        asked = self._reading.group
        found = self._named(asked, x) if asked else None
        is_needed = self._keys[x].part in (None, "train") and self._reading.like is None
        if asked and not found and is_needed and not self._arrays[x].is_table:
            raise self._lacks(f"{asked!r}, which group names", "Name an array with a value a row.")
        return found

    def beside(self, x: str, stems: Sequence[str]) -> str | None:
        """The first of `stems` in the same part and place as `x`."""
        part, _, under = self._keys[x]
        # A name without a part counts as the training part's.
        for place in dict.fromkeys((part, "train", None) if part in ("train", None) else (part,)):
            for stem in stems:
                for name, key in self._keys.items():
                    if key == (place, stem, under) and name != x:
                        return name
        return None

    def refuse_lone_labels(self, part: str) -> None:
        for name, key in self._keys.items():
            if key.part == part and key.stem in LABEL_NAMES:
                raise self._lacks(f"x_{part} for {name!r}", "Add it, or name it with x_key.")

    def _named(self, asked: str, x: str) -> str | None:
        """What `asked` names in the part of `x`: for "y_train" and "x_test", that is "y_test"."""
        asked, part = asked.strip("/"), self._keys[x].part
        wanted = Key.of(asked)
        if asked in self._keys and (part is None or (wanted.part or "train") == part):
            return asked
        alike = [n for n, key in self._keys.items() if key == wanted._replace(part=part)]
        return alike[0] if alike else self.beside(x, [wanted.stem])

    def _asked_inputs(self, asked: str) -> dict[str, str]:
        wanted = Key.of(asked)
        if wanted.part in ("valid", "test"):
            return {"train": asked} if asked in self._keys else {}
        alike = [
            name
            for name, key in self._keys.items()
            if key.stem == wanted.stem and (key.under == wanted.under or "/" not in asked)
        ]
        if asked not in self._keys:
            return self._by_part(alike)
        others = [n for n in alike if self._keys[n].under == wanted.under and self._keys[n].part]
        return self._by_part(others) | {"train": asked}

    def _unnamed_inputs(self) -> list[str]:
        """The only array, or those that alone have the shape of images."""
        return list(self._keys) if len(self._keys) == 1 else holding_images(self._arrays)

    def _by_part(self, names: list[str]) -> dict[str, str]:
        def rank(name: str) -> tuple[bool, int]:
            part, stem, _ = self._keys[name]
            return part is None, INPUT_NAMES.index(stem) if stem in INPUT_NAMES else 0

        found: dict[str, str] = {}
        for name in sorted(names, key=rank):
            first = found.setdefault(self._keys[name].part or "train", name)
            if first != name and rank(first) == rank(name):
                raise InputError(
                    f"cannot tell where the inputs are in {self._where}: {first!r} and {name!r} "
                    "could both be them. Choose with --set x_key=NAME."
                )
        return found

    def _lacks(self, what: str, remedy: str) -> InputError:
        held = listing(list(self._keys)) or "no arrays"
        return InputError(f"{self._where} has no {what}. It holds {held}. {remedy}")


def _has_images(array: Array) -> bool:
    try:
        return len(array.shape) > 2
    except InputError:
        return False
