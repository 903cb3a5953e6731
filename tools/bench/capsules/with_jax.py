"""The capsule workloads in JAX."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tools.bench import jax_jobs
from tools.bench.capsules import formulas
from tools.bench.capsules.inputs import capsnet_inputs, capsule_inputs
from tools.bench.jobs import Arrays, Job


def capsule_layer(*sizes: int, routing: str) -> Job:
    layer = partial(formulas.ROUTINGS[routing], jnp, jax.nn.softmax)
    return jax_jobs.there_and_back(layer, capsule_inputs(*sizes), "vuw")


def capsnet_step(batch: int, *, routing: str, conv: str) -> Job:
    values, images, labels = capsnet_inputs(batch)

    def convolve(maps: jax.Array, weight: jax.Array, stride: int, as_patches: bool) -> jax.Array:
        if as_patches:
            return formulas.patch_product(jnp, maps, weight, stride)
        axes = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(maps, weight, (stride,) * 2, "VALID", None, None, axes)

    def mean_loss(p: Arrays, x: jax.Array, hot: jax.Array) -> jax.Array:
        maps = jax.nn.relu(convolve(x, p["conv.weight"], 1, conv == "all_patches") + p["conv.bias"])
        maps = (
            convolve(maps, p["primary.conv.weight"], 2, conv != "native") + p["primary.conv.bias"]
        )
        u = formulas.squash(maps.reshape(batch, -1, 8))
        v = formulas.ROUTINGS[routing](jnp, jax.nn.softmax, u, p["routing.weight"])
        return formulas.capsnet_loss(jax.nn, p, v, x, hot)

    data = images.transpose(0, 2, 3, 1), np.eye(10, dtype=np.float32)[labels]
    return jax_jobs.training(
        mean_loss, values, data, filters=["conv.weight", "primary.conv.weight"]
    )
