"""Batches of samples."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import tee
from threading import Event
from typing import Any

import numpy as np

from capsnet.gluon.data._stacking import default_batchify_fn
from capsnet.gluon.data._workers import Job, in_threads
from capsnet.gluon.data.dataset import Dataset, SimpleDataset
from capsnet.gluon.data.sampler import BatchSampler, Sampler, SequentialSampler
from capsnet.gluon.nn._options import whole
from capsnet.nd._streams import host, keyed

__all__ = ["DataLoader", "default_batchify_fn"]

_Key = tuple[int, ...]


class DataLoader:
    """Iterates over `dataset` in batches, in a new order each time if `shuffle` is set.

    A `sampler` of rows replaces `shuffle`, and a `batch_sampler` of lists of rows also
    `batch_size` and `last_batch`, for which see `BatchSampler`. `batchify_fn` turns a list of
    samples into a batch.

    `num_workers` threads keep `prefetch` batches ready, by default two each, and the loop waits
    `timeout` seconds for one. They share the data set. What a sample draws from this package's
    random functions depends on the seed, the pass and its row, and never on the workers.
    `pin_memory`, `pin_device_id` and `thread_pool` change nothing.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
    ) -> None:
        self._dataset = dataset if isinstance(dataset, Dataset) else SimpleDataset(dataset)
        if batch_sampler is None:
            sampler = _sampler_for(self._dataset, shuffle, sampler)
            if batch_size is None:
                raise ValueError("a loader needs a batch_size, or else a batch_sampler")
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif shuffle or any(option is not None for option in (batch_size, sampler, last_batch)):
            raise ValueError(
                "a batch_sampler decides batch_size, shuffle, sampler and last_batch. "
                "Leave those out."
            )
        if not timeout > 0:
            raise ValueError(f"timeout must be above 0 seconds, got {timeout!r}")
        self._batch_sampler, self._batchify_fn = batch_sampler, batchify_fn
        self._in_order = isinstance(sampler, SequentialSampler)
        self._num_workers = whole("num_workers", num_workers, 0)
        self._prefetch = 2 * num_workers if prefetch is None else whole("prefetch", prefetch, 0)
        self._timeout = timeout

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._num_workers:
            return in_threads(self._jobs(), self._num_workers, self._prefetch, self._timeout)
        never = Event()
        return (job(never) for job in self._jobs())

    def _jobs(self) -> Iterator[Job]:
        # Spawning draws nothing, so a pass in order shifts neither shuffles nor initial weights.
        [rng] = host().spawn(1)
        key_of = partial(_key, int(rng.integers(1 << 63)), Counter())
        batches, again = tee(map(list, self._batch_sampler))
        held = self._dataset._held_batches(again, None if self._in_order else rng)
        for rows, (dataset, places) in zip(batches, held, strict=True):
            yield partial(self._batch, dataset, places, [key_of(row) for row in rows])

    def _batch(self, dataset: Dataset, rows: list[int], keys: list[_Key], unwanted: Event) -> Any:
        if self._batchify_fn is None and (batch := dataset._stacked_rows(rows)) is not None:
            return batch
        samples = []
        for row, key in zip(rows, keys, strict=True):
            if unwanted.is_set():
                raise CancelledError
            with keyed(*key):
                samples.append(dataset[row])
        with keyed(*keys[0], 0):
            return (self._batchify_fn or default_batchify_fn)(samples)


class _Shuffled(Sampler):
    """As `RandomSampler`, in an order that suits where the data set keeps its rows."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __iter__(self) -> Iterator[int]:
        return iter(self._dataset._shuffled_rows(host()).tolist())

    def __len__(self) -> int:
        return len(self._dataset)


def _sampler_for(dataset: Dataset, shuffle: bool, sampler: Any) -> Any:
    if sampler is None:
        return _Shuffled(dataset) if shuffle else SequentialSampler(len(dataset))
    if shuffle:
        raise ValueError("a sampler decides the order. Leave out shuffle, or the sampler.")
    return sampler


def _key(of_pass: int, seen: Counter[int], row: object) -> _Key:
    """A row that comes again gets a new key. An index of another kind counts as row 0 again."""
    number = int(row) if isinstance(row, int | np.integer) and row >= 0 else 0
    seen[number] += 1
    return of_pass, number, seen[number]
