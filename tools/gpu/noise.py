"""One noise for every device, so that a model that draws some can be compared between them."""

import math
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import numpy as np

from capsnet._devices import Array, gpu, module_for
from capsnet.nd import _draws


def same_noise_everywhere() -> AbstractContextManager[Any]:
    """A scope in which `nd.random.uniform` and `normal` give a fixed, evenly spread sequence."""
    return mock.patch.multiple(_draws, uniform=_uniform, normal=_centred)


def _uniform(generator: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    xp = np if isinstance(generator, np.random.Generator) else module_for(gpu())
    values = xp.arange(1, math.prod(shape) + 1, dtype="float64") * 0.618034 % 1
    return values.reshape(shape).astype(dtype)


def _centred(generator: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    return 3.5 * (_uniform(generator, shape, dtype) - 0.5)
