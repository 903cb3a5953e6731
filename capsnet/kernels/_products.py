"""Matrix products that run on our thread pool instead of on the BLAS library's."""

import math
import os

import numpy as np

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.errors import InputError
from capsnet.kernels import _backend
from capsnet.kernels._memory import empty
from capsnet.kernels._threads import each, even_tasks, free_threads, in_task, one_blas_thread, split

# In multiply-adds. BLAS libraries keep a small product on the calling thread by themselves.
_SMALL_PRODUCT = 1 << 17
_SMALLEST_TASK = 1 << 22
_MOST_TASKS = 16
_TASK_ROWS, _TASK_COLUMNS = 96, 64  # fewer would use the other factor too seldom
# One memory access takes about as long as this many multiply-adds.
_ACCESS_COST = 32
# Under these sizes the C++ product cannot fill its register tile, and BLAS does better.
_FEWEST_ROWS, _FEWEST_COLUMNS = 2, 16


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for arrays of two or more axes."""
    if is_gpu_array(a) or a.size * b.shape[-1] + b.size * a.shape[-2] <= 2 * _SMALL_PRODUCT:
        return a @ b
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if a.ndim == b.ndim == 2 and a.dtype == b.dtype:
        out = empty((len(a), b.shape[1]), a)
        multiply(a, b, out)
        return out
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    out = empty((*batch, a.shape[-2], b.shape[-1]), a, np.result_type(a, b))
    count = math.prod(batch)
    a, b = (
        np.broadcast_to(m.astype(out.dtype, copy=False), (*batch, *m.shape[-2:])) for m in (a, b)
    )
    multiply(*(m.reshape(count, *m.shape[-2:]) for m in (a, b, out)))
    return out


def multiply(a: Array, b: Array, out: Array, *, add: bool = False) -> None:
    """`out = a @ b`, or `out += a @ b`, in tasks. Each is a matrix or a stack of matrices."""
    if is_gpu_array(out):
        _multiply_on_gpu(a, b, out, add)
        return
    if in_task():
        product(a, b, out, add=add)
        return
    if (threads := free_threads()) == _backend.num_threads() and _suits_native(a, b, out):
        _backend.native().multiply(a, b, out, add, threads)
        return
    a, b, out = (m if m.ndim == 3 else m[None] for m in (a, b, out))
    (count, m, n), k = out.shape, a.shape[2]
    work = count * (m * n * k + _ACCESS_COST * (m * k + k * n + m * n))
    tasks = min(_MOST_TASKS, even_tasks(work // _SMALLEST_TASK))

    def matrices(part: slice) -> None:
        product(a[part] if len(a) > 1 else a, b[part] if len(b) > 1 else b, out[part], add=add)

    def rows(part: slice) -> None:
        product(a[:, part], b, out[:, part], add=add)

    def columns(part: slice) -> None:
        product(a, b[:, :, part], out[:, :, part], add=add)

    if count >= tasks:
        each(matrices, split(count, tasks))
    elif m > n:
        each(rows, split(m, min(tasks, -(-m // _TASK_ROWS))))
    else:
        each(columns, split(n, tasks, multiple=_TASK_COLUMNS))


def _multiply_on_gpu(a: Array, b: Array, out: Array, add: bool) -> None:
    # CuPy copies a stack that is not C-contiguous, and never gives it TF32. It takes a lone
    # matrix transposed as well. It writes straight to `out` if that is C-contiguous.
    a, b, out = (m[0] if m.ndim == 3 and len(m) == 1 else m for m in (a, b, out))
    if add:
        out += a @ b
    else:
        array_module(out).matmul(a, b, out=out)


def uses_tf32(array: Array) -> bool:
    """Whether CuPy rounds such an array to TF32 in a product of two matrices."""
    return is_gpu_array(array) and array.dtype == np.float32 and tf32_is_on()


def tf32_is_on() -> bool:
    """Whether the environment asks CuPy for TF32."""
    value = os.environ.get("CUPY_TF32", "0")
    try:
        return int(value) > 0
    except ValueError:
        raise InputError(f"CUPY_TF32 is {value!r}. Set it to 0 or 1, or unset it.") from None


def product(a: Array, b: Array, out: Array, *, add: bool = False) -> None:
    """As `multiply`, on the host and as one piece. For use inside a task."""
    if _suits_native(a, b, out):
        _backend.native().multiply(a, b, out, add, 1)
        return
    with one_blas_thread():
        if add:
            out += np.matmul(a, b, out=empty(out.shape, out))
        else:
            np.matmul(a, b, out=out)


def has_native_products() -> bool:
    """Whether the C++ is there, and wide: a narrower build may face a BLAS with wider vectors."""
    native = _backend.native()
    return native is not None and native.vector_bytes >= 32


def _suits_native(a: Array, b: Array, out: Array) -> bool:
    return bool(
        has_native_products()
        and out.dtype.kind == "f"
        and out.itemsize >= 4
        and out.shape[-2] >= _FEWEST_ROWS
        and out.shape[-1] >= _FEWEST_COLUMNS
        and out.strides[-1] == out.itemsize
        and a.flags.aligned
        and b.flags.aligned
    )
