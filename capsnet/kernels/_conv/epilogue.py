"""The bias and the ReLU, applied while a block (H, W, N, K) moves to or from the whole result."""

import math

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._conv import cuda
from capsnet.kernels._launcher import runs_cuda
from capsnet.kernels._memory import contiguous, empty, zeros
from capsnet.kernels._sums import total
from capsnet.kernels._threads import free_threads

_RUN = 256  # elements


def epilogue(sums: Array, bias: Array | None, relu: bool, y: Array, *, bypass_cache: bool) -> None:
    """`y = relu(sums + bias)`. May overwrite `sums`."""
    if runs_cuda("epilogue", y):
        cuda.epilogue(sums, bias, relu, y)
        return
    if _suits_native(sums, bias, y):
        _backend.native().epilogue(sums, bias, relu, y, bypass_cache, free_threads())
        return
    xp = array_module(sums)
    if bias is not None:
        sums += bias
    if relu:
        xp.maximum(sums, 0, out=y)
    else:
        y[...] = sums


def epilogue_gradient(gy: Array, gate: Array | None, gsums: Array, gbias: Array) -> None:
    """Set `gsums` to `gy`, where the result `gate` is positive, and add its total to `gbias`."""
    if runs_cuda("epilogue_gradient", gy):
        cuda.epilogue_gradient(gy, gate, gsums, gbias)
        return
    if _suits_native(gy, gate, gsums):
        _backend.native().epilogue_gradient(gy, gate, gsums, gbias, free_threads())
        return
    if gate is None:
        gsums[...] = gy
    else:
        array_module(gy).multiply(gy, gate > 0, out=gsums)
    gbias += total(gsums, (0, 1, 2)).reshape(-1)


def finished(sums: Array, bias: Array | None, relu: bool) -> Array:
    """For a whole result: `relu(sums + bias)`. May overwrite `sums`, or return it."""
    if bias is None and not relu:
        return sums
    y = empty(sums.shape, sums)
    epilogue(sums, bias, relu, y, bypass_cache=False)
    return y


def gated(gy: Array, gate: Array | None, need_bias: bool) -> tuple[Array, Array | None]:
    """For a whole result: the contiguous gradient of its sums, and that of its bias if needed."""
    if gate is None and not need_bias:
        return contiguous(gy), None
    (H, W, N, K), gsums = gy.shape, empty(gy.shape, gy)
    if is_gpu_array(gy):
        gbias = zeros((K,), gy)
        epilogue_gradient(gy, gate, gsums, gbias)
        return gsums, gbias if need_bias else None
    # Several examples make one row, so that the runs are long however few the channels are.
    together = max(1, N) if N * K <= _RUN else math.gcd(N, 1 << (_RUN // K).bit_length())
    shape, totals = (H, W, N // together, together * K), zeros((together * K,), gy)
    gate = None if gate is None else gate.reshape(shape)
    epilogue_gradient(contiguous(gy).reshape(shape), gate, gsums.reshape(shape), totals)
    return gsums, totals.reshape(together, K).sum(axis=0) if need_bias else None


def _suits_native(*arrays: Array | None) -> bool:
    return bool(_backend.native()) and all(
        not is_gpu_array(array) and array.strides[-1] == array.itemsize and array.flags.aligned
        for array in arrays
        if array is not None
    )
