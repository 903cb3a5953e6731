"""Gaussian likelihoods for numbers."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet import autograd, init
from capsnet._devices import Array, array_module, using
from capsnet.bayes._gaussian import Value, diagonal, variances
from capsnet.bayes._likelihood import Likelihood, outputs_of
from capsnet.gluon.nn._options import whole
from capsnet.nd import NDArray
from capsnet.nd._op import check_alike, op, track

_LOG_2PI = math.log(2 * math.pi)
# The limit on the logarithm of a noise variance or precision. One far outlier would otherwise
# overflow float32, and its NaN would reach every weight. The gradient is that at the limit.
_LOG_LIMIT = 30.0


class Heteroscedastic(Likelihood):
    """Gaussian noise that depends on the input, for targets `(B, T)` or `(B,)`.

    The net has 2 T outputs: the T means m, then the T log noise variances ℓ. For each target,

        E log p(y) = -½ [log 2π + ⟨ℓ⟩ + exp(½ Var ℓ - ⟨ℓ⟩) (Var m + (⟨m⟩ - Cov(m, ℓ) - y)²)]

    Where rows are few, ℓ can sink too low in places. So the predictive adds the share
    `noise_floor` of the typical noise variance, whose logarithm `typical` is a running mean of ℓ in
    training mode. Its size is `targets`, or with 0 that of the first batch.
    """

    def __init__(self, targets: int = 0, *, noise_floor: float = 0.0, **block: Any) -> None:
        super().__init__(**block)
        if not 0 <= noise_floor < math.inf:
            raise ValueError(f"noise_floor must be 0 or more, got {noise_floor}")
        self._floor = float(noise_floor)
        if noise_floor:
            self.typical = self.params.get(
                "typical",
                shape=whole("targets", targets, 0),
                init="zeros",
                allow_deferred_init=True,
                differentiable=False,
            )

    def _expected(self, mean: NDArray, cov: NDArray | None, y: NDArray) -> NDArray:
        y = _targets(mean, y, outputs_each=2)
        if self._floor and autograd.is_training() and len(y):
            _follow(self._typical_for(y.shape[1]), mean)
        return _heteroscedastic(mean, cov, y)

    def _typical_for(self, targets: int) -> NDArray:
        if self.typical.shape != (targets,):
            self.typical.shape = targets
        return self.typical.data()

    def predictive(self, outputs: Value) -> dict[str, NDArray]:
        """The Gaussian with the moments of y: "mean", "std", "model_std", "noise_std", "cov".

        The noise variance is exp⟨ℓ⟩ and the floor. What doubt about ℓ adds counts as the model's.
        """
        mean, cov = outputs_of(outputs)
        count, odd = divmod(mean.shape[-1], 2)
        if odd:
            raise ValueError(f"expected two outputs for each target, got {mean.shape[-1]}")
        xp, log_noise = array_module(mean.raw), mean.raw[..., count:]
        with using(mean.context):
            if log_noise.ndim == 3:
                expected, log_noise = _exp(log_noise).mean(axis=0), log_noise.mean(axis=0)
            else:
                spread = 0 if cov is None else variances(cov.raw)[:, count:]
                expected = _exp(log_noise + 0.5 * spread)
            noise = _exp(log_noise)
            doubt = xp.maximum(expected - noise, 0)
            if self._floor:
                noise += self._floor * _exp(self._typical_for(count).raw)
            return _predictive(mean, cov, noise, doubt)


class Homoscedastic(Likelihood):
    """Gaussian noise of one size for each of T targets. The net's T outputs are the means m.

        E log p(y) = -½ [log 2π + ℓ + exp(-ℓ) (Var m + (⟨m⟩ - y)²)]

    ℓ is the parameter `log_variance`. It starts at log `noise_std`², and `learn=False` holds it.
    """

    def __init__(
        self, targets: int = 1, *, noise_std: float = 1.0, learn: bool = True, **block: Any
    ) -> None:
        super().__init__(**block)
        if not 1e-6 <= noise_std <= 1e6:
            raise ValueError(
                f"noise_std must be from 1e-6 to 1e6, got {noise_std}. Standardise the targets."
            )
        self.log_variance = self.params.get(
            "log_variance",
            shape=whole("targets", targets, 1),
            init=init.Constant(2 * math.log(noise_std)),
            wd_mult=0.0,
            differentiable=learn,
        )

    def _expected(self, mean: NDArray, cov: NDArray | None, y: NDArray) -> NDArray:
        return _homoscedastic(mean, cov, self._noise_for(mean), _targets(mean, y, outputs_each=1))

    def predictive(self, outputs: Value) -> dict[str, NDArray]:
        """The Gaussian with the moments of y: "mean", "std", "model_std", "noise_std", "cov"."""
        mean, cov = outputs_of(outputs)
        xp, log_noise = array_module(mean.raw), self._noise_for(mean).raw
        with using(mean.context):
            return _predictive(mean, cov, xp.broadcast_to(_exp(log_noise), mean.shape[-2:]))

    def _noise_for(self, mean: NDArray) -> NDArray:
        log_variance = self.log_variance.data()
        check_alike(mean, log_variance)
        if mean.shape[-1] != len(log_variance):
            raise ValueError(
                f"expected an output for each of {len(log_variance)} targets, got {mean.shape[-1]}"
            )
        return log_variance


def _targets(mean: NDArray, y: NDArray, *, outputs_each: int) -> NDArray:
    """`y` as `(B, T)`, so that `(B,)` against `(B, 1)` cannot broadcast."""
    check_alike(mean, y)
    *_, rows, outputs = mean.shape
    table = y.expand_dims(1) if y.ndim == 1 else y
    if table.ndim != 2 or (len(table), outputs_each * table.shape[1]) != (rows, outputs):
        raise ValueError(
            f"expected targets (B, T) and outputs (B, {'2 T' if outputs_each == 2 else 'T'}), "
            f"got {y.shape} and {(rows, outputs)}"
        )
    return table


@op
def _follow(typical: NDArray, outputs: NDArray) -> None:
    """Moves `typical` a tenth of the way to the batch's mean log noise variance."""
    check_alike(typical, outputs)
    rows = outputs.raw.reshape(-1, 2 * len(typical))
    typical.raw *= 0.9
    typical.raw += rows[:, len(typical) :].sum(axis=0) * (0.1 / len(rows))


@op
def _heteroscedastic(mean: NDArray, cov: NDArray | None, y: NDArray) -> NDArray:
    xp, count = array_module(mean.raw), y.shape[1]
    outputs, c = mean.raw, None if cov is None else cov.raw
    log_noise, residual = outputs[..., count:], outputs[..., :count] - y.raw
    if c is None:
        log_precision, error = -log_noise, residual * residual
    else:
        var = variances(c)
        if c.ndim == 3:
            residual -= diagonal(c, count)
        log_precision = 0.5 * var[:, count:] - log_noise
        error = residual * residual + var[:, :count]
    precision = xp.exp(xp.minimum(log_precision, _LOG_LIMIT))
    surprise = precision * error

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array, Array]:
        g = -0.5 * g[..., None]
        gerror, glog_precision = g * precision, g * surprise
        gresidual = 2 * gerror * residual
        gmean = xp.concatenate([gresidual, g - glog_precision], axis=-1)
        gcov = None
        if c is not None:
            gcov = xp.zeros(c.shape, c.dtype)
            gvar = variances(gcov)
            gvar[:, :count], gvar[:, count:] = gerror, 0.5 * glog_precision
            if c.ndim == 3:
                diagonal(gcov, count)[...] = -gresidual
        return gmean, gcov, -gresidual if needs[2] else None

    value = -0.5 * ((log_noise + surprise).sum(axis=-1) + count * _LOG_2PI)
    return track(value, (mean, cov, y), pullback)


@op
def _homoscedastic(mean: NDArray, cov: NDArray | None, log_noise: NDArray, y: NDArray) -> NDArray:
    xp, c = array_module(mean.raw), None if cov is None else cov.raw
    residual = mean.raw - y.raw
    error = residual * residual if c is None else residual * residual + variances(c)
    precision = xp.exp(xp.minimum(-log_noise.raw, _LOG_LIMIT))
    surprise = precision * error

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array, Array, Array]:
        g = -0.5 * g[..., None]
        gerror = g * precision
        gresidual = 2 * gerror * residual
        gcov = None
        if c is not None:
            gcov = xp.zeros(c.shape, c.dtype)
            variances(gcov)[...] = gerror
        return gresidual, gcov, g - g * surprise, -gresidual if needs[3] else None

    value = -0.5 * ((log_noise.raw + surprise).sum(axis=-1) + y.shape[1] * _LOG_2PI)
    return track(value, (mean, cov, log_noise, y), pullback)


def _exp(log_variance: Array) -> Array:
    return array_module(log_variance).exp(log_variance.clip(-_LOG_LIMIT, _LOG_LIMIT))


def _predictive(
    mean: NDArray, cov: NDArray | None, noise: Array, doubt: Array = 0
) -> dict[str, NDArray]:
    """The first T outputs are the means. `noise` and `doubt`, about it, are variances `(B, T)`."""
    xp, (rows, count) = array_module(noise), noise.shape
    center, total = mean.raw[..., :count], xp.zeros((rows, count, count), noise.dtype)
    if center.ndim == 3:
        draws, center = center, center.mean(axis=0)
        deviations = (draws - center).transpose(1, 0, 2)
        total += deviations.transpose(0, 2, 1) @ deviations / len(draws)
    elif cov is not None and cov.ndim == 3:
        total += cov.raw[:, :count, :count]
    elif cov is not None:
        diagonal(total)[...] = cov.raw[:, :count]
    model = xp.maximum(diagonal(total), 0) + doubt
    diagonal(total)[...] = model + noise
    parts = {"std": model + noise, "model_std": model, "noise_std": noise}
    deviations = {name: NDArray(xp.sqrt(var)) for name, var in parts.items()}
    return {"mean": NDArray(center.copy()), **deviations, "cov": NDArray(total)}
