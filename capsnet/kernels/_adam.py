"""The Adam update (Kingma and Ba, 2015) in one pass over memory, as MXNet defines it:

    g      = clip(rescale * grad + wd * weight)
    mean   = beta1 * mean + (1 - beta1) * g
    var    = beta2 * var + (1 - beta2) * g^2
    weight = weight - step_size * mean / (sqrt(var) + epsilon)

The caller folds the bias correction into `step_size`.
"""

import math
from typing import NamedTuple

from capsnet.context import Array, array_module, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._memory import in_pieces

# The array body makes a dozen passes, so its pieces of all five arrays must stay in the cache.
_ARRAY_PIECE = 1 << 16


class _Rule(NamedTuple):
    step_size: float
    beta1: float
    beta2: float
    epsilon: float
    rescale: float
    clip: float
    wd: float


def adam_update(
    weight: Array,
    grad: Array,
    mean: Array,
    var: Array,
    *,
    step_size: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    rescale: float = 1.0,
    clip: float | None = None,
    wd: float = 0.0,
) -> None:
    """Update `weight`, `mean` and `var` in place. Fastest if all four arrays share one layout."""
    arrays = weight, grad, mean, var
    if any((array.shape, array.dtype) != (weight.shape, weight.dtype) for array in arrays):
        found = ", ".join(f"{array.dtype}{array.shape}" for array in arrays)
        raise ValueError(f"adam_update: the four arrays must match, got {found}")
    limit = math.inf if clip is None else clip
    rule = _Rule(*map(float, (step_size, beta1, beta2, epsilon, rescale, limit, wd)))
    tuned = not is_gpu_array(weight) and weight.dtype.char in "fd"
    if _backend.pick_body("adam_update", weight, tuned=tuned) == "native":
        in_pieces(lambda *pieces: _native_update(rule, *pieces), *arrays)
    else:
        in_pieces(lambda *pieces: _array_update(rule, *pieces), *arrays, most=_ARRAY_PIECE)


def _native_update(rule: _Rule, *pieces: Array) -> None:
    if all(piece.ndim == 1 and piece.flags.c_contiguous for piece in pieces):
        _backend.native().adam_update(*pieces, *rule)
    else:
        _array_update(rule, *pieces)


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
    step *= rule.step_size
    weight -= step
