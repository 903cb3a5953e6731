"""Small nets with known weights, and a gradient check."""

import numpy as np

from capsnet import autograd, bayes, nd
from capsnet.gluon import nn


def array(values):
    return nd.array(values, dtype="float64")


def stacked(*layers):
    net = nn.Sequential()
    net.add(*layers)
    return net


def randomized(net, x, seed=0):
    """`net` in float64, with means and deviations of the order of 1 that differ everywhere."""
    rng = np.random.default_rng(seed)
    net.initialize()
    net.cast("float64")
    net(x)
    for path, parameter in net.params_by_path().items():
        if path.endswith("mean"):
            parameter.set_data(rng.normal(0, 0.6, parameter.shape))
        elif path.endswith("log_std"):
            parameter.set_data(rng.uniform(-1.6, -0.6, parameter.shape))
    return net


def posterior(layer, name):
    """The means and the deviations of a layer's "weight" or "bias"."""
    mean, log_std = (getattr(layer, f"{name}_{part}").data() for part in ("mean", "log_std"))
    return mean.asnumpy(), np.exp(log_std.asnumpy())


def drawn(layer, name, rng, count):
    mean, std = posterior(layer, name)
    return rng.normal(mean, std, (count, *mean.shape))


def trained_arrays(net):
    return [each.data() for each in net.collect_params().values() if each.grad_req != "null"]


def random_gaussian(rng, rows, width, full, scale=0.5):
    root = rng.normal(0, scale / width**0.5, (rows, width, width))
    cov = root @ root.transpose(0, 2, 1)
    mean = array(rng.normal(size=(rows, width)))
    return bayes.Gaussian(mean, array(cov if full else np.einsum("bii->bi", cov).copy()))


def check_gradients(function, arrays, symmetric=()):
    """Holds each array's gradient to a central difference, in a random direction on both sides."""
    rng = np.random.default_rng(1)
    for each in arrays:
        if each.grad is None:
            each.attach_grad()
    with autograd.record():
        result = function()
    upstream = rng.normal(size=result.shape)
    result.backward(array(upstream))
    for each in arrays:
        direction, start = rng.normal(size=each.shape), each.asnumpy()
        if any(each is other for other in symmetric) and each.ndim == 3:
            direction += direction.transpose(0, 2, 1)
        values = []
        for step in (1e-6, -1e-6):
            each[:] = start + step * direction
            with autograd.train_mode():
                values.append((function().asnumpy() * upstream).sum())
        each[:] = start
        wanted = (values[0] - values[1]) / 2e-6
        assert abs(wanted) > 1e-6
        np.testing.assert_allclose((each.grad.asnumpy() * direction).sum(), wanted, rtol=2e-5)


def assert_close(got, wanted, rtol=1e-9, atol=1e-12):
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol, equal_nan=False)
