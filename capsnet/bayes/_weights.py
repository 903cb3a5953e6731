"""A tensor of Gaussian weights: its parameters, its prior and its KL."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from capsnet import init
from capsnet._devices import Array, Context, array_module, using
from capsnet.bayes import _priors
from capsnet.gluon import Parameter
from capsnet.nd import NDArray
from capsnet.nd._op import check_alike, op, track

_UNSET = (1,)


class StoredPrior(Parameter):
    """A past posterior, its means stacked on its log σ; until there is one, a single 0.

    It takes values of either shape, so a fresh net can load a file from before or after.
    """

    def __init__(self, name: str, mean: Parameter) -> None:
        super().__init__(name, shape=_UNSET, init="zeros", differentiable=False)
        self._mean = mean

    @property
    def is_set(self) -> bool:
        return self._shape != _UNSET

    def store(self, values: Array) -> None:
        """Take over an array that is on the right device already."""
        self._data, self._shape = [NDArray(values)], values.shape

    def set_data(self, data: Any) -> None:
        if (shape := np.shape(data)) != self._shape and self._accepts(shape):
            self._place(np.zeros(shape), self._device() or Context("cpu"))
        super().set_data(data)

    def _accepts(self, shape: tuple[int, ...]) -> bool:
        return shape == _UNSET or (shape[:1] == (2,) and self._mean._accepts(shape[1:]))

    def _fill(self, initializer: init.Initializer, ctx: Context) -> None:
        self._place(np.zeros(_UNSET), ctx)


class StartingLogStd(init.Initializer):
    """The log σ at which the variance is `share` of He's 2 / fan-in, by the layer's `weight`."""

    def __init__(self, share: float, weight: Parameter) -> None:
        self._share, self._weight = share, weight

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = 0.5 * math.log(self._share * _priors.variance_for("he", self._weight.shape))


class Weights:
    """The parameters of a layer's weight or of its bias. `weight` has the layer's fans."""

    def __init__(
        self,
        mean: Parameter,
        log_std: Parameter,
        stored: StoredPrior,
        *,
        weight: Parameter,
        prior: str,
        prior_variance: str | float,
    ) -> None:
        self.mean, self.log_std, self.stored = mean, log_std, stored
        self._weight, self._prior, self._prior_variance = weight, prior, prior_variance

    @property
    def parameters(self) -> tuple[Parameter, Parameter, Parameter]:
        return self.mean, self.log_std, self.stored

    def moments(self) -> tuple[NDArray, NDArray]:
        return self.mean.data(), _variance(self.log_std.data())

    def posterior_to_prior(self) -> None:
        mean, log_std = self.mean.data(), self.log_std.data()
        with using(mean.context):
            self.stored.store(array_module(mean.raw).stack([mean.raw, log_std.raw]))

    def divergence(self, xp: Any, mean: Array, log_std: Array) -> _priors.Divergence:
        log_std = xp.minimum(log_std, _priors.LOG_STD_LIMIT)
        if self.stored.is_set:
            return _priors.from_stored(xp, mean, log_std, self.stored.data().raw)
        variance = _priors.variance_for(self._prior_variance, self._weight.shape)
        return _priors.PRIORS[self._prior](xp, mean, log_std, variance)


@op
def _variance(log_std: NDArray) -> NDArray:
    """σ². Past the limit the gradient is that at the limit, so it still leads back."""
    xp = array_module(log_std.raw)
    var = xp.exp(2 * xp.minimum(log_std.raw, _priors.LOG_STD_LIMIT))
    return track(var, (log_std,), lambda g, needs: (2 * g * var,))


def total_kl(tensors: Sequence[Weights]) -> NDArray:
    """The KL of all `tensors`, `(1,)`, as a single op: a small net's step is mostly overhead."""
    inputs = [each.data() for tensor in tensors for each in (tensor.mean, tensor.log_std)]
    return _total_kl(*inputs, tensors=tensors)


@op
def _total_kl(*inputs: NDArray, tensors: Sequence[Weights]) -> NDArray:
    check_alike(*inputs[::2])
    xp = array_module(inputs[0].raw)
    parts = [
        tensor.divergence(xp, mean.raw, log_std.raw)
        for tensor, mean, log_std in zip(tensors, inputs[::2], inputs[1::2], strict=True)
    ]

    def pullback(g: Array, needs: Sequence[bool]) -> list[Array]:
        g = g[0]
        return [gradient for _, backward in parts for gradient in backward(g)]

    return track(xp.asarray(sum(value for value, _ in parts)), inputs, pullback)
