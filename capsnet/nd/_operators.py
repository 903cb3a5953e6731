"""MXNet's operators for dense layers, embeddings, dropout and activations."""

import math
from collections.abc import Callable, Sequence

from capsnet._absent import NO_SPARSE
from capsnet._tape import state
from capsnet.nd import _layers, _unary
from capsnet.nd._array import DType, NDArray
from capsnet.nd._binary import minimum, where
from capsnet.nd._creation import checked_dtype
from capsnet.nd._indexing import take
from capsnet.nd._op import check_device, op

ACTIVATIONS: dict[str, Callable[[NDArray], NDArray]] = {
    "relu": _unary.relu,
    "sigmoid": _unary.sigmoid,
    "softplus": _unary.softplus,
    "softrelu": _unary.softplus,
    "softsign": _unary.softsign,
    "tanh": _unary.tanh,
}

# Klambauer et al. 2017, "Self-Normalizing Neural Networks".
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def check_stated(name: str, stated: object, actual: object, weight: NDArray) -> None:
    """MXNet wants sizes said again that follow from the weight. Here they may be left out."""
    if stated is not None and stated != actual:
        raise ValueError(
            f"{name} is {stated}, but the weight of shape {weight.shape} makes it {actual}"
        )


def check_bias(bias: NDArray | None, no_bias: bool) -> None:
    if no_bias and bias is not None:
        raise ValueError("got a bias and no_bias=True. Leave one of them out.")


def _check_matrix(data: NDArray, weight: NDArray) -> None:
    check_device(data, weight)
    if weight.ndim != 2:
        raise ValueError(f"expected a weight of two axes, got shape {weight.shape}")


@op
def FullyConnected(
    data: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    num_hidden: int | None = None,
    no_bias: bool = False,
    flatten: bool = True,
) -> NDArray:
    """x Wᵀ + b over all axes but the first, or without `flatten` over the last alone."""
    _check_matrix(data, weight)
    check_stated("num_hidden", num_hidden, len(weight), weight)
    check_bias(bias, no_bias)
    if bias is not None and bias.shape != (len(weight),):
        raise ValueError(f"expected a bias of shape {(len(weight),)}, got {bias.shape}")
    return _layers.dense(data, weight, bias, flatten)


@op
def Embedding(
    data: NDArray,
    weight: NDArray,
    input_dim: int | None = None,
    output_dim: int | None = None,
    dtype: DType = None,
    sparse_grad: bool = False,
) -> NDArray:
    """The row of `weight` for each index in `data`. Indices out of range are clipped."""
    if sparse_grad:
        raise NotImplementedError(f"got sparse_grad=True, but {NO_SPARSE}")
    _check_matrix(data, weight)
    check_stated("input_dim", input_dim, weight.shape[0], weight)
    check_stated("output_dim", output_dim, weight.shape[1], weight)
    check_stated("dtype", None if dtype is None else checked_dtype(dtype), weight.raw.dtype, weight)
    return take(weight, data)


@op
def Dropout(
    data: NDArray,
    p: float = 0.5,
    mode: str = "training",
    axes: Sequence[int] = (),
    cudnn_off: bool = False,
) -> NDArray:
    """Zero each element with probability `p` and rescale the rest: in "training", or "always".

    Along `axes` the elements share one draw. `cudnn_off` has no effect.
    """
    if mode not in ("training", "always"):
        raise ValueError(f"mode must be 'training' or 'always', got {mode!r}")
    if not 0 <= p < 1:
        raise ValueError(f"p must be at least 0 and less than 1, got {p}")
    if p and (state.training or mode == "always"):
        return _layers.dropout(data, p, axes)
    return data.copy()


@op
def Activation(data: NDArray, act_type: str) -> NDArray:
    """The function that `act_type` names: relu, sigmoid, softrelu, softsign or tanh."""
    if act_type not in ACTIVATIONS:
        raise ValueError(f"act_type must be one of {', '.join(ACTIVATIONS)}, got {act_type!r}")
    return ACTIVATIONS[act_type](data)


@op
def LeakyReLU(
    data: NDArray, gamma: NDArray | None = None, act_type: str = "leaky", slope: float = 0.25
) -> NDArray:
    """A rectifier. Below 0, "leaky" is `slope` · x, "prelu" `gamma` · x, "elu" `slope` · (eˣ - 1).

    A vector as `gamma` lies along axis 1. "selu" is the self-normalising elu, and "gelu" x Φ(x).
    """
    if (act_type == "prelu") != isinstance(gamma, NDArray) or isinstance(gamma, int | float):
        raise ValueError("gamma is the array of act_type='prelu' alone. Give a number as slope.")
    if gamma is not None:
        if gamma.ndim == 1:
            gamma = gamma.reshape(-1, *[1] * (data.ndim - 2))
        return where(data > 0, data, gamma * data)
    if act_type == "leaky":
        return _unary.leaky_relu(data, slope)
    if act_type == "elu":
        return _elu(data, slope)
    if act_type == "selu":
        return _SELU_SCALE * _elu(data, _SELU_ALPHA)
    if act_type == "gelu":
        return 0.5 * data * (1 + _unary.erf(data * math.sqrt(0.5)))
    raise ValueError(f"act_type must be one of leaky, prelu, elu, selu, gelu, got {act_type!r}")


def _elu(x: NDArray, alpha: float) -> NDArray:
    return _unary.relu(x) + alpha * _unary.expm1(minimum(x, 0))
