"""The losses -log p(x | z), in nats, summed over an example's values.

Each takes what a decoder gave, in the shape of `x` `(B, ...)`, and returns `(B,)`. With an axis of
samples before that shape it returns `(S, B)`.
"""

import math
from collections.abc import Sequence
from typing import Any

from capsnet import gluon, init
from capsnet._devices import Array
from capsnet.gluon.nn._options import whole
from capsnet.kernels._bernoulli import bernoulli
from capsnet.kernels._memory import contiguous
from capsnet.nd import NDArray
from capsnet.nd._op import check_alike, floats, op, track
from capsnet.vae._limits import if_in_unit_range, limited

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class BernoulliLoss(gluon.Block):
    """Σ log(1 + e^logit) - x · logit, called as `loss(logits, x)`.

    It is a true negative log-likelihood only where every x is 0 or 1. A value outside [0, 1]
    raises, or on a GPU, which is not waited for, gives NaN.
    """

    def forward(self, logits: NDArray, x: NDArray) -> NDArray:
        return _bernoulli(logits, x)


class GaussianLoss(gluon.Block):
    """Σ ½ ((x - mean) / σ)² + log σ + ½ log 2π, called as `loss(mean, x)`.

    The parameter `log_std` holds log σ for each channel or feature, which is axis 1 of `x`, and
    starts at `initial_log_std`. With None for that, there is no parameter, and
    `loss(mean, x, log_std)` takes one in the shape of `mean`.

    log σ is floored at `min_log_std`. Under the floor it keeps any gradient that would raise it.
    """

    def __init__(
        self,
        *,
        initial_log_std: float | None = 0.0,
        min_log_std: float = -5.0,
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self._floor = float(min_log_std)
        self.log_std = None
        if initial_log_std is not None:
            self.log_std = self.params.get(
                "log_std",
                shape=(whole("in_channels", in_channels, 0),),
                init=init.Constant(initial_log_std),
                allow_deferred_init=True,
            )

    def forward(self, mean: NDArray, x: NDArray, log_std: NDArray | None = None) -> NDArray:
        _check_pair("mean", mean, x)
        if self.log_std is not None:
            if log_std is not None:
                raise TypeError("this loss learns log_std. To supply it, set initial_log_std=None.")
            log_std = _per_channel(self.log_std, x)
        elif log_std is None or log_std.shape != mean.shape:
            got = None if log_std is None else log_std.shape
            raise ValueError(f"expected log_std of shape {mean.shape}, got {got}")
        return _gaussian(mean, limited(log_std, low=self._floor), x)


def _per_channel(parameter: gluon.Parameter, x: NDArray) -> NDArray:
    if not all(parameter.shape):
        parameter.shape = (x.shape[1],)
    if parameter.shape != x.shape[1:2]:
        raise ValueError(f"expected {parameter.shape[0]} channels on axis 1, got shape {x.shape}")
    return parameter.data().reshape((-1,) + (1,) * (x.ndim - 2))


@op
def _bernoulli(logits: NDArray, x: NDArray) -> NDArray:
    _check_pair("logits", logits, x)
    target, shape = floats(x)[1], logits.shape
    leading, count = shape[: 1 - x.ndim], math.prod(x.shape[1:])
    logit = contiguous(logits.raw)
    rows = logit.reshape(math.prod(leading[:-1]), len(x), count)
    loss, gradient = bernoulli(rows, target.reshape(len(x), count))

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        glogit = gradient(g.reshape(rows.shape[:2])).reshape(shape)
        return glogit, -_over_values(g, target) * logit if needs[1] else None

    return track(if_in_unit_range(loss.reshape(leading), target), (logits, x), pullback)


@op
def _gaussian(mean: NDArray, log_std: NDArray, x: NDArray) -> NDArray:
    check_alike(mean, log_std)
    xp, target = floats(x)
    inverse = xp.exp(-log_std.raw)
    score = contiguous(mean.raw) - target
    score *= inverse
    each = score * score
    each += 2 * (log_std.raw + _LOG_SQRT_2PI)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array, Array]:
        g = _over_values(g, target)
        gmean = g * score
        glog_std = g - gmean * score if needs[1] else None
        gmean *= inverse
        return gmean, glog_std, -gmean if needs[2] else None

    return track(0.5 * _total(each, target), (mean, log_std, x), pullback)


def _total(each: Array, x: Array) -> Array:
    """The sum over each example's values."""
    return each.reshape(*each.shape[: 1 - x.ndim], math.prod(x.shape[1:])).sum(axis=-1)


def _over_values(g: Array, x: Array) -> Array:
    """The gradient of `_total`, ready to broadcast."""
    return g.reshape(g.shape + (1,) * (x.ndim - 1))


def _check_pair(name: str, decoded: NDArray, x: NDArray) -> None:
    check_alike(decoded, x)
    if x.ndim < 2:
        raise ValueError(f"expected x of shape (B, ...) with two or more axes, got {x.shape}")
    if x.shape not in (decoded.shape, decoded.shape[1:]):
        raise ValueError(
            f"expected {name} of shape {x.shape}, or with an axis of samples before that, "
            f"got {decoded.shape}"
        )
