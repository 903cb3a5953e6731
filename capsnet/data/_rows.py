"""Rows that stay on disk, or unmade, until some are asked for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Index: TypeAlias = NDArray[np.integer[Any]] | slice

BLOCK_BYTES = 16 << 20
"""How much a pass over all rows reads at once."""
CHUNK_BYTES = 64 << 10
"""Reading less than this from a disk takes no less time."""


class Rows(ABC):
    """An array of which `rows[index]` reads a part. A subclass gives `read`."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, chunk: int = 1) -> None:
        """`chunk` rows lie together, so that reading one costs about as much as reading all."""
        self.shape, self.dtype, self._chunk = shape, np.dtype(dtype), chunk

    @abstractmethod
    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """A new array of those rows, which increase and are at least one. Any thread may call."""

    def vary(self, rng: np.random.Generator) -> "Rows":
        """The rows for one pass of training, if they differ from pass to pass.

        Draw for every row here, so that no row depends on those that are read with it.
        """
        return self

    def chunks(self) -> NDArray[Any]:
        """For each row, the number of the chunk that holds it."""
        return compact(np.arange(-(-len(self) // self._chunk))).repeat(self._chunk)[: len(self)]

    def survey(self) -> NDArray[Any] | None:
        """Rows that show the range of all, if that is known without reading them all."""
        return None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Index) -> NDArray[Any]:
        rows = _numbers(index, len(self))
        if not rows.size:
            return np.empty((0, *self.shape[1:]), self.dtype)
        if (rows[1:] > rows[:-1]).all():
            return self.read(rows)
        distinct, places = np.unique(rows, return_inverse=True)
        return self.read(distinct)[places]

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("these rows may not fit in memory: read a part of them with rows[a:b]")

    def select(self, index: Index) -> "Rows":
        """Those rows, in that order, still unread."""
        return _Selection(self, _numbers(index, len(self)))

    def map(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Rows":
        """These rows after `function`, which takes a batch and treats each row on its own."""
        first = function(self[:1])
        return _Mapped(self, function, first.shape[1:], first.dtype)


AnyRows: TypeAlias = NDArray[Any] | Rows
"""Both have `shape`, `ndim`, `dtype` and `len`, and give an array for a slice or row numbers."""


def row_bytes(x: AnyRows) -> int:
    return max(1, math.prod(x.shape[1:]) * x.dtype.itemsize)


def in_blocks(x: AnyRows) -> Iterator[NDArray[Any]]:
    """All rows in order, some megabytes at a time."""
    step = max(1, BLOCK_BYTES // row_bytes(x))
    return (x[start : start + step] for start in range(0, len(x), step))


def stretches(is_break: NDArray[Any]) -> list[tuple[int, int]]:
    """Starts and stops in a list that is cut after each place where `is_break` is not 0."""
    breaks = (np.flatnonzero(is_break) + 1).tolist()
    return list(zip([0, *breaks], [*breaks, len(is_break) + 1], strict=True))


def chunks_of(x: AnyRows) -> NDArray[Any]:
    """`Rows.chunks`. In memory, each row is a chunk of its own."""
    return x.chunks() if isinstance(x, Rows) else compact(np.arange(len(x)))


def selected(x: AnyRows, index: Index) -> AnyRows:
    """Those rows, in that order. What is unread stays so."""
    return x.select(index) if isinstance(x, Rows) else x[index]


def compact(numbers: NDArray[Any]) -> NDArray[Any]:
    """Row numbers in half the memory, which counts when there are millions of small rows."""
    fits = max(len(numbers), numbers.max(initial=0), -numbers.min(initial=0)) < 2**31
    return numbers.astype(np.int32, copy=False) if fits else numbers


def _numbers(index: Index, count: int) -> NDArray[np.int64]:
    if isinstance(index, slice):
        return np.arange(*index.indices(count), dtype=np.int64)
    rows = np.asarray(index, np.int64)
    if rows.ndim != 1 or (rows.size and not 0 <= rows.min() <= rows.max() < count):
        raise IndexError(f"expected a list of row numbers from 0 to {count - 1}, got {index}")
    return rows


class _Selection(Rows):
    def __init__(self, whole: Rows, rows: NDArray[np.int64]) -> None:
        super().__init__((len(rows), *whole.shape[1:]), whole.dtype)
        self._whole, self._rows = whole, compact(rows)

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self._whole[self._rows[rows]]

    def vary(self, rng: np.random.Generator) -> Rows:
        return _Selection(self._whole.vary(rng), self._rows)

    def chunks(self) -> NDArray[np.int64]:
        return self._whole.chunks()[self._rows]

    def survey(self) -> NDArray[Any] | None:
        return self._whole.survey()


class _Mapped(Rows):
    def __init__(
        self,
        source: Rows,
        function: Callable[[NDArray[Any]], NDArray[Any]],
        row_shape: tuple[int, ...],
        dtype: DTypeLike,
    ) -> None:
        super().__init__((len(source), *row_shape), dtype)
        self._source, self._function = source, function

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self._function(self._source.read(rows))

    def vary(self, rng: np.random.Generator) -> Rows:
        return _Mapped(self._source.vary(rng), self._function, self.shape[1:], self.dtype)

    def chunks(self) -> NDArray[np.int64]:
        return self._source.chunks()

    def survey(self) -> NDArray[Any] | None:
        known = self._source.survey()
        return None if known is None else self._function(known)
