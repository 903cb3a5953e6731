"""Importance weights w = p(x, z) / q(z | x), and the bound log mean w. Burda et al. (2016)."""

from collections.abc import Callable

from capsnet import nd
from capsnet.nd import NDArray

# A weight this far under the largest adds nothing, and its gradient would be a slow subnormal.
_NEGLIGIBLE = -50.0


def log_mean_exp(log_weights: NDArray) -> NDArray:
    """The logarithm of the mean weight, over axis 0."""
    top = log_weights.detach().max(axis=0)
    return nd.log(nd.exp(nd.maximum(log_weights - top, _NEGLIGIBLE)).mean(axis=0)) + top


def log_likelihood(
    log_weights: Callable[[slice, int], NDArray], rows: int, samples: int, at_once: int
) -> NDArray:
    """`log_mean_exp` of `samples` weights for each row, with at most `at_once` made at a time.

    `log_weights(part, count)` draws `count` new ones for each row of a slice, `(count, rows)`.
    """

    def of_part(part: slice) -> NDArray:
        counts = (min(at_once, samples - done) for done in range(0, samples, at_once))
        drawn = nd.concat(*(log_weights(part, count) for count in counts), dim=0)
        return log_mean_exp(drawn.astype("float64"))

    step = max(1, at_once // samples)
    return nd.concat(*(of_part(slice(at, at + step)) for at in range(0, rows, step)), dim=0)


def with_free_bits(kl: NDArray, free: float) -> NDArray:
    """`kl` `(B, latents)`, but `free` for each latent whose mean over the batch is less than that.

    Kingma et al. (2016).
    """
    pays = kl.detach().mean(axis=0) > free
    return kl * pays + free * (1 - pays)
