"""One noise for every device, so that a model that draws some can be compared between them."""

import math
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from capsnet import nd
from capsnet.context import Array, Context, module_for, using
from capsnet.nd._op import as_tuple


def same_noise_everywhere() -> AbstractContextManager[Any]:
    """A scope in which `nd.random.uniform` and `normal` give a fixed, evenly spread sequence."""
    return mock.patch.object(nd.random, "_draw", _draw)


def _draw(method: str, shape: Any, dtype: Any, ctx: Context, a: float, b: float) -> Array:
    with using(ctx):
        count = math.prod(as_tuple(shape))
        values = module_for(ctx).arange(1, count + 1, dtype="float64") * 0.618034 % 1
        values = values if method == "random" else 3.5 * (values - 0.5)
        return (a + b * values).reshape(shape).astype(dtype or "float32")
