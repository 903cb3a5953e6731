"""Seeded choices of rows that respect the classes."""

import numpy as np
from numpy.typing import NDArray

from capsnet.data._part import Part
from capsnet.data._streams import Stream, generator
from capsnet.errors import InputError


def split_validation(part: Part, fraction: float, seed: int) -> tuple[Part, Part]:
    """Cut `part` into disjoint training and validation rows, each in their original order.

    Validation gets `fraction` of the rows and at least one, from each class in proportion.
    Every class keeps at least one training row. Rows without classes are drawn evenly.
    """
    return _split(part, fraction, generator(seed, Stream.VALIDATION), "validation")


def split_calibration(part: Part, fraction: float, seed: int) -> tuple[Part, Part]:
    """The same, by a draw of its own, for the rows that set the width of intervals."""
    return _split(part, fraction, generator(seed, Stream.CALIBRATION), "calibration")


def _split(
    part: Part, fraction: float, rng: np.random.Generator, purpose: str
) -> tuple[Part, Part]:
    if not 0 < fraction < 1:
        raise InputError(f"the {purpose} fraction must lie between 0 and 1, got {fraction}.")
    rank, class_size = _rank_within_class(part, rng)
    spare = rng.permutation(np.flatnonzero(rank < class_size - 1))
    if not spare.size:
        each = " of each class" if _has_classes(part) else ""
        raise InputError(
            f"{part.name} has only one row{each}, which leaves none for {purpose}. Give more rows."
        )
    # Each class's rows are spread evenly over (0, 1), so any lowest share is stratified.
    position = (rank[spare] + 0.5) / class_size[spare]
    count = max(1, round(fraction * len(part)))
    is_held = np.zeros(len(part), bool)
    is_held[spare[np.argsort(position, kind="stable")[:count]]] = True
    return part.take(np.flatnonzero(~is_held)), part.take(np.flatnonzero(is_held))


def per_class(part: Part, n: int, seed: int) -> Part:
    """`n` random rows of each class, or all of a smaller class, in their original order.

    For one seed, a larger `n` keeps the rows of a smaller one.
    """
    if n < 1:
        raise InputError(f"the number of rows per class must be at least 1, got {n}.")
    if not _has_classes(part):
        raise InputError(f"{part.name} has no labels of classes to choose by. Leave out per_class.")
    rank, _ = _rank_within_class(part, generator(seed, Stream.PER_CLASS))
    return part.take(np.flatnonzero(rank < n))


def _has_classes(part: Part) -> bool:
    return part.y is not None and part.y.ndim == 1


def _rank_within_class(
    part: Part, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row, its place in a shuffle of its class, and the size of that class."""
    y = np.asarray(part.y) if _has_classes(part) else np.zeros(len(part), np.int64)
    sizes = np.bincount(y)
    order = np.lexsort((rng.random(len(y)), y))
    rank = np.empty(len(y), np.int64)
    rank[order] = np.arange(len(y)) - (np.cumsum(sizes) - sizes)[y[order]]
    return rank, sizes[y]
