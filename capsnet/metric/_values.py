"""Metrics for real numbers."""

from typing import Any

import numpy as np

from capsnet._devices import Array
from capsnet.metric._base import EvalMetric, Names, listed, mismatch, register


def _errors(label: Array, pred: Array) -> Array:
    """pred - label, with `(B,)` read as `(B, 1)` so that the two cannot broadcast to `(B, B)`."""
    if label.size != pred.size or len(label) != len(pred):
        raise mismatch(label, pred)
    return pred.astype(np.float64) - label.reshape(pred.shape)


@register
class MAE(EvalMetric):
    """The mean absolute error of each batch, averaged over the batches whatever their sizes."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        return np.abs(_errors(label, pred)).mean(), 1


@register
class MSE(EvalMetric):
    """The mean squared error of each batch, averaged over the batches whatever their sizes."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        return np.square(_errors(label, pred)).mean(), 1


@register
class RMSE(EvalMetric):
    """The root of each batch's mean squared error, averaged over the batches."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        return np.sqrt(np.square(_errors(label, pred)).mean()), 1


@register
class Loss(EvalMetric):
    """The mean of all losses given as `preds`. The labels are ignored."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def update(self, labels: Any, preds: Any) -> None:
        for losses in map(np.asarray, listed(preds)):
            self.sum_metric += float(losses.sum(dtype=np.float64))
            self.num_inst += losses.size
