"""Losses, called as `loss(pred, label, sample_weight=None)`.

Unless it says otherwise, each gives one number per sample: the mean over all axes but `batch_axis`.
Before that, the loss is multiplied by the number `weight` and by the array `sample_weight`,
which broadcasts to it.
"""

import math
from typing import Any

from capsnet import nd
from capsnet.gluon._hybrid import HybridBlock
from capsnet.nd import NDArray
from capsnet.nd._op import check_device
from capsnet.nd._softmax import pick_class

__all__ = [
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]

# Keeps the logarithm of a probability finite.
_EPSILON = 1e-12


class Loss(HybridBlock):
    """The base class. A subclass defines `hybrid_forward(F, pred, label, ...)`."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **block: Any) -> None:
        super().__init__(**block)
        self._weight = weight
        self._batch_axis = batch_axis

    def _weighted(self, loss: NDArray, sample_weight: NDArray | None) -> NDArray:
        weighted = _apply_weighting(nd, loss, self._weight, sample_weight)
        if sample_weight is not None and weighted.shape != loss.shape:
            raise ValueError(
                f"sample_weight must broadcast to the shape {loss.shape}, got {sample_weight.shape}"
            )
        return weighted

    def _per_sample(self, loss: NDArray, sample_weight: NDArray | None) -> NDArray:
        return self._weighted(loss, sample_weight).mean(self._batch_axis, exclude=True)

    def _settings(self) -> str:
        return f"batch_axis={self._batch_axis}, w={self._weight}"


# Losses that were written for MXNet import these two.


def _apply_weighting(
    F: Any, loss: NDArray, weight: float | None = None, sample_weight: NDArray | None = None
) -> NDArray:
    loss = loss if sample_weight is None else loss * sample_weight
    return loss if weight is None or weight == 1 else loss * weight


def _reshape_like(F: Any, x: NDArray, y: NDArray) -> NDArray:
    return _like(y, x)


def _like(pred: NDArray, label: NDArray) -> NDArray:
    """`label` in the shape of `pred`, so that `(B,)` against `(B, 1)` cannot broadcast."""
    check_device(pred, label)
    if label.shape == pred.shape:
        return label
    if label.size != pred.size:
        raise ValueError(f"expected labels of shape {pred.shape}, got {label.shape}")
    return label.reshape(pred.shape)


class L2Loss(Loss):
    """½ (pred - label)²."""

    def hybrid_forward(
        self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        return self._per_sample(nd.square(pred - _like(pred, label)), sample_weight) * 0.5


class L1Loss(Loss):
    """|pred - label|."""

    def hybrid_forward(
        self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        return self._per_sample(nd.abs(pred - _like(pred, label)), sample_weight)


class HuberLoss(Loss):
    """With d = |pred - label|: d² / (2 `rho`) up to `rho`, and d - `rho` / 2 beyond."""

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        if not rho > 0:
            raise ValueError(f"rho must be positive, got {rho}")
        self._rho = rho

    def hybrid_forward(
        self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        distance = nd.abs(pred - _like(pred, label))
        near = nd.minimum(distance, self._rho)
        return self._per_sample(near * (distance - 0.5 * near) / self._rho, sample_weight)


class HingeLoss(Loss):
    """max(0, `margin` - pred · label), for labels of -1 and 1."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self._margin = margin

    def _hinge(self, pred: NDArray, label: NDArray) -> NDArray:
        return nd.relu(self._margin - pred * _like(pred, label))

    def hybrid_forward(
        self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        return self._per_sample(self._hinge(pred, label), sample_weight)


class SquaredHingeLoss(HingeLoss):
    """max(0, `margin` - pred · label)², for labels of -1 and 1."""

    def _hinge(self, pred: NDArray, label: NDArray) -> NDArray:
        return nd.square(super()._hinge(pred, label))


class SigmoidBinaryCrossEntropyLoss(Loss):
    """-`pos_weight` · label · log p - (1 - label) · log(1 - p), where p = sigmoid(pred).

    With `from_sigmoid`, `pred` is p itself, which is less exact.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self,
        F: Any,
        pred: NDArray,
        label: NDArray,
        sample_weight: NDArray | None = None,
        pos_weight: NDArray | None = None,
    ) -> NDArray:
        label = _like(pred, label)
        if self._from_sigmoid:
            if_true, if_false = -nd.log(pred + _EPSILON), -nd.log(1 - pred + _EPSILON)
        else:
            if_true, if_false = nd.softplus(-pred), nd.softplus(pred)
        if pos_weight is not None:
            if_true = if_true * pos_weight
        return self._per_sample(label * if_true + (1 - label) * if_false, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """-log softmax(pred)[label] along `axis`.

    Without `sparse_label` the labels are probabilities in the shape of `pred`. As in MXNet,
    `from_logits` means that `pred` holds log-probabilities already.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(
        self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        if not self._from_logits:
            pred = nd.log_softmax(pred, self._axis)
        if self._sparse_label:
            likelihood = pick_class(pred, label, self._axis)
        else:
            likelihood = nd.sum(pred * _like(pred, label), self._axis, keepdims=True)
        return self._per_sample(-likelihood, sample_weight)


class KLDivLoss(Loss):
    """label · (log label - pred), summed and not averaged, as in MXNet 1.9.

    `pred` holds log-probabilities, or without `from_logits` scores for a softmax along `axis`.
    """

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(
        self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        if not self._from_logits:
            pred = nd.log_softmax(pred, self._axis)
        label = _like(pred, label)
        loss = label * (nd.log(label + _EPSILON) - pred)
        return self._weighted(loss, sample_weight).sum(self._batch_axis, exclude=True)


class LogisticLoss(Loss):
    """log(1 + exp(-pred · label)), for labels of -1 and 1; or of 0 and 1 if they are "binary"."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        if label_format not in ("signed", "binary"):
            raise ValueError(f"label_format must be 'signed' or 'binary', got {label_format!r}")
        self._is_signed = label_format == "signed"

    def hybrid_forward(
        self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        label = _like(pred, (label + 1) / 2 if self._is_signed else label)
        loss = label * nd.softplus(-pred) + (1 - label) * nd.softplus(pred)
        return self._per_sample(loss, sample_weight)


class TripletLoss(Loss):
    """max(0, |pred - positive|² - |pred - negative|² + `margin`), with each sample as a vector."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, pred: NDArray, positive: NDArray, negative: NDArray
    ) -> NDArray:
        near, far = (nd.square(pred - _like(pred, other)) for other in (positive, negative))
        gap = (near - far).sum(self._batch_axis, exclude=True)
        return self._weighted(nd.relu(gap + self._margin), None)


class PoissonNLLLoss(Loss):
    """rate - target · log rate, as one mean over the whole batch, as in MXNet.

    `pred` is log rate, or without `from_logits` the rate. `compute_full` adds Stirling's
    approximation of log target! where the target is above 1.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self,
        F: Any,
        pred: NDArray,
        target: NDArray,
        sample_weight: NDArray | None = None,
        epsilon: float = 1e-8,
    ) -> NDArray:
        target = _like(pred, target)
        if self._from_logits:
            loss = nd.exp(pred) - target * pred
        else:
            loss = pred - target * nd.log(pred + epsilon)
        if self._compute_full:
            count = nd.maximum(target, 1)  # a count of 0 would give 0 · inf
            stirling = count * (nd.log(count) - 1) + 0.5 * nd.log(2 * math.pi * count)
            loss = loss + stirling * (target > 1)
        return self._weighted(loss, sample_weight).mean()


class CosineEmbeddingLoss(Loss):
    """1 - cos(input1, input2) for a label of 1, and max(0, cos - `margin`) for one of -1.

    The vectors lie along the last axis. As in MXNet, the result is a column, `(B, 1)`.
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self._margin = margin

    def hybrid_forward(
        self,
        F: Any,
        input1: NDArray,
        input2: NDArray,
        label: NDArray,
        sample_weight: NDArray | None = None,
    ) -> NDArray:
        input1 = _like(input2, input1)
        lengths = nd.norm(input1, axis=-1) * nd.norm(input2, axis=-1)
        cosine = ((input1 * input2).sum(-1) / nd.maximum(lengths, _EPSILON)).reshape(-1, 1)
        label = _like(cosine, label)
        loss = (label == 1) * (1 - cosine) + (label == -1) * nd.relu(cosine - self._margin)
        return self._weighted(loss, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss
