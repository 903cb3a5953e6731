"""Matrix products."""

import math
from collections.abc import Sequence

from capsnet._devices import Array
from capsnet.kernels import _products
from capsnet.nd._array import NDArray
from capsnet.nd._op import check_alike, op, track


def _product(
    lhs: NDArray, rhs: NDArray, transpose_a: bool = False, transpose_b: bool = False
) -> NDArray:
    """The product over the last two axes; the others broadcast."""
    a = lhs.raw.swapaxes(-1, -2) if transpose_a else lhs.raw
    b = rhs.raw.swapaxes(-1, -2) if transpose_b else rhs.raw
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        # Each gradient is formed the way round that its operand is stored.
        ga = gb = None
        if needs[0]:
            left, right = (b, g) if transpose_a else (g, b)
            ga = _products.matmul(left, right.swapaxes(-1, -2))
        if needs[1]:
            left, right = (g, a) if transpose_b else (a, g)
            gb = _products.matmul(left.swapaxes(-1, -2), right)
        return ga, gb

    return track(_products.matmul(a, b), (lhs, rhs), pullback)


def _reshaped(x: NDArray, shape: tuple[int, ...]) -> NDArray:
    """A reshape without codes, so that a size may be 0."""
    before = x.shape
    if shape == before:
        return x
    return track(x.raw.reshape(shape), (x,), lambda g, needs: (g.reshape(before),))


@op
def dot(
    lhs: NDArray, rhs: NDArray, transpose_a: bool = False, transpose_b: bool = False
) -> NDArray:
    """The sum of products over the last axis of `lhs` and the first of `rhs`.

    `transpose_a` contracts the first axis of `lhs` instead, and `transpose_b` the last of `rhs`.
    """
    check_alike(lhs, rhs)
    inner, *rows = lhs.shape if transpose_a else (lhs.shape[-1], *lhs.shape[:-1])
    other, *columns = (rhs.shape[-1], *rhs.shape[:-1]) if transpose_b else rhs.shape
    if inner != other:
        raise ValueError(
            f"cannot contract an axis of size {inner} in {lhs.shape} "
            f"with one of size {other} in {rhs.shape}"
        )
    m, n = math.prod(rows), math.prod(columns)
    a = _reshaped(lhs, (inner, m) if transpose_a else (m, inner))
    b = _reshaped(rhs, (n, inner) if transpose_b else (inner, n))
    return _reshaped(_product(a, b, transpose_a, transpose_b), (*rows, *columns))


@op
def batch_dot(
    lhs: NDArray, rhs: NDArray, transpose_a: bool = False, transpose_b: bool = False
) -> NDArray:
    """Matrix products over the last two axes: `(..., M, K)` and `(..., K, N)` → `(..., M, N)`."""
    check_alike(lhs, rhs)
    if lhs.ndim < 3 or lhs.shape[:-2] != rhs.shape[:-2]:
        raise ValueError(
            f"expected two batches of matrices with the same leading axes, "
            f"got shapes {lhs.shape} and {rhs.shape}"
        )
    return _product(lhs, rhs, transpose_a, transpose_b)


@op
def gemm2(
    A: NDArray, B: NDArray, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1
) -> NDArray:
    """`alpha` times the product of two matrices, or of two batches of them as in `batch_dot`."""
    check_alike(A, B)
    product = (dot if A.ndim == B.ndim == 2 else batch_dot)(A, B, transpose_a, transpose_b)
    return product if alpha == 1 else alpha * product


@op
def matmul(lhs: NDArray, rhs: NDArray) -> NDArray:
    """`lhs @ rhs`, by NumPy's rules."""
    check_alike(lhs, rhs)
    if rhs.ndim <= 2:
        return dot(lhs, rhs)
    if lhs.ndim == 1:
        return _product(lhs.expand_dims(0), rhs).squeeze(-2)
    return _product(lhs, rhs)
