"""Metrics for classifiers, whose labels are class numbers."""

import math
from typing import Any

import numpy as np

from capsnet._devices import Array
from capsnet.metric._base import BY_NAME, EvalMetric, Names, mismatch, pairs, register


def _rows(label: Array, pred: Array, axis: int = -1) -> tuple[Array, Array]:
    """The labels as `(n,)`, and the scores along `axis` as `(n, classes)`."""
    if pred.ndim < 2 or pred.size != label.size * pred.shape[axis]:
        raise mismatch(label, pred)
    return label.ravel(), np.moveaxis(pred, axis, -1).reshape(label.size, pred.shape[axis])


def _own_scores(labels: Array, scores: Array) -> Array:
    """Each row's score for its label."""
    if (bad := ~np.isin(labels, np.arange(scores.shape[1]))).any():
        raise ValueError(
            f"labels must be whole numbers from 0 to {scores.shape[1] - 1}, got {labels[bad][0]}"
        )
    return scores[np.arange(len(labels)), labels.astype(np.int64)].astype(np.float64)


@register
class Accuracy(EvalMetric):
    """The share of right answers. Predictions are classes, or scores along `axis`."""

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names)
        self.axis = axis

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        are_scores = pred.shape != label.shape and pred.ndim > 1
        classes = pred.argmax(axis=self.axis) if are_scores else pred
        if classes.size != label.size:
            raise mismatch(label, pred)
        right = classes.ravel().astype(np.int64) == label.ravel().astype(np.int64)
        return right.sum(), label.size


@register
class TopKAccuracy(EvalMetric):
    """The share of labels among the `top_k` highest scores. Of tied classes the first wins."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ValueError(f"top_k must be 1 or more, got {top_k}")
        super().__init__(f"{name}_{top_k}", output_names, label_names)
        self.top_k = top_k

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        labels, scores = _rows(label, pred)
        best = np.argsort(-scores.astype(np.float64), kind="stable")[:, : self.top_k]
        return (best == labels[:, None]).sum(), len(labels)


@register
class F1(EvalMetric):
    """The F1 score of class 1, from labels of 0 and 1 and scores of shape `(B, 2)`.

    With `average="macro"` it is the mean over the calls of `update`; "micro" pools their samples.
    """

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        if average not in ("macro", "micro"):
            raise ValueError(f"average must be 'macro' or 'micro', got {average!r}")
        super().__init__(name, output_names, label_names)
        self.average = average

    def reset(self) -> None:
        super().reset()
        self._hits = self._positives = 0

    def update(self, labels: Any, preds: Any) -> None:
        if self.average == "micro":
            self.sum_metric, self.num_inst = 0.0, 0
        else:
            self._hits = self._positives = 0
        for label, pred in pairs(labels, preds):
            truth, scores = _rows(label, pred)
            if scores.shape[1] != 2 or not np.isin(truth, (0, 1)).all():
                raise ValueError(
                    "F1 needs labels of 0 and 1 and scores of shape (B, 2), got labels up to "
                    f"{truth.max()} and the shape {pred.shape}"
                )
            guess = scores.argmax(axis=1)
            self._hits += int((guess * truth).sum())
            self._positives += int(guess.sum() + truth.sum())
        self.sum_metric += 2 * self._hits / max(self._positives, 1)
        self.num_inst += 1


@register
class CrossEntropy(EvalMetric):
    """The mean of -log(p + `eps`), where p is the predicted probability of the label."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names)
        self.eps = eps

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        return -np.log(_own_scores(*_rows(label, pred)) + self.eps).sum(), label.size


@register
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(EvalMetric):
    """exp(cross-entropy) of the probabilities along `axis`, less the rows with `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names)
        self.ignore_label, self.axis = ignore_label, axis

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        labels, scores = _rows(label, pred, self.axis)
        kept = labels != self.ignore_label
        probabilities = _own_scores(labels[kept], scores[kept])
        return -np.log(np.maximum(probabilities, 1e-10)).sum(), len(probabilities)

    def get(self) -> tuple[str, float]:
        name, cross_entropy = super().get()
        return name, math.exp(cross_entropy)


BY_NAME.update(
    acc=Accuracy,
    top_k_accuracy=TopKAccuracy,
    top_k_acc=TopKAccuracy,
    ce=CrossEntropy,
    nll_loss=NegativeLogLikelihood,
)
