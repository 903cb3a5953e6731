"""Samples by index."""

from collections.abc import Callable
from typing import Any

from capsnet.nd import NDArray


class Dataset:
    """The base class. A subclass defines `__len__` and `__getitem__`."""

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> "Dataset":
        """The data set of `fn(*sample)`: computed on each access, or unless `lazy` once, now."""
        transformed = _Transformed(self, fn)
        return transformed if lazy else SimpleDataset([transformed[i] for i in range(len(self))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> "Dataset":
        """As `transform`, on the first part of each sample alone, which leaves the label."""
        return self.transform(lambda first, *rest: (fn(first), *rest) if rest else fn(first), lazy)


class SimpleDataset(Dataset):
    """A list or an array as a data set."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: int) -> Any:
        return self._data[index]


class _Transformed(SimpleDataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        super().__init__(data)
        self._fn = fn

    def __getitem__(self, index: int) -> Any:
        sample = self._data[index]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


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

    def __getitem__(self, index: int) -> Any:
        sample = tuple(array[index] for array in self._data)
        return sample if len(sample) > 1 else sample[0]
