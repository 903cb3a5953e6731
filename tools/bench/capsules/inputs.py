"""The inputs that every contender gets."""

from typing import Any

import numpy as np

from tools.bench.jobs import Arrays, normal, real_images


def capsule_inputs(B: int, I: int, J: int, D: int, K: int) -> tuple[Any, Any, Any]:
    """Input capsules, weights under which the couplings move, and an upstream gradient."""
    rng = np.random.default_rng(0)
    return (
        normal(rng, (B, I, K), 0.25),
        normal(rng, (I, J, D, K), 0.3),
        normal(rng, (B, J, D), 1),
    )


def squash_inputs(*shape: int) -> tuple[Any, Any]:
    """Capsules with lengths on both sides of 1, and an upstream gradient."""
    rng = np.random.default_rng(0)
    return normal(rng, shape, 0.4), normal(rng, shape, 1)


def vote_inputs(B: int, I: int, J: int, D: int) -> tuple[Any, Any]:
    """Votes as large as those of `capsule_inputs`, and an upstream gradient."""
    rng = np.random.default_rng(0)
    return normal(rng, (B, I, J, D), 0.2), normal(rng, (B, J, D), 1)


def capsnet_inputs(batch: int, channels: int = 256) -> tuple[Arrays, Any, Any]:
    """The parameters under capsnet's names and shapes, real images, and their labels.

    Fewer `channels`, a multiple of 8, narrow the whole net and keep the size of its activations.
    """
    rng = np.random.default_rng(0)
    C, gain = channels, (256 / channels) ** 0.5
    weights = {
        "conv": ((C, 1, 9, 9), 0.1),
        "primary.conv": ((C, C, 9, 9), 0.005 * gain),
        "decoder.layers.0": ((2 * C, 160), 0.08),
        "decoder.layers.1": ((4 * C, 2 * C), 0.04 * gain),
        "decoder.layers.2": ((784, 4 * C), 0.03 * gain),
    }
    parameters = {"routing.weight": normal(rng, (36 * C // 8, 10, 16, 8), 0.1 * gain)}
    for layer, (shape, deviation) in weights.items():
        parameters[f"{layer}.weight"] = normal(rng, shape, deviation)
        parameters[f"{layer}.bias"] = normal(rng, shape[:1], 0.01)
    return parameters, *real_images(batch)
