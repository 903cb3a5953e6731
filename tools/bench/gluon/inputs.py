"""The convnet's parameters by attribute path, real images, and their labels."""

import math
from typing import Any

import numpy as np

from tools.bench.jobs import Arrays, normal, real_images


def convnet_inputs(batch: int, maps: int) -> tuple[Arrays, Any, Any]:
    """Convolutions of `maps` and twice as many channels, each with a BatchNorm, and two Dense."""
    rng = np.random.default_rng(0)
    shapes = {
        "0": (maps, 1, 3, 3),
        "4": (2 * maps, maps, 3, 3),
        "8": (4 * maps, 2 * maps * 49),
        "9": (10, 4 * maps),
    }
    values = {f"{n}.weight": normal(rng, s, math.prod(s[1:]) ** -0.5) for n, s in shapes.items()}
    values |= {f"{n}.bias": normal(rng, shapes[n][:1], 0.01) for n in "89"}
    for n, channels in ("1", maps), ("5", 2 * maps):
        values[f"{n}.gamma"] = 1 + normal(rng, (channels,), 0.1)
        values[f"{n}.beta"] = normal(rng, (channels,), 0.1)
    return values, *real_images(batch)
