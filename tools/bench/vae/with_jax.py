"""The autoencoders in JAX. Images have their channels last."""

import jax
import jax.numpy as jnp
from jax.nn import relu

from tools.bench import jax_jobs
from tools.bench.jobs import Arrays, Job
from tools.bench.vae import formulas, inputs


def _dense(p: Arrays, name: str, x: jax.Array) -> jax.Array:
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def _bernoulli(logits: jax.Array, x: jax.Array) -> jax.Array:
    return (jax.nn.softplus(logits) - x * logits).sum()


def vae_step(*sizes: int) -> Job:
    values, images, first_noise = inputs.dense_inputs(*sizes)

    def mean_loss(p: Arrays, x: jax.Array, noise: jax.Array) -> jax.Array:
        hidden = relu(_dense(p, "encoder.0", x))
        z, kl = formulas.sample(jnp, _dense(p, "latent.dense", hidden), noise)
        logits = _dense(p, "decoder.1", relu(_dense(p, "decoder.0", z)))
        return (_bernoulli(logits, x) + kl) / len(x)

    return jax_jobs.training(mean_loss, values, [images.reshape(len(images), -1)], [first_noise])


def _native(maps: jax.Array, weight: jax.Array) -> jax.Array:
    axes = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(maps, weight, (2, 2), [(1, 1)] * 2, None, None, axes)


def _patches(maps: jax.Array, weight: jax.Array) -> jax.Array:
    """One matrix product. A patch is 2×2 cells of 2×2 pixels, so no slice has a stride."""
    B, H, W, C = maps.shape
    cells = jnp.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)]).reshape(B, H // 2 + 1, 2, -1, 2 * C)
    parts = [
        cells[:, down : down + H // 2, row, across : across + W // 2]
        for down in (0, 1)
        for row in (0, 1)
        for across in (0, 1)
    ]
    product = jnp.concatenate(parts, -1).reshape(-1, 16 * C) @ weight.reshape(16 * C, -1)
    return product.reshape(B, H // 2, W // 2, -1)


def conv_vae_step(*sizes: int, conv: str) -> Job:
    values, images, first_noise = inputs.conv_inputs(*sizes)
    convolve = {"native": _native, "patches": _patches}[conv]

    def shrink(p: Arrays, name: str, maps: jax.Array) -> jax.Array:
        return convolve(maps, p[f"{name}.weight"]) + p[f"{name}.bias"]

    def grow(p: Arrays, name: str, maps: jax.Array, like: jax.Array) -> jax.Array:
        transposed = jax.linear_transpose(lambda large: convolve(large, p[f"{name}.weight"]), like)
        return transposed(maps)[0] + p[f"{name}.bias"]

    def reconstruction(p: Arrays, logits: jax.Array, x: jax.Array) -> jax.Array:
        if x.shape[3] == 1:
            return _bernoulli(logits, x)
        squares = jnp.square(jax.nn.sigmoid(logits) - x).sum((0, 1, 2))
        return formulas.gaussian_loss(jnp, squares, p["likelihood.log_std"], x[..., 0].size)

    def mean_loss(p: Arrays, x: jax.Array, noise: jax.Array) -> jax.Array:
        middle = relu(shrink(p, "encoder.0", x))
        small = relu(shrink(p, "encoder.1", middle)).transpose(0, 3, 1, 2)
        z, kl = formulas.sample(jnp, _dense(p, "latent.dense", small.reshape(len(x), -1)), noise)
        maps = relu(_dense(p, "decoder.0", z)).reshape(small.shape).transpose(0, 2, 3, 1)
        logits = grow(p, "decoder.3", relu(grow(p, "decoder.2", maps, middle)), x)
        return (reconstruction(p, logits, x) + kl) / len(x)

    filters = [name for name, value in values.items() if value.ndim == 4]
    data = [images.transpose(0, 2, 3, 1)]
    return jax_jobs.training(mean_loss, values, data, [first_noise], filters)
