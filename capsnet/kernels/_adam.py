"""The Adam update (Kingma and Ba, 2015) in one pass over memory, as MXNet defines it:

    g      = clip(rescale * grad + wd * weight)
    mean   = beta1 * mean + (1 - beta1) * g
    var    = beta2 * var + (1 - beta2) * g^2
    weight = weight - rate * mean / (sqrt(var) + epsilon)

The caller folds the bias correction into `rate`.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from capsnet.context import Array, array_module, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._launcher import Kernel
from capsnet.kernels._updates import Update, apply, in_flat_pieces

_KERNEL = Kernel("adam/update.cu", "adam_update")

# The array body makes a dozen passes, so its pieces of all five arrays must stay in the cache.
_ARRAY_PIECE = 1 << 16


class _Rule(NamedTuple):
    rate: float
    beta1: float
    beta2: float
    epsilon: float
    rescale: float
    clip: float
    wd: float


def adam_update(
    updates: Sequence[Update],
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
    rescale: float = 1.0,
    clip: float | None = None,
    gate: Array | None = None,
) -> None:
    """Update each `(weight, grad, mean, var)` in place. Fastest if the four share one layout."""
    limit = math.inf if clip is None else clip

    def update_one(update: Update, scale: float) -> None:
        weight = update.arrays[0]
        rule = _Rule(update.rate, beta1, beta2, epsilon, scale, limit, update.wd)
        tuned = not is_gpu_array(weight) and weight.dtype.char in "fd"
        if _backend.pick_body(_KERNEL.name, weight, tuned=tuned) == "native":
            in_flat_pieces(partial(_native_update, rule), *update.arrays)
        else:
            in_flat_pieces(partial(_array_update, rule), *update.arrays, most=_ARRAY_PIECE)

    settings = limit, beta1, 1 - beta1, beta2, 1 - beta2, epsilon
    apply(updates, gate, rescale, update_one, _KERNEL, settings, slots=2)


def _native_update(rule: _Rule, weight: Array, grad: Array, mean: Array, var: Array) -> None:
    if weight.strides == grad.strides == mean.strides == var.strides == (weight.itemsize,):
        _backend.native().adam_update(weight, grad, mean, var, *rule)
    else:
        _array_update(rule, weight, grad, mean, var)


def _array_update(rule: _Rule, weight: Array, grad: Array, mean: Array, var: Array) -> None:
    xp = array_module(weight)
    g = grad * rule.rescale
    if rule.wd:
        g += rule.wd * weight
    if rule.clip < math.inf:
        xp.clip(g, -rule.clip, rule.clip, out=g)
    mean *= rule.beta1
    mean += (1 - rule.beta1) * g
    g *= g
    g *= 1 - rule.beta2
    var *= rule.beta2
    var += g
    step = xp.sqrt(var, out=g)
    step += rule.epsilon
    xp.divide(mean, step, out=step)
    step *= rule.rate
    weight -= step
