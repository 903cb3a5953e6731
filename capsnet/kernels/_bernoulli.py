"""The Bernoulli loss from logits, Σ log(1 + e^logit) - x · logit, over each row."""

from collections.abc import Callable

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._threads import free_threads

# Past this, log(1 + eˣ) is x or 0 to within float64's rounding.
_SATURATED = 40.0


def bernoulli(logits: Array, x: Array) -> tuple[Array, Callable[[Array], Array]]:
    """`(S, B, D)` and `(B, D)` → `(S, B)`, and the function from its gradient to the logits'."""
    if is_gpu_array(x) or not logits.size or _backend.pick_body("bernoulli", x) != "native":
        return _in_arrays(logits, x)
    native, rows, x = _backend.native(), contiguous(logits).reshape(-1, x.shape[1]), contiguous(x)
    shape, loss = logits.shape, empty(rows.shape[:1], x)
    native.bernoulli(rows, x, loss, free_threads())

    def gradient(g: Array) -> Array:
        glogits, g = empty(rows.shape, x), g.astype(x.dtype).ravel()
        native.bernoulli_gradient(rows, x, g, glogits, free_threads())
        return glogits.reshape(shape)

    return loss.reshape(shape[:2]), gradient


def _in_arrays(logits: Array, x: Array) -> tuple[Array, Callable[[Array], Array]]:
    # One exponential serves the value and the gradient, and most passes work in place.
    xp, denominator = array_module(x), logits.clip(-_SATURATED, _SATURATED)
    xp.exp(denominator, out=denominator)
    denominator += 1
    each = xp.log(denominator)
    xp.maximum(each, logits, out=each)
    each -= x * logits

    def gradient(g: Array) -> Array:
        glogits = xp.divide(-1, denominator)
        glogits += 1
        glogits -= x
        glogits *= g[..., None]
        return glogits

    return each.sum(axis=-1), gradient
