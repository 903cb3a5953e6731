"""What all gradients together decide about an update. A GPU decides it without the host."""

import math
from collections.abc import Sequence

import numpy as np

from capsnet._devices import Array, array_module, context_of, using
from capsnet.kernels._launcher import CudaKernel, ceil_div, runs_cuda
from capsnet.kernels._memory import all_finite, in_pieces
from capsnet.kernels._threads import one_blas_thread
from capsnet.kernels._updates import THREADS, beside, in_memory_order, launch_groups

_GRADIENT_SUMS = CudaKernel("updates/gate.cu", "gradient_sums")
_SET_GATE = CudaKernel("updates/gate.cu", "set_gate")
_STRETCH = 32 * THREADS  # the elements that one block of gradient_sums takes
_SMALL = 1 << 12  # elements


def gradient_gate(
    grads: Sequence[Array], *, rescale: float, max_norm: float | None, skipped: Array | None
) -> Array:
    """One float64 on the device of the first gradient, for an update's `gate`.

    It is the factor that limits the joint length of `rescale * grads` to `max_norm`. Given
    `skipped`, one int64 on that device, a gradient that is not finite adds 1 to that count and
    makes the gate negative, which holds the update back.
    """
    limit = math.inf if max_norm is None else float(max_norm)
    if all(isinstance(grad, np.ndarray) for grad in grads):
        return _host_gate(grads, rescale, limit, skipped)
    with using(context_of(grads[0])):
        sums = _sums(grads, squares=max_norm is not None)
        xp = array_module(sums)
        if runs_cuda(_SET_GATE.name, sums):
            gate = xp.empty(1, np.float64)
            _SET_GATE.launch(
                blocks=1,
                threads=THREADS,
                inputs=(sums,),
                outputs=(gate,),
                tallies=(skipped,),
                scalars=(sums.size, float(rescale), limit),
            )
            return gate
        total = sums.sum(keepdims=True)
        gate = xp.minimum(limit / (xp.sqrt(total) * abs(rescale) + 1e-8), 1)
        if skipped is None:
            return gate
        shut = ~xp.isfinite(total)
        skipped += shut
        return xp.where(shut, -1.0, gate)


def _host_gate(
    grads: Sequence[Array], rescale: float, limit: float, skipped: Array | None
) -> Array:
    """The same rule in plain numbers, and with the small arrays as one, for a tiny model's sake."""
    parts = [grad for grad in grads if grad.size > _SMALL]
    if parts and limit == math.inf:
        # BLAS is the quickest to show that all is finite. If it overflows, the sums below decide.
        with one_blas_thread(), np.errstate(all="ignore"):
            flats = (part.ravel("K") for part in parts)
            parts = [flat for flat in flats if not np.isfinite(np.vdot(flat, flat))]
    total = sum(float(_array_sum(part, limit < math.inf)[0]) for part in parts)
    if small := [grad.ravel("K") for grad in grads if grad.size <= _SMALL]:
        total += float(np.square(np.concatenate(small), dtype=np.float64).sum())
    if skipped is not None and not math.isfinite(total):
        skipped += 1
        return np.array([-1.0])
    return np.array([min(limit / (math.sqrt(total) * abs(rescale) + 1e-8), 1.0)])


def joint_length(arrays: Sequence[Array]) -> Array:
    """The length of all arrays together: one float64 on the device of the first."""
    with using(context_of(arrays[0])):
        return array_module(arrays[0]).sqrt(_sums(arrays, squares=True).sum(keepdims=True))


def _sums(arrays: Sequence[Array], *, squares: bool) -> Array:
    """Partial sums of squares, in float64 so that those of float32 values cannot overflow.

    Without `squares` they only tell whether all values are finite, by being 0 or NaN.
    """
    parts: list[Array] = []
    fused: list[Array] = []
    for array in arrays:
        if runs_cuda(_GRADIENT_SUMS.name, array):
            fused.append(in_memory_order([array])[0])
        else:
            with using(context_of(array)):
                parts.append(_array_sum(array, squares))
    parts += [_cuda_sums(group, squares) for group in launch_groups(fused, lambda array: array)]
    parts = [beside(arrays[0], part) for part in parts]
    return parts[0] if len(parts) == 1 else array_module(arrays[0]).concatenate(parts)


def _array_sum(array: Array, squares: bool) -> Array:
    xp = array_module(array)
    if not squares:
        return xp.where(all_finite(array), 0.0, np.nan).reshape(1)
    sums: list[Array] = []
    in_pieces(lambda piece: sums.append(xp.square(piece, dtype=np.float64).sum()), array)
    # Threads finish in any order, and the total must not depend on it.
    return xp.asarray(sum(sorted(sums))).reshape(1)


def _cuda_sums(arrays: list[Array], squares: bool) -> Array:
    sizes = [array.size for array in arrays]
    blocks = sum(ceil_div(size, _STRETCH) for size in sizes)
    with arrays[0].device:
        sums = array_module(arrays[0]).empty(blocks, np.float64)
    _GRADIENT_SUMS.launch(
        squares,
        *range(len(arrays)),
        blocks=blocks,
        threads=THREADS,
        inputs=arrays,
        outputs=(),
        tallies=(sums,),
        scalars=sizes,
    )
    return sums
