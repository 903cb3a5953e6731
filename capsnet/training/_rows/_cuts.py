"""Cutting a source's training rows into those to train on and those to hold out."""

import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from capsnet._devices import Array
from capsnet.data._labels import listing
from capsnet.data._part import Part
from capsnet.data._rows import in_blocks
from capsnet.data._splits import (
    has_classes,
    per_class,
    split_calibration,
    split_test,
    split_validation,
    subset,
)
from capsnet.errors import InputError
from capsnet.training._config._data_settings import DataSettings


@dataclass(frozen=True)
class Cut:
    train: Part
    valid: Part | None = None
    calibration: Part | None = None
    test: Part | None = None

    def map(self, change: Callable[[Part], Part]) -> "Cut":
        held = (self.valid, self.calibration, self.test)
        return Cut(change(self.train), *(None if part is None else change(part) for part in held))

    def checksum(self, scale: Callable[[Array], Array]) -> int | None:
        """What a run keeps of the rows that judge it, to know them again."""
        total = None
        for part in (self.valid, self.test):
            for block in () if part is None else in_blocks(part.x):
                total = zlib.crc32(np.ascontiguousarray(scale(block)).data, total or 0)
        return total


def cut(rows: Part, settings: DataSettings, present: Collection[str]) -> Cut:
    """Holds out what the source lacks: `present` may name "valid" and "test".

    Each fraction is of all `rows`. The test rows go first, so that no other setting moves them.
    """
    if settings.calibration_fraction and (rows.y is None or has_classes(rows)):
        raise InputError(
            "calibration_fraction sets the intervals of a regression, and this run is none. "
            "Leave it out."
        )
    if settings.group and rows.groups is None:
        raise InputError(
            f"{rows.name} has nothing to take the group {settings.group!r} from. Groups come from "
            "a table's column, a named array, or the names of picture files. Leave group out."
        )
    train = rows
    held: dict[str, Part] = {}
    splits = {"test": split_test, "valid": split_validation, "calibration": split_calibration}
    for name, split in splits.items():
        if name not in present and (fraction := getattr(settings, f"{name}_fraction")):
            share = fraction * (len(rows) / len(train))
            if share >= 1:
                asked = " and ".join(f"{each}_fraction" for each in (*held, name))
                raise InputError(f"{asked} leave no rows to train on. Lower them.")
            ordered = settings.split == "ordered"
            train, held[name] = split(train, share, settings.seed, ordered=ordered)
    if settings.fraction < 1:
        train = subset(train, max(1, round(settings.fraction * len(train))), settings.seed)
    if settings.per_class:
        train = per_class(train, settings.per_class, settings.seed)
    return Cut(train, **held)


def remarks(
    train: Part, held: dict[str, Part | None], classes: tuple[str, ...], settings: DataSettings
) -> tuple[str, ...]:
    """What a user should know of how the rows fell. `held` are the other parts, by name."""
    notes = []
    if train.y is not None and has_classes(train):
        labels = train.y.nonzero()[1] if train.is_multi_hot else train.y
        counts = dict(zip(classes, np.bincount(labels, minlength=len(classes)), strict=True))
        if absent := [name for name, count in counts.items() if not count]:
            notes.append(f"no training row has the class {listing(absent)}")
        wanted = settings.per_class or 0
        if few := [f"{name!r} has {n}" for name, n in counts.items() if 0 < n < wanted]:
            notes.append(f"per_class asks for {wanted} training rows, but {', '.join(few)}")
    for name, part in held.items():
        if part is None or part.groups is None or train.groups is None:
            continue
        shared = np.intersect1d(part.groups.astype(str), train.groups.astype(str)).tolist()
        if shared:
            notes.append(
                f"the {name} rows share the groups {listing(shared)} with the training rows, so "
                "they flatter the model"
            )
    return tuple(notes)
