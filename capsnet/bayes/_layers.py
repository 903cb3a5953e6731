"""The layers without weights. Each takes an array or a Gaussian."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from capsnet import gluon, nd
from capsnet.bayes._gaussian import Gaussian, Value, as_gaussian, moments_of
from capsnet.bayes._modes import mode
from capsnet.gluon import nn
from capsnet.nd import NDArray
from capsnet.nd._array import Shape


class _Fixed(gluon.Block):
    """A function of arrays, together with what it does to a Gaussian's moments."""

    def forward(self, x: Value) -> Any:
        mean, cov = moments_of(x)
        if cov is not None:
            return Gaussian(*self._moments(mean, cov))
        y = self._plain(mean)
        return as_gaussian(y) if mode.name == "moments" else y

    def _plain(self, x: NDArray) -> NDArray:
        raise NotImplementedError

    def _moments(self, mean: NDArray, cov: NDArray) -> Sequence[NDArray]:
        raise NotImplementedError


class ReLU(_Fixed):
    """The mean and covariance of max(x, 0), diagonal or full as the input is."""

    def _plain(self, x: NDArray) -> NDArray:
        return nd.relu(x)

    def _moments(self, mean: NDArray, cov: NDArray) -> Sequence[NDArray]:
        return _on_rows(nd.relu_moments, mean, cov)


class Heaviside(_Fixed):
    """The mean and covariance of the step from 0 to 1 at x = 0.

    The moments are smooth, so a net of these can be trained by them, though not by sampling.
    """

    def _plain(self, x: NDArray) -> NDArray:
        return nd.relu(nd.sign(x))

    def _moments(self, mean: NDArray, cov: NDArray) -> Sequence[NDArray]:
        return _on_rows(nd.heaviside_moments, mean, cov)


def _on_rows(
    kernel: Callable[[NDArray, NDArray], Sequence[NDArray]], mean: NDArray, cov: NDArray
) -> Sequence[NDArray]:
    """Runs a kernel of `(B, H)` arrays on any shape."""
    if mean.ndim == 2:
        return kernel(mean, cov)
    if not mean.size:  # a 0 would be a code to `reshape`
        return mean, cov
    # A convolution's result lies in memory as (H, W, B, C), and so needs no copy.
    order = (2, 3, 0, 1) if mean.ndim == 4 else tuple(range(mean.ndim))
    shape = [mean.shape[axis] for axis in order]
    rows = math.prod(shape[:2]), math.prod(shape[2:])
    results = kernel(mean.transpose(order).reshape(rows), cov.transpose(order).reshape(rows))
    return [result.reshape(shape).transpose(order) for result in results]


class AvgPool2D(_Fixed):
    """The mean of each window, whose pixels count as independent. Sizes are as in `gluon.nn`."""

    def __init__(
        self, pool_size: Shape = 2, strides: Shape | None = None, padding: Shape = 0, **block: Any
    ) -> None:
        super().__init__(**block)
        self._pool = nn.AvgPool2D(pool_size, strides, padding)

    def _plain(self, x: NDArray) -> NDArray:
        return self._pool(x)

    def _moments(self, mean: NDArray, cov: NDArray) -> Sequence[NDArray]:
        return self._pool(mean), self._pool(cov) / math.prod(self._pool._size)

    def _describe(self, ancestors: tuple[gluon.Block, ...]) -> str:
        return repr(self._pool)


class Flatten(gluon.Block):
    """`(B, ...)` → `(B, n)`."""

    def forward(self, x: Value) -> Any:
        return as_gaussian(flatten(x)) if mode.name == "moments" else flatten(x)


def flatten(x: Value) -> Value:
    mean, cov = moments_of(x)
    if mean.ndim == 2:
        return x
    return mean.flatten() if cov is None else Gaussian(mean.flatten(), cov.flatten())


class Mean(gluon.Block):
    """A Gaussian's mean, or an array as it is. Ordinary layers can follow it in any mode."""

    def forward(self, x: Value) -> NDArray:
        return moments_of(x)[0]
