"""Samples by index."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from capsnet.gluon.data._stacking import wrapped
from capsnet.gluon.data.sampler import FilterSampler
from capsnet.gluon.nn._options import whole
from capsnet.nd import NDArray

__all__ = ["ArrayDataset", "Dataset", "SimpleDataset"]


class Dataset:
    """The base class. A subclass defines `__len__` and `__getitem__`."""

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> "Dataset":
        """The data set of `fn(*sample)`: computed on each access, or unless `lazy` once, now."""
        transformed = _Transformed(self, fn)
        return transformed if lazy else SimpleDataset([transformed[i] for i in range(len(self))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> "Dataset":
        """As `transform`, on the first part of each sample alone, which leaves the label."""
        return self.transform(lambda first, *rest: (fn(first), *rest) if rest else fn(first), lazy)

    def filter(self, fn: Callable[[Any], Any]) -> "Dataset":
        """The samples for which `fn(sample)` is true."""
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> "Dataset":
        """The first `count` samples, or all if there are fewer or it is None."""
        return _Chosen(self, range(len(self))[: count and whole("count", count, 0)])

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """One of `num_shards` stretches of samples. The first ones may be longer by one."""
        if whole("index", index, 0) >= whole("num_shards", num_shards, 1):
            raise ValueError(f"index must be below num_shards, {num_shards}, got {index}")
        size, longer = divmod(len(self), num_shards)
        return _Chosen(self, range(*(size * i + min(i, longer) for i in (index, index + 1))))

    def sample(self, sampler: Iterable[int]) -> "Dataset":
        """The samples at the rows that `sampler` gives in one pass, which is made now."""
        return _Chosen(self, list(sampler))

    def _stacked_rows(self, rows: list[int]) -> Any:
        """Those samples stacked, if there is a faster way than one at a time; or else None."""
        return None

    def _shuffled_rows(self, rng: np.random.Generator) -> Any:
        """An order for one pass."""
        return rng.permutation(len(self))

    def _held_batches(
        self, batches: Iterator[list[int]], rng: np.random.Generator | None
    ) -> Iterator[tuple["Dataset", list[int]]]:
        """For each batch of rows, a data set that has them at hand, and their places in it."""
        return ((self, rows) for rows in batches)


class SimpleDataset(Dataset):
    """A list or an array as a data set."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: int) -> Any:
        return self._data[idx]


class ArrayDataset(Dataset):
    """Arrays or lists of one length. Sample `i` is the tuple of their rows `i`, or the only row."""

    def __init__(self, *arrays: Any) -> None:
        lengths = [len(array) for array in arrays]
        if len(set(lengths)) != 1:
            raise ValueError(f"expected one or more arrays of one length, got lengths {lengths}")
        # An NDArray's elements have shape (1,), which would make a batch of labels (B, 1).
        self._data = [x.asnumpy() if isinstance(x, NDArray) and x.ndim == 1 else x for x in arrays]

    def __len__(self) -> int:
        return len(self._data[0])

    def __getitem__(self, idx: int) -> Any:
        sample = tuple(array[idx] for array in self._data)
        return sample if len(sample) > 1 else sample[0]

    def _stacked_rows(self, rows: list[int]) -> Any:
        if type(self) is not ArrayDataset or not all(map(_is_plain, self._data)):
            return None
        parts = [x[rows] if isinstance(x, NDArray) else wrapped(x[rows]) for x in self._data]
        return parts if len(parts) > 1 else parts[0]


def _is_plain(x: Any) -> bool:
    return isinstance(x, NDArray) or (type(x) is np.ndarray and x.dtype.kind in "fiub")


class _Transformed(SimpleDataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        super().__init__(data)
        self._fn = fn

    def __getitem__(self, idx: int) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)

    def _shuffled_rows(self, rng: np.random.Generator) -> Any:
        return self._data._shuffled_rows(rng)

    def _held_batches(
        self, batches: Iterator[list[int]], rng: np.random.Generator | None
    ) -> Iterator[tuple[Dataset, list[int]]]:
        for held, places in self._data._held_batches(batches, rng):
            yield _Transformed(held, self._fn), places


class _Chosen(Dataset):
    def __init__(self, dataset: Dataset, rows: Sequence[int]) -> None:
        self._dataset, self._rows = dataset, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, idx: int) -> Any:
        return self._dataset[self._rows[idx]]

    def _held_batches(
        self, batches: Iterator[list[int]], rng: np.random.Generator | None
    ) -> Iterator[tuple[Dataset, list[int]]]:
        return self._dataset._held_batches(([self._rows[i] for i in b] for b in batches), rng)


class _DownloadedDataset(Dataset):
    """Samples from `_data` and `_label`, which a subclass's `_get_data` sets.

    The private names are MXNet's: programs assign to these two, and derive from this class.
    """

    _data: Any
    _label: Any

    def __init__(self, root: str | os.PathLike[str], transform: Callable[..., Any] | None) -> None:
        self._root = os.path.expanduser(root)  # noqa: PTH111 (programs expect text)
        self._transform = transform
        self._get_data()

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: int) -> Any:
        sample = self._data[idx], self._label[idx]
        return sample if self._transform is None else self._transform(*sample)

    def _get_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _get_data")
