"""Seeded choices of rows that respect the classes."""

import numpy as np
from numpy.typing import NDArray

from capsnet.data._part import Part
from capsnet.data._streams import Stream, generator
from capsnet.errors import InputError


def split_validation(part: Part, fraction: float, seed: int) -> tuple[Part, Part]:
    """Cut `part` into disjoint training and validation rows, each in their original order.

    Validation gets `fraction` of the rows and at least one, from each class in proportion.
    Every class keeps at least one training row.
    """
    if not 0 < fraction < 1:
        raise InputError(f"the validation fraction must lie between 0 and 1, got {fraction}.")
    rng = generator(seed, Stream.VALIDATION)
    rank, class_size = _rank_within_class(part, rng)
    spare = rng.permutation(np.flatnonzero(rank < class_size - 1))
    if not spare.size:
        raise InputError(
            f"{part.name} has only one image of each class, which leaves none for validation. "
            "Give at least two images of a class."
        )
    # Each class's rows are spread evenly over (0, 1), so any lowest share is stratified.
    position = (rank[spare] + 0.5) / class_size[spare]
    count = max(1, round(fraction * len(part)))
    is_valid = np.zeros(len(part), bool)
    is_valid[spare[np.argsort(position, kind="stable")[:count]]] = True
    return part.take(np.flatnonzero(~is_valid)), part.take(np.flatnonzero(is_valid))


def per_class(part: Part, n: int, seed: int) -> Part:
    """`n` random rows of each class, or all of a smaller class, in their original order.

    For one seed, a larger `n` keeps the rows of a smaller one.
    """
    if n < 1:
        raise InputError(f"the number of images per class must be at least 1, got {n}.")
    if part.y is None:
        raise InputError(f"{part.name} has no labels, so rows cannot be chosen per class.")
    rank, _ = _rank_within_class(part, generator(seed, Stream.PER_CLASS))
    return part.take(np.flatnonzero(rank < n))


def _rank_within_class(
    part: Part, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row, its place in a shuffle of its class, and the size of that class."""
    y = np.zeros(len(part), np.int64) if part.y is None else part.y
    sizes = np.bincount(y)
    order = np.lexsort((rng.random(len(y)), y))
    rank = np.empty(len(y), np.int64)
    rank[order] = np.arange(len(y)) - (np.cumsum(sizes) - sizes)[y[order]]
    return rank, sizes[y]
