"""The margin and spread losses, and the labels that they and the decoder take."""

from typing import Any

from capsnet import nd
from capsnet._devices import is_gpu_array
from capsnet.gluon.loss import Loss
from capsnet.nd import NDArray


class _ClassLoss(Loss):
    """A loss with a term for each class. The batch is axis 0."""

    def _summed(self, terms: NDArray, sample_weight: NDArray | None) -> NDArray:
        if sample_weight is not None and sample_weight.ndim == 1:
            # Broadcasting would weight the classes, and in silence where B equals J.
            sample_weight = sample_weight.expand_dims(1)
        return self._weighted(terms, sample_weight).sum(axis=1)


class MarginLoss(_ClassLoss):
    """Σₖ Tₖ max(0, `present` - ‖vₖ‖)² + `absent_weight` (1 - Tₖ) max(0, ‖vₖ‖ - `absent`)².

    Capsule lengths `(B, J)` and labels → `(B,)`. The labels are class indices `(B,)` or the
    multi-hot T itself, `(B, J)`. The classes are summed, as in Sabour et al. (2017).
    """

    def __init__(
        self,
        *,
        present: float = 0.9,
        absent: float = 0.1,
        absent_weight: float = 0.5,
        weight: float | None = None,
        **block: Any,
    ) -> None:
        super().__init__(weight, 0, **block)
        self._present, self._absent, self._absent_weight = present, absent, absent_weight

    def hybrid_forward(
        self, F: Any, lengths: NDArray, labels: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        if lengths.ndim != 2:
            raise ValueError(
                f"expected lengths of shape (B, J), got {lengths.shape}. "
                "nd.norm(capsules, axis=-1) gives them."
            )
        hot = multi_hot(labels, lengths)
        too_short = nd.square(nd.relu(self._present - lengths))
        too_long = nd.square(nd.relu(lengths - self._absent))
        loss = hot * too_short + (self._absent_weight * (1 - hot)) * too_long
        return self._summed(loss, sample_weight)


class SpreadLoss(_ClassLoss):
    """Σₜ Σₖ max(0, `margin` - (aₜ - aₖ))², over the true classes t and the wrong classes k.

    Activations `(B, J)` and labels → `(B,)`. The labels are class indices `(B,)` or multi-hot,
    `(B, J)`. Hinton et al. (2018) raise the margin from 0.2 to 0.9 in the course of training, so
    a call may give its own.
    """

    def __init__(self, *, margin: float = 0.9, weight: float | None = None, **block: Any) -> None:
        super().__init__(weight, 0, **block)
        self._margin = margin

    def hybrid_forward(
        self,
        F: Any,
        activations: NDArray,
        labels: NDArray,
        sample_weight: NDArray | None = None,
        *,
        margin: float | None = None,
    ) -> NDArray:
        if activations.ndim != 2:
            raise ValueError(f"expected activations of shape (B, J), got {activations.shape}")
        margin = self._margin if margin is None else margin
        hot = multi_hot(labels, activations)
        if labels.shape == hot.shape:
            lead = activations.expand_dims(2) - activations.expand_dims(1)
            shortfall = (hot.expand_dims(2) * nd.square(nd.relu(margin - lead))).sum(axis=1)
        else:  # one true class, which spares the (B, J, J) pairs
            lead = (hot * activations).sum(axis=1, keepdims=True) - activations
            shortfall = nd.square(nd.relu(margin - lead))
        return self._summed((1 - hot) * shortfall, sample_weight)


def multi_hot(labels: NDArray, like: NDArray) -> NDArray:
    """Class indices or multi-hot rows as `(B, J)`, in the dtype of `like`, `(B, J, ...)`.

    A bad label raises, or on a GPU, which is not waited for, gives NaN.
    """
    rows, classes = like.shape[:2]
    labels = labels.astype(like.dtype)
    if labels.shape == (rows, classes):
        hot = labels
        valid = hot.clip(0, 1) == hot
        wanted = "multi-hot labels from 0 to 1"
    elif labels.shape in ((rows,), (rows, 1)):
        labels = labels.reshape((rows, 1))
        hot = labels == nd.arange(classes, ctx=like.context, dtype=like.dtype)
        valid = hot.sum(axis=1, keepdims=True)
        wanted = f"whole numbers from 0 to {classes - 1} as labels"
    else:
        raise ValueError(
            f"expected labels of shape {(rows,)} or {(rows, classes)}, got {labels.shape}"
        )
    if is_gpu_array(valid.raw):
        return hot / valid
    if not valid.raw.all():
        raise ValueError(f"expected {wanted}, got {labels.raw[valid.raw == 0][0]}")
    return hot
