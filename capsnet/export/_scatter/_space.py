"""What the page needs to name a point's nearest neighbours in the full space.

Finding every point's neighbours here would take time that is quadratic in their number. So the
page gets the vectors, as exactly as its size allows, and searches for one point at a click.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.export._scatter._blocks import Blocks

NEIGHBOURS = 12
# The type in which the page holds the vectors, and the most values for which it does.
_PRECISIONS = {"float32": 2_000_000, "int16": 8_000_000, "int8": 40_000_000}
_CHUNK_VALUES = 1 << 18
_CHUNK_DISTANCES = 1 << 23


def centre(vectors: NDArray[Any]) -> tuple[NDArray[np.float32], float]:
    """Move the vectors' median to zero and scale them to about ±1; also return the unit.

    The median is a sample's. Unlike the mean, it stays among the points when a few lie far out.
    """
    # Halves, whose differences cannot overflow.
    moved = np.multiply(vectors, 0.5, dtype=np.result_type(vectors.dtype, np.float32))
    sample = moved[:: len(moved) // 256 + 1]
    moved -= np.sort(sample, axis=0)[len(sample) // 2]
    # Scaling by a power of two rounds nothing.
    exponent = min(int(np.frexp(max(moved.max(), -moved.min()))[1]), 1022)
    np.ldexp(moved, -exponent, out=moved)
    return moved.astype(np.float32, copy=False), 2.0 ** (exponent + 1)


def describe_space(centred: NDArray[np.float32], unit: float, blocks: Blocks) -> dict[str, Any]:
    count = min(NEIGHBOURS, len(centred) - 1)
    space = {"width": centred.shape[1], "count": count, "unit": unit}
    precision = next((name for name, most in _PRECISIONS.items() if centred.size <= most), None)
    if precision is None:
        rows, distances = _all_neighbours(centred, count)
        return space | {"rows": blocks.array(rows), "distances": blocks.array(distances)}
    values, steps = _rounded(centred, precision)
    return space | {"values": blocks.array(values), "steps": blocks.array(steps)}


def _rounded(
    centred: NDArray[np.float32], precision: str
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Each row is `values * step`. With a step of its own, an outlier coarsens no other row."""
    steps = np.ones(len(centred), np.float32)
    if precision == "float32":
        return centred, steps
    values = np.empty(centred.shape, precision)
    for rows in _chunks(len(centred), _CHUNK_VALUES // centred.shape[1]):
        reach = np.abs(centred[rows]).max(axis=1)
        steps[rows] = np.maximum(reach / np.iinfo(precision).max, np.finfo(np.float32).tiny)
        values[rows] = np.rint(centred[rows] / steps[rows, None])
    return values, steps


def _all_neighbours(
    centred: NDArray[np.float32], count: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """For vectors too large to go into the page: each point's neighbours, in no order."""
    nearest = np.empty((len(centred), count), np.int32)
    distances = np.empty(nearest.shape, np.float32)
    half_squares = np.einsum("nd,nd->n", centred, centred) / 2
    for rows in _chunks(len(centred), _CHUNK_DISTANCES // len(centred)):
        # |a - b|² / 2, less the term that is the same along a row.
        scores = half_squares - centred[rows] @ centred.T
        np.fill_diagonal(scores[:, rows], np.inf)
        nearest[rows] = np.argpartition(scores, count, axis=1)[:, :count]
        for rank in range(count):
            gaps = centred[nearest[rows, rank]] - centred[rows]
            distances[rows, rank] = np.linalg.norm(gaps, axis=1)
    return nearest, distances


def _chunks(total: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, total, size)]
