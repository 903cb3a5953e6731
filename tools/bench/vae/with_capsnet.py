"""The autoencoders as a user of capsnet writes them."""

from typing import Any

import capsnet as mx
from capsnet.model import Spec
from capsnet.vae import VAE, ConvVAE
from tools.bench.capsnet_jobs import training
from tools.bench.jobs import Arrays, Job
from tools.bench.vae import inputs


def vae_step(batch: int, hidden: int, latents: int, *, device: str = "cpu") -> Job:
    options = VAE.Options(latents=latents, hidden=(hidden,), binarize="none")
    model = VAE(Spec((1, 28, 28), (), batch), options)
    return _steps(model, *inputs.dense_inputs(batch, hidden, latents), device)


def conv_vae_step(
    batch: int, C: int, side: int, maps: int, latents: int, *, device: str = "cpu"
) -> Job:
    likelihood = "bernoulli" if C == 1 else "gaussian"
    options = ConvVAE.Options(
        latents=latents, channels=(maps, 2 * maps), likelihood=likelihood, binarize="none"
    )
    model = ConvVAE(Spec((C, side, side), (), batch), options)
    return _steps(model, *inputs.conv_inputs(batch, C, side, maps, latents), device)


def _steps(model: Any, values: Arrays, images: Any, first_noise: Any, device: str) -> Job:
    x, given = (mx.nd.array(array, mx.Context(device)) for array in (images, first_noise[None]))

    def losses(noise: mx.nd.NDArray | None = None) -> mx.nd.NDArray:
        return model.loss(x, None, 0, noise=noise)["loss"]

    return training(model, values, losses, device, noise=given)
