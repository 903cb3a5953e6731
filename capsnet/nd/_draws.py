"""Standard draws from a generator. NumPy makes them one by one, and its vector code is faster."""

import math
from typing import Any

import numpy as np

from capsnet._devices import Array
from capsnet.nd._array import DType

_FEWEST = 4096  # for which several passes take less time than NumPy's own loop


def uniform(generator: Any, shape: tuple[int, ...], dtype: DType) -> Array:
    """On [0, 1)."""
    if not _is_bulk(generator, shape, dtype):
        return generator.random(shape, dtype=dtype)
    words = _words(generator, math.prod(shape))
    words >>= 8  # as many bits as float32 holds, so that nothing rounds up to 1
    values = words.view(np.int32).astype(np.float32)
    values *= 2.0**-24
    return values.reshape(shape)


def normal(generator: Any, shape: tuple[int, ...], dtype: DType) -> Array:
    """Of mean 0 and variance 1. Many come by the Box-Muller transform, which reaches ±6.8."""
    if not _is_bulk(generator, shape, dtype):
        return generator.standard_normal(shape, dtype=dtype)
    count = math.prod(shape)
    values = _words(generator, count + count % 2).astype(np.float32).reshape(2, -1)
    radius, angle = values
    radius += 0.5
    radius *= 2.0**-32  # on (0, 1]
    radius = np.sqrt(-2 * np.log(radius))
    angle *= 2 * math.pi * 2.0**-32
    np.cos(angle, out=values[0])
    np.sin(angle, out=values[1])
    values *= radius
    return values.reshape(-1)[:count].reshape(shape)


def _is_bulk(generator: Any, shape: tuple[int, ...], dtype: DType) -> bool:
    many = math.prod(shape) >= _FEWEST and min(shape) > 0
    return many and isinstance(generator, np.random.Generator) and np.dtype(dtype) == np.float32


def _words(generator: np.random.Generator, count: int) -> Array:
    """So many random uint32."""
    return generator.bit_generator.random_raw((count + 1) // 2).view(np.uint32)[:count]
