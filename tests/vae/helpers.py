"""Small float64 models, and a check of gradients by finite differences."""

import numpy as np

import capsnet as mx
from capsnet import autograd, nd
from capsnet.model import Spec
from capsnet.vae import VAE


def f64(values):
    return nd.array(values, dtype="float64")


def assert_close(got, want, tolerance=1e-9):
    got = np.asarray(got)
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=False)


def make(shape=(1, 3, 5), kind=VAE, dtype="float64", **options):
    """A tiny model whose every parameter is random, biases too."""
    defaults = {"latents": 3, "hidden": (6,), "activation": "tanh", "binarize": "none"}
    model = kind(Spec(shape, (), 100), kind.Options(**defaults | options))
    model.initialize()
    model.cast(dtype)
    rng = np.random.default_rng(0)
    paths = model.params_by_path()
    model.set_parameters({path: rng.normal(0, 0.3, each.shape) for path, each in paths.items()})
    mx.random.seed(0)
    return model


def check_gradients(function, arrays):
    """Compares one random projection of each NDArray's gradient with a central difference."""
    rng = np.random.default_rng(1)
    with autograd.record():
        result = function()
    upstream = rng.normal(size=result.shape)
    result.backward(f64(upstream))
    for array in arrays:
        start, direction, values = array.asnumpy(), rng.normal(size=array.shape), []
        for step in (1e-6, -1e-6, 0):
            array[:] = start + step * direction
            with autograd.train_mode():
                values.append((function().asnumpy() * upstream).sum())
        assert values[0] != values[1]
        assert_close((array.grad.asnumpy() * direction).sum(), (values[0] - values[1]) / 2e-6, 1e-6)


def leaves(*arrays):
    made = [f64(array) for array in arrays]
    for leaf in made:
        leaf.attach_grad()
    return made
