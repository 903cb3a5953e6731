"""How well each row's nearest other rows foretell its label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.export._embeddings.rows import Numbers, at_random
from capsnet.export._embeddings.store import Store
from capsnet.export._scatter._space import centre

NEIGHBOURS = 5
MOST_SEARCHED, MOST_QUERIES = 50_000, 10_000
# Wide vectors get fewer rows, which bounds the memory and the time.
_MOST_VALUES, _MOST_PRODUCTS = 1 << 25, 1 << 35
_DISTANCES_AT_ONCE = 1 << 20
_GROUP = 32
# Products of float32 blur squared distances that are less than this share of a squared length.
_LEAST_RESOLVED = 2.0**-14


@dataclass(frozen=True)
class Score:
    value: float
    is_accuracy: bool
    """Of the neighbours' vote. For a regression it is the R² of their mean."""
    neighbours: int
    queries: int
    searched: int

    def __str__(self) -> str:
        figure = f"accuracy {self.value:.2%}" if self.is_accuracy else f"R² {self.value:.4f}"
        rows = f"{self.queries:,} rows"
        if self.queries < self.searched:
            rows = f"{self.queries:,} random rows among {self.searched:,}"
        return f"{self.neighbours}-nearest-neighbour {figure} (leave-one-out, Euclidean, {rows})"


def score(store: Store) -> Score | None:
    """None without two labelled rows. Samples are uniform, so the classes keep their shares."""
    labels = store.points.labels if store.points.class_labels is None else store.points.class_labels
    if labels is None:
        return None
    rows = np.flatnonzero(_is_known(labels, bool(store.points.classes)))
    if len(rows) < 2:
        return None
    rows = rows[at_random(len(rows), min(MOST_SEARCHED, max(2, _MOST_VALUES // store.width)))]
    queries = at_random(len(rows), min(MOST_QUERIES, _MOST_PRODUCTS // (len(rows) * store.width)))
    count, labels = min(NEIGHBOURS, len(rows) - 1), labels[rows]
    found = labels[nearest(store.take("vectors", rows), queries, count)]
    is_accuracy = labels.dtype.kind != "f"
    value = (_accuracy if is_accuracy else _explained)(found, labels[queries])
    return None if value is None else Score(value, is_accuracy, count, len(queries), len(rows))


def nearest(vectors: NDArray[np.float32], queries: Numbers, count: int) -> NDArray[np.intp]:
    """For each query row, the `count` other rows that lie nearest, from the nearest on.

    A row in a tight cluster far from the middle is searched for again, in float64.
    """
    centred = centre(vectors)[0]
    found = _search(centred, queries, count)
    own = centred[queries]
    blurred = _squares(own - centred[found[:, -1]]) <= _LEAST_RESOLVED * _squares(own)
    if blurred.any():
        del centred, own
        exact = np.subtract(vectors, np.median(vectors[queries[blurred]], axis=0), dtype=np.float64)
        found[blurred] = _search(exact, queries[blurred], count)
    return found


def _search(centred: NDArray[Any], queries: Numbers, count: int) -> NDArray[np.intp]:
    """The nearest rows lie in the `count` groups of rows whose own nearest are nearest.

    Finding each group's minimum takes a fraction of the time of a partial sort of all distances.
    """
    rows, width = centred.shape
    groups = max(count, -(-rows // _GROUP))
    # With a last coordinate of 1 in the query, a product is |a - b|² / 2 - |a|² / 2.
    table = np.zeros((width + 1, _GROUP * groups), centred.dtype)
    np.negative(centred.T, out=table[:width, :rows])
    table[width, :rows] = _squares(centred) / 2
    table[width, rows:] = np.finfo(table.dtype).max
    found, step = [], max(width // 4, _DISTANCES_AT_ONCE // table.shape[1], 1)
    for own in np.split(queries, range(step, len(queries), step)):
        each = np.arange(len(own))
        scores = np.column_stack([centred[own], np.ones(len(own), np.float32)]) @ table
        scores[each, own] = np.inf
        best = _lowest(scores.reshape(len(own), _GROUP, groups).min(axis=1), count)
        members = (best[:, None] + groups * np.arange(_GROUP)[:, None]).reshape(len(own), -1)
        found.append(members[each[:, None], _lowest(scores[each[:, None], members], count)])
    return np.concatenate(found)


def _squares(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.einsum("nd,nd->n", vectors, vectors)


def _lowest(scores: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The columns of each row's lowest scores, in order. It overwrites those scores."""
    columns = np.empty((len(scores), count), np.intp)
    for column in columns.T:
        column[:] = scores.argmin(axis=1)
        scores[np.arange(len(scores)), column] = np.inf
    return columns


def _is_known(labels: NDArray[Any], are_indices: bool) -> NDArray[np.bool_]:
    if labels.dtype.kind == "f":
        return np.isfinite(labels).reshape(len(labels), -1).all(axis=1)
    return labels >= 0 if are_indices else np.ones(len(labels), bool)


def _accuracy(found: NDArray[Any], labels: NDArray[Any]) -> float:
    """A tie in the vote goes to the class with the nearest neighbour."""
    votes = (found[:, :, None] == found[:, None, :]).sum(axis=2)
    return float(np.mean(found[np.arange(len(found)), votes.argmax(axis=1)] == labels))


def _explained(found: NDArray[Any], targets: NDArray[Any]) -> float | None:
    """The mean over the targets, if each of them varies."""
    if not np.ptp(targets, axis=0).all():
        return None
    errors = np.square(found.mean(axis=1) - targets).mean(axis=0)
    return float(1 - np.mean(errors / targets.var(axis=0)))
