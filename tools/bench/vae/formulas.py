"""The peers' maths, written once for PyTorch and JAX. `xp` is `torch` or `jax.numpy`."""

import math
from typing import Any

Tensor = Any


def sample(xp: Any, posterior: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Codes from the means and log σ that lie side by side in `posterior`, and the whole KL."""
    mean, log_std = posterior[:, : noise.shape[1]], posterior[:, noise.shape[1] :]
    std = xp.exp(log_std)
    return mean + std * noise, (0.5 * (mean * mean + std * std - 1) - log_std).sum()


def gaussian_loss(xp: Any, squares: Tensor, log_std: Tensor, count: int) -> Tensor:
    """From each channel's sum of `count` squared errors."""
    each = 0.5 * squares * xp.exp(-2 * log_std) + count * (log_std + 0.5 * math.log(2 * math.pi))
    return each.sum()
