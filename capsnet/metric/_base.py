"""What all metrics share, and the table of their names."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from capsnet._devices import Array

Names: TypeAlias = Sequence[str] | None
_Kind = TypeVar("_Kind", bound=type["EvalMetric"])


def listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def check_label_shapes(
    labels: Any, preds: Any, wrap: bool = False, shape: bool = False
) -> tuple[Any, Any]:
    """Require equal lengths, or with `shape` equal shapes. `wrap` puts a lone array in a list."""
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise ValueError(f"labels of size {sizes[0]} do not match predictions of size {sizes[1]}")
    return (listed(labels), listed(preds)) if wrap else (labels, preds)


def pairs(labels: Any, preds: Any) -> list[tuple[Array, Array]]:
    """Two arrays, or two lists of them, as pairs of NumPy arrays."""
    labels, preds = listed(labels), listed(preds)
    if len(labels) != len(preds):
        raise ValueError(f"got {len(labels)} arrays of labels and {len(preds)} of predictions")
    return [(np.asarray(a), np.asarray(b)) for a, b in zip(labels, preds, strict=True)]


def mismatch(label: Array, pred: Array) -> ValueError:
    return ValueError(
        f"labels of shape {label.shape} do not match predictions of shape {pred.shape}"
    )


class EvalMetric:
    """The base class. A subclass's `update` adds to `sum_metric` and `num_inst`.

    `output_names` and `label_names` are what `update_dict` picks. The further keywords that
    MXNet's subclasses pass up are of no use here.
    """

    def __init__(
        self, name: str, output_names: Names = None, label_names: Names = None, **settings: Any
    ) -> None:
        self.name = str(name)
        self.output_names, self.label_names = output_names, label_names
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def reset(self) -> None:
        self.sum_metric = 0.0
        self.num_inst = 0

    def update(self, labels: Any, preds: Any) -> None:
        """Take in one batch: two arrays, or two lists of them."""
        for label, pred in pairs(labels, preds):
            total, count = self._measure(label, pred)
            self.sum_metric += float(total)
            self.num_inst += int(count)

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        """What one pair of arrays adds to the sum and to the count."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """`update` with named arrays: those that this metric has the names of, or else all."""
        labels = [label[name] for name in self.label_names or label]
        self.update(labels, [pred[name] for name in self.output_names or pred])

    def get(self) -> tuple[Any, Any]:
        """The name and the value, which is NaN before any sample."""
        return self.name, self.sum_metric / self.num_inst if self.num_inst else math.nan

    def get_name_value(self) -> list[tuple[str, float]]:
        return list(zip(*map(listed, self.get()), strict=True))


BY_NAME: dict[str, type[EvalMetric]] = {}


def register(klass: _Kind) -> _Kind:
    """A class decorator that lets `create` find a metric by its name, in any case."""
    BY_NAME[klass.__name__.lower()] = klass
    return klass
