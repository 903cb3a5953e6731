"""One step of an LSTM or a GRU, which the cells and the layers share."""

from collections.abc import Callable
from typing import TypeAlias

from capsnet import nd
from capsnet.nd import NDArray
from capsnet.nd._kernels import lstm_gates

Activation: TypeAlias = Callable[[NDArray], NDArray]


def lstm_step(
    gates: NDArray, c: NDArray, activation: Activation = nd.tanh, squash: Activation = nd.sigmoid
) -> list[NDArray]:
    """The next `[h, c]` from the gates' inputs `(B, 4n)`, in the order i, f, candidate, o."""
    if activation is nd.tanh and squash is nd.sigmoid:
        return list(lstm_gates(gates, c))
    i, f, candidate, o = nd.split(gates, 4)
    c = squash(f) * c + squash(i) * activation(candidate)
    return [squash(o) * activation(c), c]


def gru_step(i2h: NDArray, h2h: NDArray, h: NDArray) -> list[NDArray]:
    """The next `[h]` from the two shares of the gates `(B, 3n)`, in the order r, z, candidate."""
    (xr, xz, xn), (hr, hz, hn) = nd.split(i2h, 3), nd.split(h2h, 3)
    candidate = nd.tanh(xn + nd.sigmoid(xr + hr) * hn)
    return [candidate + nd.sigmoid(xz + hz) * (h - candidate)]
