"""A store of arrays that go by their names, with notes on what a user may not expect of it."""

from collections.abc import Mapping

from capsnet.data._arrays.array import Array, Arrays, Store
from capsnet.data._arrays.keys import (
    Key,
    find_class_names,
    find_parts,
    has_own_target,
    holding_images,
)
from capsnet.data._labels import listing
from capsnet.data._reading import Reading

_SPLIT_NAMES = ("split", "splits", "partition", "subset", "is")  # The stem of "is_train" is "is".


def named_store(
    arrays: Mapping[str, Array], where: str, reading: Reading, needs_labels: bool
) -> Store:
    parts = find_parts(arrays, where, reading, needs_labels)
    notes = _unused(arrays, parts, reading) + absent_keys(arrays, where, reading)
    if needs_labels and not reading.labels:
        for part, each in list(parts.items()):
            if each.y is None and not has_own_target(each.x, reading):
                del parts[part]
                notes.append(
                    f"{each.x.name} has no labels, such as y_{part}, so it is left out; "
                    "`capsnet predict` needs none"
                )
    return Store(parts, find_class_names(arrays), notes)


def absent_keys(arrays: Mapping[str, Array], where: str, reading: Reading) -> list[str]:
    """A run's later data may do without the names that its training data had."""
    stems = {Key.of(name).stem for name in arrays}
    keys = {"x_key": reading.x_key, "y_key": None if reading.labels else reading.y_key}
    return [
        f"{where} has no {key!r}, which {setting} names, so the usual names are looked for"
        for setting, key in keys.items()
        if key and Key.of(key).stem not in stems
    ]


def _unused(arrays: Mapping[str, Array], parts: dict[str, Arrays], reading: Reading) -> list[str]:
    if reading.like:
        return []
    used = [array for part in parts.values() for array in vars(part).values()]
    rest = {name: array for name, array in arrays.items() if array not in used}
    names = [name for name in rest if Key.of(name).stem in _SPLIT_NAMES]
    names += [] if reading.x_key else holding_images(rest)
    if not names:
        return []
    return [f"no use is made of {listing(names)}; parts go by names such as x_test and y_test"]
