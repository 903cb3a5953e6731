"""The CUDA body of `batch_norm`: the launches. kernels/norm/batch_norm.cu describes the arrays."""

from collections.abc import Sequence

from capsnet._devices import Array
from capsnet.kernels._launcher import WARP, CudaKernel, ceil_div
from capsnet.kernels._memory import empty
from capsnet.kernels._sums import cuda_sum_rows

_MOMENTS = CudaKernel("norm/batch_norm.cu", "batch_moments")
_STATISTICS = CudaKernel("norm/batch_norm.cu", "batch_statistics")
_NORMALISE = CudaKernel("norm/batch_norm.cu", "batch_norm")
_SUMS = CudaKernel("norm/batch_norm.cu", "batch_norm_sums")
_GRADIENT = CudaKernel("norm/batch_norm.cu", "batch_norm_gradient")

# As in that file.
_THREADS = 256
_BLOCK_ROWS = 128


def statistics(x: Array) -> Array:
    (R, C), (parts, blocks) = x.shape, _grid(x)
    partial, found = empty((C, 3, parts), x), empty((3, C), x)
    _MOMENTS.launch(
        blocks=blocks, threads=_THREADS, inputs=(x,), outputs=(partial,), scalars=(R, C, parts)
    )
    _STATISTICS.launch(
        blocks=ceil_div(C * WARP, _THREADS),
        threads=_THREADS,
        inputs=(x, partial),
        outputs=(found,),
        scalars=(C, parts),
    )
    return found


def normalise(inputs: Sequence[Array], y: Array, epsilon: float, activation: int) -> None:
    _over_rows(_NORMALISE, inputs, y, epsilon, activation)


def gradient(
    inputs: Sequence[Array],
    sums: Array,
    gx: Array | None,
    epsilon: float,
    activation: int,
    *,
    own: bool,
) -> None:
    partial = empty((_grid(inputs[0])[0], sums.size), sums)
    _over_rows(_SUMS, inputs, partial, epsilon, activation)
    cuda_sum_rows(partial, sums, threads=_THREADS)
    if gx is not None:
        _over_rows(_GRADIENT, (*inputs, sums if own else None), gx, epsilon, activation)


def _over_rows(
    kernel: CudaKernel, inputs: Sequence[Array], output: Array, epsilon: float, activation: int
) -> None:
    x = inputs[0]
    kernel.launch(
        activation,
        blocks=_grid(x)[1],
        threads=_THREADS,
        inputs=inputs,
        outputs=(output,),
        scalars=(*x.shape, epsilon),
    )


def _grid(x: Array) -> tuple[int, int]:
    """The blocks along the rows, and in all."""
    parts = ceil_div(len(x), _BLOCK_ROWS)
    return parts, parts * ceil_div(x.shape[1], WARP)
