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
from typing import Any, NamedTuple

import numpy as np

from capsnet._devices import Array, array_module
from capsnet.kernels import _backend
from capsnet.kernels._launcher import CudaKernel
from capsnet.kernels._threads import free_threads
from capsnet.kernels._updates import Update, apply, in_flat_pieces

_KERNEL = CudaKernel("adam/update.cu", "adam_update")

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

    def update_all(updates: Sequence[Update], scale: float) -> None:
        batches: dict[str, list[tuple[Any, ...]]] = {"f": [], "d": []}
        for arrays, rate, wd in updates:
            flat = _flat_views(*arrays)
            if _backend.pick_body(_KERNEL.name, arrays[0], tuned=bool(flat)) == "native":
                batches[arrays[0].dtype.char].append((*flat, rate, wd))
            else:
                rule = _Rule(rate, beta1, beta2, epsilon, scale, limit, wd)
                in_flat_pieces(partial(_array_update, rule), *arrays, most=_ARRAY_PIECE)
        for batch in filter(None, batches.values()):
            columns = map(list, zip(*batch, strict=True))
            settings = beta1, beta2, epsilon, scale, limit, free_threads()
            _backend.native().adam_update(batch[0][0], *columns, *settings)

    settings = limit, beta1, 1 - beta1, beta2, 1 - beta2, epsilon
    apply(updates, gate, rescale, update_all, _KERNEL, settings, slots=2)


def _flat_views(weight: Array, grad: Array, mean: Array, var: Array) -> tuple[Array, ...]:
    """The arrays as the C++ takes them, or nothing unless they are dense and laid out alike."""
    if not isinstance(weight, np.ndarray) or weight.dtype.char not in "fd":
        return ()
    if not weight.strides == grad.strides == mean.strides == var.strides:
        # An axis of length 1, such as a grey image's channels, may have any stride.
        return _flat_views(*map(np.squeeze, (weight, grad, mean, var))) if 1 in weight.shape else ()
    if (flat := weight.ravel("K")).flags.owndata:  # a copy
        return ()
    return flat, grad.ravel("K"), mean.ravel("K"), var.ravel("K")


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
