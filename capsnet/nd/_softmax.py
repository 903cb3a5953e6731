"""Softmax, its logarithm, and the cross-entropy of class labels."""

from collections.abc import Sequence
from typing import Any

from capsnet._devices import Array, is_gpu_array
from capsnet.nd._array import NDArray
from capsnet.nd._indexing import pick
from capsnet.nd._op import checked_axis, floats, op, track


def _shifted(data: NDArray, axis: int, temperature: float | None) -> tuple[Any, Array]:
    """Logits whose largest is 0, so that their exponentials cannot overflow."""
    xp, x = floats(data)
    x = x - x.max(axis=axis, keepdims=True)
    if temperature is None:
        return xp, x
    if not temperature > 0:
        raise ValueError(f"temperature must be positive, got {temperature}")
    return xp, x / float(temperature)


@op
def softmax(data: NDArray, axis: int = -1, temperature: float | None = None) -> NDArray:
    """exp(x / temperature), scaled to sum to 1 along `axis`."""
    xp, x = _shifted(data, axis, temperature)
    y = xp.exp(x)
    y /= y.sum(axis=axis, keepdims=True)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        gx = y * (g - (g * y).sum(axis=axis, keepdims=True))
        return (gx if temperature is None else gx / float(temperature),)

    return track(y, (data,), pullback)


@op
def log_softmax(data: NDArray, axis: int = -1, temperature: float | None = None) -> NDArray:
    """The logarithm of `softmax`, finite where that would round to 0."""
    xp, y = _shifted(data, axis, temperature)
    y -= xp.log(xp.exp(y).sum(axis=axis, keepdims=True))

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        gx = g - xp.exp(y) * g.sum(axis=axis, keepdims=True)
        return (gx if temperature is None else gx / float(temperature),)

    return track(y, (data,), pullback)


def pick_class(log_probabilities: NDArray, label: NDArray, axis: int) -> NDArray:
    """Each label's entry. A bad label raises, or on a GPU, which is not waited for, gives NaN."""
    picked = pick(log_probabilities, label, axis, keepdims=True)
    classes = log_probabilities.shape[checked_axis(axis, log_probabilities.ndim)]
    if is_gpu_array(label.raw):
        label = label.detach().astype(picked.dtype).reshape(picked.shape)
        valid = label.clip(0, classes - 1) == label.floor()
        return picked * (valid / valid)
    raw = label.raw
    bad = ~((raw >= 0) & (raw < classes) & (raw == raw.round()))
    if bad.any():
        raise ValueError(
            f"labels must be whole numbers from 0 to {classes - 1}, got {raw[bad][0]}. "
            "For probabilities as labels, use SoftmaxCrossEntropyLoss(sparse_label=False)."
        )
    return picked


@op
def softmax_cross_entropy(data: NDArray, label: NDArray) -> NDArray:
    """-log softmax(`data`) at each row's `label`, summed over the batch."""
    return -pick_class(log_softmax(data), label, -1).sum()
