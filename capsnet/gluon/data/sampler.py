"""Which rows of a data set a pass takes, and in what order."""

from collections.abc import Callable, Iterator
from typing import Any

from capsnet.gluon.nn._options import whole
from capsnet.nd._streams import host

__all__ = ["BatchSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Sampler:
    """The base class. A subclass defines `__iter__`, for one pass, and `__len__`."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        # `list` asks for a length, and does without one only after a TypeError.
        raise TypeError(f"{type(self).__name__} has no length, as it does not define __len__")


class SequentialSampler(Sampler):
    """`length` rows in order, from `start` on."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._rows = range(start, start + whole("length", length, 0))

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class RandomSampler(Sampler):
    """The first `length` rows, in a new order each time. `random.seed` makes the orders repeat."""

    def __init__(self, length: int) -> None:
        self._length = whole("length", length, 0)

    def __iter__(self) -> Iterator[int]:
        return iter(host().permutation(self._length).tolist())

    def __len__(self) -> int:
        return self._length


class FilterSampler(Sampler):
    """The rows for whose sample `fn` is true. It looks at them all once, now."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._rows = [row for row in range(len(dataset)) if fn(dataset[row])]

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class BatchSampler(Sampler):
    """The rows of `sampler` in lists of `batch_size`.

    A short last list is kept, or with `last_batch="discard"` dropped, or with "rollover" put
    at the start of the next pass.
    """

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        if last_batch not in ("keep", "discard", "rollover"):
            raise ValueError(
                f"last_batch must be 'keep', 'discard' or 'rollover', got {last_batch!r}"
            )
        self._sampler, self._last_batch = sampler, last_batch
        self._batch_size = whole("batch_size", batch_size, 1)
        self._left_over: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        rows, self._left_over = self._left_over, []
        for row in self._sampler:
            rows.append(row)
            if len(rows) == self._batch_size:
                yield rows
                rows = []
        if self._last_batch == "rollover":
            self._left_over = rows
        elif self._last_batch == "keep" and rows:
            yield rows

    def __len__(self) -> int:
        full, rest = divmod(len(self._left_over) + len(self._sampler), self._batch_size)
        return full + (rest > 0 and self._last_batch == "keep")
