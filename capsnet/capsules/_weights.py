"""Initial weights of the capsule layers and models."""

import math

from capsnet import init, nd
from capsnet.nd import NDArray


def by_fan_in(gain: float = 2) -> init.Initializer:
    """Gaussian weights of variance `gain` / fan-in. The default is He's, for a ReLU."""
    return init.Xavier("gaussian", "in", magnitude=gain)


class DynamicVotes(init.Initializer):
    """Gaussian weights under which a stack of layers gives middling lengths, and so learns.

    With deviation g J / √(I D) and equal couplings, a sum of votes is g times as long as an
    input. The squash shrinks short vectors quadratically, so a small gain soon leaves nothing;
    a large one makes routing all-or-nothing, from which training does not recover. Each further
    iteration favours the votes that happen to agree, which adds about `_AGREEMENT` g² J / D to
    the gain. Both constants are measured.
    """

    _GAIN = 1.5
    _AGREEMENT = 0.15

    def __init__(self, iterations: int) -> None:
        self._iterations = iterations

    def _init_weight(self, name: str, arr: NDArray) -> None:
        inputs, outputs, dim, _ = arr.shape
        boost = self._AGREEMENT * (self._iterations - 1) * outputs / dim
        g = 2 * self._GAIN / (1 + math.sqrt(1 + 4 * boost * self._GAIN))  # g + boost g² = gain
        init.Normal(g * outputs / math.sqrt(inputs * dim))(name, arr)


class AttentionVotes(init.Initializer):
    """The same for attention, whose squash keeps a short vector's length, so the aim is 1.

    Attention favours the votes that agree with their sum. For inputs of squared length ½, that
    adds g³ J² / (2 D √D) to the gain.
    """

    def _init_weight(self, name: str, arr: NDArray) -> None:
        inputs, outputs, dim, _ = arr.shape
        boost = outputs**2 / (2 * dim**1.5)
        g = (1 + boost) ** (-1 / 3)  # g + boost g³ is then between 1 and 1.4
        init.Normal(g * outputs / math.sqrt(inputs * dim))(name, arr)


class TruncatedNormal(init.Initializer):
    """TensorFlow's: Gaussian with deviation `sigma`, drawn again beyond two deviations."""

    def __init__(self, sigma: float) -> None:
        self._normal, self._limit = init.Normal(sigma), 2 * sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        self._normal(name, arr)
        again = nd.zeros_like(arr)
        while float((outside := arr.abs() > self._limit).max()):
            self._normal(name, again)
            arr[:] = nd.where(outside, again, arr)


class VoteMatrices(init.Initializer):
    """The identity plus Gaussian noise of variance 1 / n.

    A parent's pose is the mean of many votes. Noise alone would average out, and leave each
    layer's poses far smaller than the last one's.
    """

    def _init_weight(self, name: str, arr: NDArray) -> None:
        n = arr.shape[-1]
        init.Normal(1 / math.sqrt(n))(name, arr)
        arr[...] = arr + nd.eye(n, ctx=arr.context, dtype=arr.dtype)


class ClippedNormal(init.Initializer):
    """A Gaussian around `mean`, clipped at two deviations."""

    def __init__(self, mean: float, deviation: float) -> None:
        self._mean, self._deviation = mean, deviation

    def _init_weight(self, name: str, arr: NDArray) -> None:
        init.Normal(1)(name, arr)
        arr[...] = self._mean + self._deviation * arr.clip(-2, 2)
