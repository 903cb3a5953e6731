"""Batches of samples."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from capsnet import nd
from capsnet.context import Array
from capsnet.gluon.data._dataset import ArrayDataset
from capsnet.nd import NDArray
from capsnet.nd._creation import checked_dtype
from capsnet.nd._streams import host


def _stack(samples: list[Any]) -> Any:
    """One array with the samples' own dtype, or for tuples a list of such arrays."""
    if isinstance(samples[0], tuple):
        return [_stack(list(parts)) for parts in zip(*samples, strict=True)]
    if isinstance(samples[0], NDArray):
        return nd.stack(*samples)
    return _wrapped(np.asarray(samples))


def _wrapped(values: Array) -> NDArray:
    """A new NumPy array as an NDArray of its type, copied only if its dtype has a byte order."""
    return NDArray(values.astype(checked_dtype(values.dtype), copy=values.dtype.byteorder in "<>"))


class DataLoader:
    """Iterates over `dataset` in batches, in a new order each time if `shuffle` is set.

    A short last batch is kept, or with `last_batch="discard"` dropped, or with "rollover" put
    at the start of the next pass. `batchify_fn` turns a list of samples into a batch.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        shuffle: bool = False,
        *,
        last_batch: str | None = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be an integer of 1 or more, got {batch_size!r}")
        if last_batch not in (None, "keep", "discard", "rollover"):
            raise ValueError(
                f"last_batch must be 'keep', 'discard' or 'rollover', got {last_batch!r}"
            )
        self._dataset = dataset
        self._batch_size = int(batch_size)
        self._shuffle = shuffle
        self._last_batch = last_batch or "keep"
        self._batchify = batchify_fn
        self._left_over: list[int] = []

    def __len__(self) -> int:
        whole, rest = divmod(len(self._left_over) + len(self._dataset), self._batch_size)
        return whole + (rest > 0 and self._last_batch == "keep")

    def __iter__(self) -> Iterator[Any]:
        count, size, batches = len(self._dataset), self._batch_size, len(self)
        order = host().permutation(count) if self._shuffle else np.arange(count)
        rows, self._left_over = self._left_over + order.tolist(), []
        for i in range(batches):
            yield self._batch(rows[i * size : (i + 1) * size])
        if self._last_batch == "rollover":
            self._left_over = rows[batches * size :]

    def _batch(self, rows: list[int]) -> Any:
        dataset = self._dataset
        if self._batchify is None and _holds_plain_arrays(dataset):
            # One gather for each array, in place of a Python call for each sample.
            parts = [x[rows] for x in dataset._data]
            parts = [x if isinstance(x, NDArray) else _wrapped(x) for x in parts]
            return parts if len(parts) > 1 else parts[0]
        return (self._batchify or _stack)([dataset[row] for row in rows])


def _holds_plain_arrays(dataset: Any) -> bool:
    return type(dataset) is ArrayDataset and all(
        isinstance(x, NDArray) or (type(x) is np.ndarray and x.dtype.kind in "fiub")
        for x in dataset._data
    )
