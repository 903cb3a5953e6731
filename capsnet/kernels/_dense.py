"""A dense layer on raw arrays, with its bias and ReLU in one pass each way."""

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._memory import contiguous, empty, zeros
from capsnet.kernels._products import matmul
from capsnet.kernels._threads import free_threads


def affine(x: Array, weight: Array, bias: Array | None, relu: bool) -> Array:
    """x (B, in) times `weight` (out, in) transposed, plus `bias`, and then the ReLU if wanted."""
    y = matmul(x, weight.T)
    if _suits_native(y):
        bias = None if bias is None else contiguous(bias)
        _backend.native().epilogue(y, bias, relu, y, False, free_threads())
        return y
    if bias is not None:
        y += bias
    return array_module(y).maximum(y, 0, out=y) if relu else y


def before_relu(g: Array, gate: Array | None) -> tuple[Array, Array]:
    """The gradients of the sums and of the bias. `gate` is the result, if it had a ReLU."""
    if gate is not None and g.dtype == gate.dtype and _suits_native(g):
        gsums, gbias = empty(g.shape, g), zeros(g.shape[1:], g)
        _backend.native().epilogue_gradient(contiguous(g), gate, gsums, gbias, free_threads())
        return gsums, gbias
    gsums = g if gate is None else g * (gate > 0)
    return gsums, gsums.sum(axis=0)


def _suits_native(array: Array) -> bool:
    return array.dtype.char in "fd" and not is_gpu_array(array) and _backend.native() is not None
