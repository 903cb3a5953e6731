"""The Bayesian workloads in PyTorch. `options` are those of `Setup`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.special import ndtr

from tools.bench.bayes import formulas, inputs
from tools.bench.jobs import Job
from tools.bench.torch_jobs import Setup, in_layout


def _activation(formula: Any, B: int, H: int, **options: Any) -> Job:
    setup = Setup(**options)
    eye, *tensors = map(setup.tensor, (np.eye(H), *inputs.activation_inputs(B, H)))

    def layer(mean: torch.Tensor, cov: torch.Tensor) -> formulas.Moments:
        return formula(torch, ndtr, eye, mean, cov)

    return setup.there_and_back(layer, tensors, inputs.ACTIVATION_NAMES, outputs=2)


relu_moments = partial(_activation, formulas.relu)
approximate_relu_moments = partial(_activation, formulas.approximate_relu)
heaviside_moments = partial(_activation, formulas.heaviside)


def linear_moments(B: int, H: int, units: int, **options: Any) -> Job:
    setup = Setup(**options)
    eye, *tensors = map(setup.tensor, (np.eye(units), *inputs.linear_inputs(B, H, units)))

    def layer(*arguments: torch.Tensor) -> formulas.Moments:
        return formulas.linear(eye, *arguments)

    return setup.there_and_back(layer, tensors, inputs.LINEAR_NAMES, outputs=2)


def dvi_step(*sizes: int, **options: Any) -> Job:
    setup = Setup(**options)
    values, *data = inputs.dvi_inputs(*sizes)
    p, (x, y) = setup.tensors(values), map(setup.tensor, data)
    return setup.training(
        lambda: formulas.dvi_loss(torch, ndtr, p, x, y, inputs.TABLE_ROWS), p, (x, y)
    )


def dvi_cnn_step(*sizes: int, layout: str, **options: Any) -> Job:
    setup = Setup(**options)
    values, images, labels = inputs.dvi_cnn_inputs(*sizes)
    p = {name: in_layout(tensor, layout) for name, tensor in setup.tensors(values).items()}
    x, hot = in_layout(setup.tensor(images), layout), setup.tensor(np.eye(10)[labels])

    def apply(z: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
        if weight.ndim == 4:
            return functional.conv2d(z, weight, bias, stride=2, padding=2)
        return functional.linear(z.flatten(1), weight, bias)

    def mean_loss() -> torch.Tensor:
        (M, V, b, vb), kl = formulas.posterior(torch, p, "body.0")
        mean, var = apply(x, M, b), apply(x * x, V, vb)
        for layer in "body.2", "body.4", "head":
            z, c = formulas.diagonal_relu(torch, ndtr, mean, var)
            (M, V, b, vb), own_kl = formulas.posterior(torch, p, layer)
            mean, var, kl = apply(z, M, b), apply(c, M * M + V) + apply(z * z, V, vb), kl + own_kl
        shares = mean.softmax(1)
        bound = (mean + var * (0.5 - shares)).logsumexp(1) + 0.5 * (shares * shares * var).sum(1)
        return (bound - (mean * hot).sum(1)).mean() + kl / inputs.IMAGE_ROWS

    return setup.training(mean_loss, p, (x, hot))
