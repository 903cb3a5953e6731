"""The usual kinds of job in JAX, each as one jitted function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tools.bench.jobs import Arrays, Job

Layer = Callable[..., Any]


def there_and_back(
    layer: Layer, inputs: Sequence[Any], names: Sequence[str], outputs: int = 1
) -> Job:
    """The inputs end with an upstream gradient for each output."""
    inputs = jax.device_put(inputs)

    @jax.jit
    def both_ways(*arrays: jax.Array) -> tuple[jax.Array, ...]:
        made, pullback = jax.vjp(layer, *arrays[:-outputs])
        if outputs == 1:
            return made, *pullback(arrays[-1])
        return *made, *pullback(arrays[-outputs:])

    def step() -> tuple[jax.Array, ...]:
        return jax.block_until_ready(both_ways(*inputs))

    return Job(step, lambda: dict(zip(names, step(), strict=True)))


def training(
    mean_loss: Layer,
    values: Arrays,
    data: Sequence[Any],
    noise: Sequence[Any] = (),
    filters: Sequence[str] = (),
) -> Job:
    """Adam steps on `mean_loss(parameters, *data, *noise)`. The timed steps draw the noise anew.

    The parameters named in `filters` reach `mean_loss` as (h, w, in, out).
    """
    values |= {name: values[name].transpose(2, 3, 1, 0) for name in filters}
    moments = [jax.tree.map(jnp.zeros_like, values) for _ in range(2)]
    state = jax.tree.map(jnp.array, values), *moments, jnp.int32(0)
    data = jax.device_put(data)

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, data: Any, draws: Any) -> tuple[Any, jax.Array]:
        if draws is None:
            keys = jax.random.split(jax.random.key(state[3]), len(noise))
            draws = [jax.random.normal(keys[n], like.shape) for n, like in enumerate(noise)]
        loss, g = jax.value_and_grad(mean_loss)(state[0], *data, *draws)
        return _adam(state, g), loss

    def step(draws: Any = None) -> float:
        nonlocal state
        state, loss = jax.block_until_ready(update(state, data, draws))
        return float(loss)

    def results() -> Arrays:
        given = noise or None  # without noise, one compiled function serves
        loss = step(given)
        gradients = {name: np.asarray(mean) * 10 for name, mean in state[1].items()}
        gradients |= {name: gradients[name].transpose(3, 2, 0, 1) for name in filters}
        return {"loss": loss, **gradients, "next_loss": step(given)}

    return Job(step, results)


def _adam(state: Any, g: Arrays) -> Any:
    p, mean, var, count = state
    count += 1
    mean = {name: 0.9 * mean[name] + 0.1 * g[name] for name in p}
    var = {name: 0.999 * var[name] + 0.001 * g[name] ** 2 for name in p}
    rate, scale = 1e-3 / (1 - 0.9**count), 1 / (1 - 0.999**count)
    p = {n: p[n] - rate * mean[n] / (jnp.sqrt(var[n] * scale) + 1e-8) for n in p}
    return p, mean, var, count
