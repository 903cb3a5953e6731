"""The Bayesian workloads in JAX."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax.scipy.special import ndtr

from tools.bench import jax_jobs
from tools.bench.bayes import formulas, inputs
from tools.bench.jobs import Job


def _activation(formula: Any, B: int, H: int) -> Job:
    layer, arrays = partial(formula, jnp, ndtr, jnp.eye(H)), inputs.activation_inputs(B, H)
    return jax_jobs.there_and_back(layer, arrays, inputs.ACTIVATION_NAMES, outputs=2)


relu_moments = partial(_activation, formulas.relu)
approximate_relu_moments = partial(_activation, formulas.approximate_relu)


def dvi_step(*sizes: int) -> Job:
    values, *data = inputs.dvi_inputs(*sizes)
    mean_loss = partial(formulas.dvi_loss, jnp, ndtr, rows=inputs.TABLE_ROWS)
    return jax_jobs.training(mean_loss, values, data)
