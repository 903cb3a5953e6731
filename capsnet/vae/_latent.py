"""The diagonal Gaussian posterior q(z | x): its layer, its samples and its KL from N(0, I)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from capsnet import gluon, init, nd
from capsnet._devices import Array
from capsnet.gluon import nn
from capsnet.gluon.nn._options import whole
from capsnet.nd import NDArray
from capsnet.nd._op import check_alike, floats, op, track
from capsnet.vae._limits import limited

# No useful posterior is this much wider than the prior, but an outlier's can be, and would
# overflow where it should get a finite, very low ELBO.
_MAX_LOG_STD = 5.0


class GaussianLatent(gluon.Block):
    """Features `(B, ...)` → `z`, `mean` and `log_std`, each `(B, units)`.

    One dense layer gives the mean and the log standard deviation, which is capped at 5, and
    z = mean + exp(log_std) · noise. The noise is standard normal unless it is supplied, in
    prediction mode too. Noise of shape `(S, B, units)` gives S samples of each row.
    Kingma and Welling (2014).
    """

    def __init__(self, units: int, *, in_units: int = 0, **block: Any) -> None:
        super().__init__(**block)
        # Small weights start every posterior near the prior.
        start = init.Xavier(factor_type="in", magnitude=0.3)
        self.dense = nn.Dense(
            2 * whole("units", units, 1), weight_initializer=start, in_units=in_units
        )

    def forward(
        self, features: NDArray, noise: NDArray | None = None
    ) -> tuple[NDArray, NDArray, NDArray]:
        mean, log_std = self.posterior(features)
        noise = normal_like(mean) if noise is None else noise
        return reparameterize(mean, log_std, noise), mean, log_std

    def posterior(self, features: NDArray) -> tuple[NDArray, NDArray]:
        """The mean and the log standard deviation alone."""
        mean, log_std = nd.split(self.dense(features), 2)
        return mean, limited(log_std, high=_MAX_LOG_STD)


class KLLoss(gluon.Block):
    """KL(N(mean, e^(2 log_std)) ‖ N(0, I)) = ½ Σ (mean² + e^(2 log_std) - 1 - 2 log_std).

    `(B, ...)` twice → `(B,)`, in nats. The latents are summed, not averaged.
    """

    def forward(self, mean: NDArray, log_std: NDArray) -> NDArray:
        return kl_per_latent(mean, log_std).sum(axis=0, exclude=True)


def normal_like(like: NDArray, *leading: int) -> NDArray:
    """Standard normal noise of shape `(*leading, *like.shape)`."""
    return nd.random.normal(shape=(*leading, *like.shape), dtype=like.dtype, ctx=like.context)


def balanced_noise(count: int, latents: int) -> Array:
    """Fixed draws `(count, latents)` on the host, whose columns have mean 0 and variance 1 exactly.

    Plain draws that every row shares would bias every row alike. With more draws than latents the
    columns are uncorrelated too, and so average any quadratic exactly.
    """
    draws = np.random.default_rng(1).standard_normal((count, latents))
    left, _, right = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    white = left[:, : count - 1] @ right[: count - 1]
    return white / white.std(axis=0)


@op
def reparameterize(mean: NDArray, log_std: NDArray, noise: NDArray) -> NDArray:
    """mean + exp(log_std) · noise. The noise may have a leading axis of samples."""
    check_alike(mean, log_std, noise)
    if mean.shape not in (noise.shape, noise.shape[1:]):
        raise ValueError(
            f"expected noise of shape {mean.shape}, or with an axis of samples before that, "
            f"got {noise.shape}"
        )
    std = floats(log_std)[0].exp(log_std.raw)
    offset = std * noise.raw

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array, Array]:
        return g, g * offset, g * std if needs[2] else None

    return track(mean.raw + offset, (mean, log_std, noise), pullback)


@op
def kl_per_latent(mean: NDArray, log_std: NDArray) -> NDArray:
    """The terms of `KLLoss`'s sum."""
    check_alike(mean, log_std)
    if mean.shape != log_std.shape:
        raise ValueError(f"expected log_std of shape {mean.shape}, got {log_std.shape}")
    (xp, m), log_var = floats(mean), 2 * log_std.raw
    # An unused latent has a variance near 1, where exp() - 1 would cancel.
    excess = xp.expm1(log_var)
    kl = xp.maximum(excess - log_var, 0)
    kl += m * m
    kl *= 0.5
    return track(kl, (mean, log_std), lambda g, needs: (g * m, g * excess))


def sampled_kl(z: NDArray, log_std: NDArray, noise: NDArray) -> NDArray:
    """log q(z | x) - log p(z) at the z that `noise` gave. Its expectation is the KL."""
    return (0.5 * (nd.square(z) - nd.square(noise)) - log_std).sum(axis=-1)
