"""The autoencoders in PyTorch. `options` are those of `Setup`."""

from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d, conv_transpose2d, linear

from tools.bench.jobs import Job
from tools.bench.torch_jobs import Setup, in_layout
from tools.bench.vae import formulas, inputs


def _layer(p: dict[str, torch.Tensor], name: str) -> tuple[torch.Tensor, torch.Tensor]:
    return p[f"{name}.weight"], p[f"{name}.bias"]


def vae_step(*sizes: int, **options: Any) -> Job:
    setup = Setup(**options)
    values, images, first_noise = inputs.dense_inputs(*sizes)
    p, x = setup.tensors(values), setup.tensor(images).flatten(1)

    def mean_loss(noise: torch.Tensor) -> torch.Tensor:
        hidden = linear(x, *_layer(p, "encoder.0")).relu_()
        z, kl = formulas.sample(torch, linear(hidden, *_layer(p, "latent.dense")), noise)
        logits = linear(linear(z, *_layer(p, "decoder.0")).relu_(), *_layer(p, "decoder.1"))
        return (binary_cross_entropy_with_logits(logits, x, reduction="sum") + kl) / len(x)

    return setup.training(mean_loss, p, [x], [setup.tensor(first_noise)])


def conv_vae_step(*sizes: int, layout: str, **options: Any) -> Job:
    setup = Setup(**options)
    values, images, first_noise = inputs.conv_inputs(*sizes)
    p = {name: in_layout(tensor, layout) for name, tensor in setup.tensors(values).items()}
    x = in_layout(setup.tensor(images), layout)

    def reconstruction(logits: torch.Tensor) -> torch.Tensor:
        if x.shape[1] == 1:
            return binary_cross_entropy_with_logits(logits, x, reduction="sum")
        squares = (logits.sigmoid() - x).square().sum((0, 2, 3))
        return formulas.gaussian_loss(torch, squares, p["likelihood.log_std"], x[:, 0].numel())

    def mean_loss(noise: torch.Tensor) -> torch.Tensor:
        maps = conv2d(x, *_layer(p, "encoder.0"), 2, 1).relu_()
        maps = conv2d(maps, *_layer(p, "encoder.1"), 2, 1).relu_()
        z, kl = formulas.sample(torch, linear(maps.flatten(1), *_layer(p, "latent.dense")), noise)
        maps = in_layout(linear(z, *_layer(p, "decoder.0")).relu_().reshape(maps.shape), layout)
        maps = conv_transpose2d(maps, *_layer(p, "decoder.2"), 2, 1).relu_()
        return (reconstruction(conv_transpose2d(maps, *_layer(p, "decoder.3"), 2, 1)) + kl) / len(x)

    return setup.training(mean_loss, p, [x], [setup.tensor(first_noise)])
