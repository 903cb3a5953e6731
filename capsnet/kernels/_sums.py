"""Sums that keep their accuracy in any memory layout, and their order on a GPU."""

from capsnet._devices import Array, is_gpu_array
from capsnet.kernels._launcher import WARP, CudaKernel, ceil_div

_SUM_ROWS = CudaKernel("common/sum_rows.cu", "sum_rows")

_FEW = 4096  # elements, whose sum cannot drift far


def total(x: Array, axes: tuple[int, ...]) -> Array:
    """The sum over `axes`, which stay with size 1. It has the dtype of `x`, unless that is bool.

    NumPy adds a convolution's channels-last result pixel by pixel, which loses three digits of
    float32 on a large batch. One axis at a time, the slowest first, every run is short.
    """
    dtype = None if x.dtype.kind == "b" else x.dtype
    if len(axes) < 2 or x.size <= _FEW or is_gpu_array(x) or _is_one_run(x, axes):
        return x.sum(axis=axes, keepdims=True, dtype=dtype)
    slowest_first = sorted(axes, key=lambda axis: -abs(x.strides[axis]))
    for axis in [axis for axis in slowest_first if x.shape[axis] > 1] or axes[:1]:
        x = x.sum(axis=axis, keepdims=True, dtype=dtype)
    return x


def _is_one_run(x: Array, axes: tuple[int, ...]) -> bool:
    """Whether each sum's terms lie side by side, so that NumPy adds them pairwise."""
    return x.flags.c_contiguous and min(axes) == x.ndim - len(axes)


def cuda_sum_rows(rows: Array, out: Array, *, threads: int, add: bool = False) -> None:
    """Set `out` to the sum of the rows of its size that `rows` holds, or `add` that to it."""
    _SUM_ROWS.launch(
        add,
        blocks=ceil_div(out.size, WARP),
        threads=threads,
        inputs=(rows,),
        outputs=(out,),
        scalars=(rows.size // out.size, out.size),
        shared_bytes=threads * out.itemsize,
    )
