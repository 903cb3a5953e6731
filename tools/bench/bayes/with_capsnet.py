"""The Bayesian workloads as a user of capsnet writes them."""

from typing import Any

import capsnet as mx
from capsnet import bayes
from capsnet.model import Spec
from tools.bench.bayes import inputs
from tools.bench.capsnet_jobs import there_and_back, training
from tools.bench.jobs import Arrays, Job

_ELBO = {"prior": "empirical", "prior_variance": "wider_he", "kl_weight": 1, "kl_warmup": 0}


def relu_moments(*sizes: int, device: str = "cpu") -> Job:
    """Through the layer on a CPU, and on a GPU, like the other kernels there, on plain arrays."""
    arrays = inputs.activation_inputs(*sizes)
    if device != "cpu":
        return there_and_back(mx.kernels.relu_moments, arrays, inputs.ACTIVATION_NAMES, device, 2)
    mean, cov, *upstream = map(mx.nd.NDArray, arrays)
    mean.attach_grad()
    cov.attach_grad()
    layer = bayes.ReLU()

    def step() -> bayes.Gaussian:
        with mx.autograd.record():
            out = layer(bayes.Gaussian(mean, cov))
        mx.autograd.backward([out.mean, out.cov], upstream)
        return out

    def results() -> Arrays:
        out = step()
        found = (array.raw for array in (out.mean, out.cov, mean.grad, cov.grad))
        return dict(zip(inputs.ACTIVATION_NAMES, found, strict=True))

    return Job(step, results)


def heaviside_moments(*sizes: int, device: str) -> Job:
    arrays = inputs.activation_inputs(*sizes)
    return there_and_back(mx.kernels.heaviside_moments, arrays, inputs.ACTIVATION_NAMES, device, 2)


def linear_moments(*sizes: int, device: str) -> Job:
    arrays = inputs.linear_inputs(*sizes)
    return there_and_back(mx.kernels.linear_moments, arrays, inputs.LINEAR_NAMES, device, 2)


def dvi_step(batch: int, features: int, hidden: int, *, device: str = "cpu") -> Job:
    spec = Spec((features,), (), inputs.TABLE_ROWS, ("y",))
    options = bayes.DVI.Options(hidden=(hidden,), covariance="full", **_ELBO)
    return _steps(bayes.DVI(spec, options), *inputs.dvi_inputs(batch, features, hidden), device)


def dvi_cnn_step(batch: int, channels: int, *, device: str = "cpu") -> Job:
    spec = Spec((1, 28, 28), tuple("0123456789"), inputs.IMAGE_ROWS)
    sizes = {"channels": (channels, 2 * channels), "hidden": (8 * channels,), "kernel_size": 5}
    options = bayes.DVICNN.Options(**sizes, strides=2, covariance="diagonal", **_ELBO)
    return _steps(bayes.DVICNN(spec, options), *inputs.dvi_cnn_inputs(batch, channels), device)


def _steps(model: Any, values: Arrays, rows: Any, labels: Any, device: str) -> Job:
    x, y = (mx.nd.array(array, mx.Context(device)) for array in (rows, labels))
    return training(model, values, lambda: model.loss(x, y, 1)["loss"], device)
