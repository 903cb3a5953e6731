"""The linear map as a few large matrix products, around one pass that each body supplies.

Between the products a stack of symmetric matrices is stored as (N, B, N). Read as (N, B·N) it
takes a factor on the left, and read as (N·B, N) one on the right, both without a copy.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from capsnet.context import Array, array_module
from capsnet.kernels._kernel import Backward
from capsnet.kernels._memory import empty, zeros
from capsnet.kernels._products import matmul

Symmetrise = Callable[[Array, Array | None, Array], None]
"""`(x, d, out)`: `out[b] = (x[b] + x[b]ᵀ) / 2 + diag(d[b])`, where `d` may be None."""


class Layer(NamedTuple):
    """The arrays of `linear_moments`, or their gradients."""

    mean: Array
    cov: Array | None
    weight_mean: Array
    weight_var: Array
    bias_mean: Array | None
    bias_var: Array | None


def by_products(
    layer: Sequence[Array | None], full: bool, symmetrise: Symmetrise
) -> tuple[tuple[Array, Array], Backward]:
    x, cov, M, V, bias_mean, bias_var = Layer(*layer)
    mean = matmul(x, M.T)
    if bias_mean is not None:
        mean += bias_mean
    power = x * x
    if cov is not None:
        power += diagonal_of(cov)
    noise = matmul(power, V.T)  # the variance that the weights add
    if bias_var is not None:
        noise += bias_var
    out, carry_back = _carry(cov, M, noise, full, symmetrise)

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Layer:
        gmean, gout = gradients
        if gout is None:
            gout = zeros(out_shape, x)
        need, gnoise = Layer(*needs), diagonal_of(gout)
        gpower = matmul(gnoise, V) if need.mean or need.cov else None
        gcov, gcarried = carry_back(gout, gpower if need.cov else None, need.weight_mean)
        gM = matmul(gmean.T, x) if need.weight_mean else None
        return Layer(
            matmul(gmean, M) + 2 * x * gpower if need.mean else None,
            gcov,
            gM if gcarried is None else gM + 2 * gcarried,
            matmul(gnoise.T, power) if need.weight_var else None,
            gmean.sum(axis=0) if need.bias_mean else None,
            gnoise.sum(axis=0) if need.bias_var else None,
        )

    out_shape = out.shape
    return (mean, out), backward


def diagonal_of(cov: Array) -> Array:
    """The variances (B, H) of a covariance of either kind."""
    return cov if cov.ndim == 2 else cov.diagonal(axis1=1, axis2=2)


CarryBack = Callable[[Array, Array | None, bool], tuple[Array | None, Array | None]]
"""`(gout, gpower, needs M)` gives the gradient of `cov` unless `gpower` is None, and half M's."""


def _carry(
    cov: Array | None, M: Array, noise: Array, full: bool, symmetrise: Symmetrise
) -> tuple[Array, CarryBack]:
    """`M C Mᵀ + diag(noise)`, or its diagonal. Overwrites `noise`."""
    if cov is None:
        return _on_diagonal(noise) if full else noise, lambda gout, gpower, need: (None, None)
    if cov.ndim == 2 and not full:
        return _carry_variances(cov, M, noise)
    return _carry_matrices(cov, M, noise, full, symmetrise)


def _on_diagonal(var: Array) -> Array:
    B, H = var.shape
    out = zeros((B, H * H), var)
    out[:, :: H + 1] = var
    return out.reshape(B, H, H)


def _carry_variances(var: Array, M: Array, noise: Array) -> tuple[Array, CarryBack]:
    squares = M * M
    noise += matmul(var, squares.T)

    def carry_back(g: Array, gpower: Array | None, need: bool) -> tuple[Array, Array]:
        gvar = None if gpower is None else matmul(g, squares) + gpower
        return gvar, matmul(g.T, var) * M if need else None

    return noise, carry_back


def _carry_matrices(
    cov: Array, M: Array, noise: Array, full: bool, symmetrise: Symmetrise
) -> tuple[Array, CarryBack]:
    B, (O, I) = len(cov), M.shape

    def left(factor: Array, stack: Array) -> Array:
        """`factor @ stack[b]`, as (rows, B, columns), for a stack (B, N, N) or (B, N)."""
        if stack.ndim == 2:
            out = empty((len(factor), B, stack.shape[1]), stack)
            return array_module(stack).multiply(factor[:, None], stack, out=out)
        return _times_stack(factor, _stored(stack, symmetrise))

    def unstored(stack: Array, diagonal: Array) -> Array:
        out = empty((B, len(stack), len(stack)), stack)
        symmetrise(stack.transpose(1, 0, 2), diagonal, out)
        return out

    MC = left(M, cov)
    out = unstored(_stack_times(MC, M.T), noise) if full else noise + _row_dots(MC, M).T

    def carry_back(g: Array, gpower: Array | None, need: bool) -> tuple[Array, Array]:
        G = _stored(g, symmetrise) if full else None
        gcov = gM = None
        if need and full:
            gM = matmul(G.reshape(O * B, O).T, MC.reshape(O * B, I))
        elif need:
            gM = matmul(g.T[:, None], MC)[:, 0]
        if gpower is not None:
            MG = _times_stack(M.T, G) if full else left(M.T, g)
            if cov.ndim == 3:
                gcov = unstored(_stack_times(MG, M), gpower)
            else:
                gcov = gpower + _row_dots(MG, M.T).T
        return gcov, gM

    return out, carry_back


def _stored(matrices: Array, symmetrise: Symmetrise) -> Array:
    """The symmetric part of matrices (B, N, N), as (N, B, N)."""
    B, N, _ = matrices.shape
    stack = empty((N, B, N), matrices)
    symmetrise(matrices, None, stack.transpose(1, 0, 2))
    return stack


def _times_stack(factor: Array, stack: Array) -> Array:
    rows, B, columns = stack.shape
    return matmul(factor, stack.reshape(rows, B * columns)).reshape(len(factor), B, columns)


def _stack_times(stack: Array, factor: Array) -> Array:
    rows, B, columns = stack.shape
    return matmul(stack.reshape(rows * B, columns), factor).reshape(rows, B, factor.shape[1])


def _row_dots(stack: Array, factor: Array) -> Array:
    """The diagonal of `stack[b] @ factorᵀ`, as (rows, B)."""
    return matmul(stack, factor[:, :, None])[:, :, 0]
