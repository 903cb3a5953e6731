"""The inputs that every contender gets: parameters under capsnet's names, images and noise."""

import math
from typing import Any

import numpy as np

from tools.bench.jobs import Arrays, normal, real_images


def dense_inputs(batch: int, hidden: int, latents: int) -> tuple[Arrays, Any, Any]:
    rng = np.random.default_rng(0)
    shapes = {
        "encoder.0": (hidden, 784),
        "latent.dense": (2 * latents, hidden),
        "decoder.0": (hidden, latents),
        "decoder.1": (784, hidden),
    }
    return _parameters(rng, shapes), real_images(batch)[0], normal(rng, (batch, latents), 1)


def conv_inputs(batch: int, C: int, side: int, maps: int, latents: int) -> tuple[Arrays, Any, Any]:
    """Two convolutions, of `maps` and twice as many channels. Colour gets a Gaussian likelihood."""
    rng = np.random.default_rng(0)
    features = 2 * maps * (side // 4) ** 2
    first, second = (maps, C, 4, 4), (2 * maps, maps, 4, 4)
    shapes = {
        "encoder.0": first,
        "encoder.1": second,
        "latent.dense": (2 * latents, features),
        "decoder.0": (features, latents),
        "decoder.2": second,
        "decoder.3": first,
    }
    values = _parameters(rng, shapes)
    if C > 1:
        values["likelihood.log_std"] = np.full(C, -2, np.float32)
    pixels = np.arange(side) * 28 // side
    images = real_images(batch * C)[0].reshape(batch, C, 28, 28)[:, :, pixels[:, None], pixels]
    return values, np.ascontiguousarray(images), normal(rng, (batch, latents), 1)


def _parameters(rng: np.random.Generator, shapes: dict[str, tuple[int, ...]]) -> Arrays:
    values = {}
    for layer, shape in shapes.items():
        transposed = len(shape) == 4 and layer.startswith("decoder")
        values[f"{layer}.weight"] = normal(rng, shape, math.prod(shape[1:]) ** -0.5)
        values[f"{layer}.bias"] = normal(rng, (shape[1 if transposed else 0],), 0.01)
    return values
