"""The inputs that every contender gets."""

import math
from typing import Any

import numpy as np

from tools.bench.jobs import Arrays, normal, real_images

ACTIVATION_NAMES = "mean", "cov", "gmean", "gcov"
LINEAR_NAMES = *ACTIVATION_NAMES, "gweight_mean", "gweight_var", "gbias_mean", "gbias_var"
TABLE_ROWS, IMAGE_ROWS = 277, 54_000  # the training sets over which the KL is shared


def activation_inputs(B: int, H: int) -> tuple[Any, ...]:
    """Means, covariances with correlations up to about ±0.9, and their upstream gradients."""
    rng = np.random.default_rng(0)
    factors = normal(rng, (B, H, 6), 0.4)
    cov = factors @ factors.swapaxes(1, 2)
    cov += 0.1 * np.eye(H, dtype=np.float32)
    return normal(rng, (B, H), 1), cov, *_upstream(rng, B, H)


def linear_inputs(B: int, H: int, units: int) -> tuple[Any, ...]:
    """A Gaussian, the means and variances of a weight and a bias, and upstream gradients."""
    rng = np.random.default_rng(1)
    weight, root = (normal(rng, (units, H), H**-0.5) for _ in range(2))
    bias = normal(rng, (units,), 0.1)
    return *activation_inputs(B, H)[:2], weight, root**2, bias, bias**2, *_upstream(rng, B, units)


def _upstream(rng: np.random.Generator, B: int, H: int) -> tuple[Any, Any]:
    """That of the covariance is symmetric, as any layer's is."""
    gcov = normal(rng, (B, H, H), 1)
    for matrix in gcov:
        matrix += matrix.T
    return normal(rng, (B, H), 1), gcov


def dvi_inputs(batch: int, features: int, hidden: int) -> tuple[Arrays, Any, Any]:
    """The parameters under capsnet's names and shapes, standardised rows, and their targets."""
    rng = np.random.default_rng(0)
    x = normal(rng, (batch, features), 1)
    return (
        _parameters(rng, {"body.0": (hidden, features), "head": (2, hidden)}),
        x,
        np.sin(x[:, :1]),
    )


def dvi_cnn_inputs(batch: int, channels: int) -> tuple[Arrays, Any, Any]:
    """The parameters, real images, and their labels. The shipped model has 16 `channels`."""
    C = channels
    shapes = {
        "body.0": (C, 1, 5, 5),
        "body.2": (2 * C, C, 5, 5),
        "body.4": (8 * C, 2 * C * 49),
        "head": (10, 8 * C),
    }
    return _parameters(np.random.default_rng(0), shapes), *real_images(batch)


def _parameters(rng: np.random.Generator, shapes: dict[str, tuple[int, ...]]) -> Arrays:
    values = {}
    for layer, weight in shapes.items():
        deviation = math.prod(weight[1:]) ** -0.5
        for name, shape in ("weight", weight), ("bias", weight[:1]):
            values[f"{layer}.{name}_mean"] = normal(rng, shape, deviation)
            values[f"{layer}.{name}_log_std"] = normal(rng, shape, 0.3) + math.log(deviation / 4)
    return values
