"""MXNet's older iterators over batches. New code is better off with `gluon.data.DataLoader`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from capsnet import nd
from capsnet._absent import no_attribute
from capsnet.nd import NDArray
from capsnet.nd._array import DType
from capsnet.nd._streams import host

__all__ = ["DataBatch", "DataDesc", "DataIter", "MXDataIter", "NDArrayIter"]


class _NameAndShape(NamedTuple):
    name: str
    shape: tuple[int, ...]


class DataDesc(_NameAndShape):
    """What one array of a batch is. It unpacks as `(name, shape)`."""

    dtype: DType
    layout: str

    def __new__(
        cls, name: str, shape: tuple[int, ...], dtype: DType = np.float32, layout: str = "NCHW"
    ) -> Self:
        described = super().__new__(cls, name, shape)
        described.dtype, described.layout = dtype, layout
        return described


@dataclass(eq=False)
class DataBatch:
    """A list of `data` arrays and one of `label` arrays. `pad` of their rows are only filling."""

    data: Sequence[NDArray] | None
    label: Sequence[NDArray] | None = None
    pad: int | None = None
    index: Any = None
    bucket_key: Any = None
    provide_data: Sequence[DataDesc] | None = None
    provide_label: Sequence[DataDesc] | None = None

    def __post_init__(self) -> None:
        for name, arrays in (("data", self.data), ("label", self.label)):
            if not isinstance(arrays, list | tuple | None):
                raise TypeError(f"{name} must be a list of arrays, got {type(arrays).__name__}")


class DataIter:
    """The base class: an iterator over `DataBatch`es, which `reset` rewinds.

    A subclass defines `next`, or else `iter_next` and the getters.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def reset(self) -> None:
        """Start the next pass."""

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def iter_next(self) -> bool:
        """Move on to the next batch, and say whether there is one."""
        raise NotImplementedError(f"{type(self).__name__} must define next or iter_next")

    def getdata(self) -> list[NDArray] | None:
        return None

    def getlabel(self) -> list[NDArray] | None:
        return None

    def getpad(self) -> int | None:
        return None

    def getindex(self) -> Any:
        return None


class MXDataIter(DataIter):
    """The class of MXNet's C++ iterators, for `isinstance`. Nothing here is one."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("there are no C++ iterators here. Use NDArrayIter or gluon's DataLoader.")


class NDArrayIter(DataIter):
    """Batches of `data` and `label`: each an array, a list of them, or a dict of them by name.

    A short last batch is filled from the start with `last_batch_handle="pad"`, dropped with
    "discard", or put before the next pass with "roll_over". Batches are float32, except those of
    an NDArray that is not shuffled.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
    ) -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be an integer of 1 or more, got {batch_size!r}")
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise ValueError(
                "last_batch_handle must be 'pad', 'discard' or 'roll_over', "
                f"got {last_batch_handle!r}"
            )
        super().__init__(batch_size)
        self.data, self.label = _named(data, data_name, shuffle), _named(label, label_name, shuffle)
        lengths = [len(array) for _, array in self.data + self.label]
        if not self.data or len(set(lengths)) != 1:
            raise ValueError(f"expected data, and labels of its length, got lengths {lengths}")
        self.num_data = lengths[0]
        self._shuffle, self._last_batch = shuffle, last_batch_handle
        self.hard_reset()

    @property
    def provide_data(self) -> list[DataDesc]:
        return self._described(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        return self._described(self.label)

    def hard_reset(self) -> None:
        """As `reset`, and forget the rows that were to roll over."""
        self._left_over = np.arange(0)
        self.reset()

    def reset(self) -> None:
        rows = host().permutation(self.num_data) if self._shuffle else np.arange(self.num_data)
        self._order = np.concatenate([self._left_over, rows])
        self._left_over, self._rows, self._start = rows[:0], rows[:0], -self.batch_size

    def iter_next(self) -> bool:
        self._start += self.batch_size
        self._rows = rows = self._order[self._start : self._start + self.batch_size]
        missing = self.batch_size - len(rows)
        if len(rows) and missing and self._last_batch == "pad":
            self._rows = np.concatenate([rows, np.resize(self._order, missing)])
        elif len(rows) and missing and self._last_batch == "roll_over":
            self._left_over = rows
        return len(self._rows) == self.batch_size

    def getdata(self) -> list[NDArray]:
        return [array[self._rows] for _, array in self.data]

    def getlabel(self) -> list[NDArray]:
        return [array[self._rows] for _, array in self.label]

    def getpad(self) -> int:
        """How many rows of this batch are filling at its end, or rolled over to its start."""
        if self._last_batch == "roll_over":
            return 0 if self._start else len(self._order) - self.num_data
        return max(0, self._start + self.batch_size - self.num_data)

    def _described(self, arrays: list[tuple[str, NDArray]]) -> list[DataDesc]:
        return [DataDesc(name, (self.batch_size, *x.shape[1:]), x.dtype) for name, x in arrays]


def _named(arrays: Any, name: str, as_floats: bool) -> list[tuple[str, NDArray]]:
    if not isinstance(arrays, dict):
        arrays = [] if arrays is None else arrays if isinstance(arrays, list) else [arrays]
        names = [name] if len(arrays) == 1 else [f"_{i}_{name}" for i in range(len(arrays))]
        arrays = dict(zip(names, arrays, strict=True))
    for x in arrays.values():
        if not getattr(x, "shape", ()):
            raise TypeError(f"expected arrays as {name}, got {type(x).__name__}. Use nd.array().")
    return [(key, _converted(arrays[key], as_floats)) for key in sorted(arrays)]


def _converted(x: Any, as_floats: bool) -> NDArray:
    if not isinstance(x, NDArray):
        return nd.array(x)
    return x.astype(np.float32, copy=False) if as_floats else x


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise no_attribute(__name__, name)
