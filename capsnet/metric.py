"""Running figures over batches. Every sample counts the same, whatever its batch's size."""

import math
from typing import Any

import numpy as np

from capsnet.context import Array

__all__ = ["Accuracy", "EvalMetric", "Loss"]


def _on_host(arrays: Any) -> list[Array]:
    """One array or a list of them, as a list of NumPy arrays."""
    return [np.asarray(x) for x in (arrays if isinstance(arrays, list | tuple) else [arrays])]


class EvalMetric:
    """The base class. A subclass's `update` adds to `sum_metric` and `num_inst`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.reset()

    def reset(self) -> None:
        self.sum_metric = 0.0
        self.num_inst = 0

    def update(self, labels: Any, preds: Any) -> None:
        """Take in one batch: two arrays, or two lists of them. This waits for a GPU."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def get(self) -> tuple[str, float]:
        """The name and the value, which is NaN before any sample."""
        return self.name, self.sum_metric / self.num_inst if self.num_inst else math.nan

    def get_name_value(self) -> list[tuple[str, float]]:
        return [self.get()]


class Accuracy(EvalMetric):
    """The share of right answers. Predictions are classes, or scores along `axis`."""

    def __init__(self, axis: int = 1, name: str = "accuracy") -> None:
        super().__init__(name)
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        labels, preds = _on_host(labels), _on_host(preds)
        if len(labels) != len(preds):
            raise ValueError(f"got {len(labels)} arrays of labels and {len(preds)} of predictions")
        for label, pred in zip(labels, preds, strict=True):
            are_scores = pred.shape != label.shape and pred.ndim > 1
            classes = pred.argmax(axis=self.axis) if are_scores else pred
            if classes.size != label.size:
                raise ValueError(
                    f"labels of shape {label.shape} do not match predictions of shape {pred.shape}"
                )
            right = classes.ravel().astype(np.int64) == label.ravel().astype(np.int64)
            self.sum_metric += int(right.sum())
            self.num_inst += label.size


class Loss(EvalMetric):
    """The mean of the losses given as `preds`. The labels are ignored."""

    def __init__(self, name: str = "loss") -> None:
        super().__init__(name)

    def update(self, labels: Any, preds: Any) -> None:
        for losses in _on_host(preds):
            self.sum_metric += float(losses.sum(dtype=np.float64))
            self.num_inst += losses.size
