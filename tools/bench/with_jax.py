"""The workloads in JAX, each as one jitted function."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tools.bench import formulas
from tools.bench.workloads import Arrays, Job, capsnet_inputs, capsule_inputs


def capsule_layer(*sizes: int, routing: str) -> Job:
    inputs = jax.device_put(capsule_inputs(*sizes))

    @jax.jit
    def both_ways(u: jax.Array, w: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        v, pullback = jax.vjp(partial(formulas.ROUTINGS[routing], jnp, jax.nn.softmax), u, w)
        return v, *pullback(g)

    def step() -> tuple[jax.Array, ...]:
        return jax.block_until_ready(both_ways(*inputs))

    return Job(step, lambda: dict(zip("vuw", step(), strict=True)))


def capsnet_step(batch: int, *, routing: str, conv: str) -> Job:
    values, images, labels = capsnet_inputs(batch)
    filters = "conv.weight", "primary.conv.weight"
    values |= {name: values[name].transpose(2, 3, 1, 0) for name in filters}
    data = jax.device_put((images.transpose(0, 2, 3, 1), np.eye(10, dtype=np.float32)[labels]))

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

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, x: jax.Array, hot: jax.Array) -> tuple[Any, jax.Array]:
        p, mean, var, count = state
        loss, g = jax.value_and_grad(mean_loss)(p, x, hot)
        count += 1
        mean = {name: 0.9 * mean[name] + 0.1 * g[name] for name in p}
        var = {name: 0.999 * var[name] + 0.001 * g[name] ** 2 for name in p}
        rate, scale = 1e-3 / (1 - 0.9**count), 1 / (1 - 0.999**count)
        p = {n: p[n] - rate * mean[n] / (jnp.sqrt(var[n] * scale) + 1e-8) for n in p}
        return (p, mean, var, count), loss

    moments = [jax.tree.map(jnp.zeros_like, values) for _ in range(2)]
    state = jax.tree.map(jnp.array, values), *moments, jnp.float32(0)

    def step() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(update(state, *data))
        return float(loss)

    def results() -> Arrays:
        loss = step()
        gradients = {name: np.asarray(mean) * 10 for name, mean in state[1].items()}
        gradients |= {name: gradients[name].transpose(3, 2, 0, 1) for name in filters}
        return {"loss": loss, **gradients, "next_loss": step()}

    return Job(step, results)
