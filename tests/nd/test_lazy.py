"""A large dense weight's gradient is right however it reaches its buffer."""

import numpy as np
import pytest

from capsnet import autograd, nd
from capsnet.nd._lazy import LazyProduct, leaf_product

OUT, IN = 521, 509


def draw(seed, *shape):
    return nd.array(np.random.default_rng(seed).normal(size=shape), dtype="float64")


def layer(x, weight):
    return nd.FullyConnected(x, weight, no_bias=True)


def test_these_sizes_are_lazy():
    assert isinstance(leaf_product(np.ones((OUT, 1)), np.ones((1, IN))), LazyProduct)


@pytest.mark.parametrize("uses", ["d", "dd", "ddd", "ds", "sd", "dss", "ssd"])
@pytest.mark.parametrize("way", ["write", "add", "transposed buffer", "grad"])
def test_dense_and_other_uses_add_up(uses, way):
    weight, buffer = draw(0, OUT, IN), draw(1, OUT, IN)
    if way == "transposed buffer":
        buffer = nd.NDArray(np.asfortranarray(buffer.raw))
    autograd.mark_variables([weight], [buffer], "add" if way == "add" else "write")
    wanted, total = buffer.asnumpy() * (way == "add"), 0
    with autograd.record():
        for seed, use in enumerate(uses, 2):
            x, g = draw(seed, 5, IN), draw(seed + 9, 5, OUT)
            total = total + (layer(x, weight) * g if use == "d" else weight * seed).sum()
            wanted += g.raw.T @ x.raw if use == "d" else seed
    if way == "grad":
        [buffer] = autograd.grad(total, [weight])
    else:
        total.backward()
    np.testing.assert_allclose(buffer.raw, wanted, atol=1e-12, equal_nan=False)


def test_the_input_may_be_the_buffer_itself():
    weight, buffer, g = draw(0, OUT, IN), draw(1, OUT, IN), draw(2, OUT, OUT)
    autograd.mark_variables([weight], [buffer])
    wanted = g.raw.T @ buffer.raw
    with autograd.record():
        y = layer(buffer, weight)
    y.backward(g)
    np.testing.assert_allclose(buffer.raw, wanted, atol=1e-11, equal_nan=False)
