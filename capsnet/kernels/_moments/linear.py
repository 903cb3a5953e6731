"""The linear map as a few large matrix products, around passes that each body supplies.

Between the products, B matrices (R, C) are stored as a stack (R, B, C). Read as (R, B·C) it takes
a factor on the left, and read as (R·B, C) one on the right, both without a copy.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from capsnet._devices import Array, array_module
from capsnet.kernels._kernel import Backward
from capsnet.kernels._memory import empty, zeros
from capsnet.kernels._products import matmul

Arrays = Sequence[Array]
"""The six array arguments of `linear_moments`, with None for those that are absent."""

Symmetrise = Callable[[Array, Array | None, Array], None]
"""`(x, d, out)`: `out[b] = (x[b] + x[b]ᵀ) / 2 + diag(d[b])`, where `d` may be None."""

AddProduct = Callable[[Array | None, float, Array, Array, Array], None]
"""`(base, scale, a, b, out)`: `out = base + scale a b`, where `base` may be None or `out`."""

AddBiases = Callable[[Array, Array, Array | None, Array | None], None]
"""`(mean, var, bias_mean, bias_var)`: adds to each row of the first two its bias, if not None."""


class Passes(NamedTuple):
    symmetrise: Symmetrise
    add_product: AddProduct
    add_biases: AddBiases


def by_products(layer: Arrays, full: bool, passes: Passes) -> tuple[tuple[Array, Array], Backward]:
    x, cov, M, V, bias_mean, bias_var = layer
    power = empty(x.shape, x)
    passes.add_product(None if cov is None else diagonal_of(cov), 1.0, x, x, power)
    mean, noise = matmul(x, M.T), matmul(power, V.T)  # noise is the variance that the weights add
    if bias_mean is not None or bias_var is not None:
        passes.add_biases(mean, noise, bias_mean, bias_var)
    out, carry_back = _carry(cov, M, noise, full, passes)
    shape = out.shape

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        gmean, gout = gradients
        need_x, need_cov, need_M, need_V, need_bias_mean, need_bias_var = needs
        gout = zeros(shape, x) if gout is None else gout
        gnoise = diagonal_of(gout)
        gpower = matmul(gnoise, V) if need_x or need_cov else None
        gx = matmul(gmean, M) if need_x else None
        if need_x:
            passes.add_product(gx, 2.0, x, gpower, gx)
        gM = matmul(gmean.T, x) if need_M else None
        gcov = carry_back(gout, gpower if need_cov else None, gM)
        return (
            gx,
            gcov,
            gM,
            matmul(gnoise.T, power) if need_V else None,
            gmean.sum(axis=0) if need_bias_mean else None,
            gnoise.sum(axis=0) if need_bias_var else None,
        )

    return (mean, out), backward


def diagonal_of(cov: Array) -> Array:
    """The variances (B, H) of a covariance of either kind."""
    return cov if cov.ndim == 2 else cov.diagonal(axis1=1, axis2=2)


class _CarryBack(Protocol):
    """Gives the gradient of `cov` and adds to that of M. Skips each whose argument is None.

    It may overwrite `gpower`.
    """

    def __call__(self, g: Array, gpower: Array | None, gM: Array | None, /) -> Array | None: ...


def _carry(
    cov: Array | None, M: Array, noise: Array, full: bool, passes: Passes
) -> tuple[Array, _CarryBack]:
    """`M C Mᵀ + diag(noise)`, or its diagonal. May overwrite `noise`."""
    if cov is None:
        return _on_diagonal(noise) if full else noise, lambda g, gpower, gM: None
    if cov.ndim == 2 and not full:
        return _carry_variances(cov, M, noise, passes.add_product)
    return _carry_matrices(cov, M, noise, full, passes.symmetrise)


def _on_diagonal(var: Array) -> Array:
    B, H = var.shape
    out = zeros((B, H * H), var)
    out[:, :: H + 1] = var
    return out.reshape(B, H, H)


def _carry_variances(
    var: Array, M: Array, noise: Array, add_product: AddProduct
) -> tuple[Array, _CarryBack]:
    squares = empty(M.shape, M)
    add_product(None, 1.0, M, M, squares)
    noise += matmul(var, squares.T)

    def carry_back(g: Array, gpower: Array | None, gM: Array | None) -> Array | None:
        if gM is not None:
            add_product(gM, 2.0, M, matmul(g.T, var), gM)
        if gpower is not None:
            gpower += matmul(g, squares)
        return gpower

    return noise, carry_back


def _carry_matrices(
    cov: Array, M: Array, noise: Array, full: bool, symmetrise: Symmetrise
) -> tuple[Array, _CarryBack]:
    """The gradient of `cov` is the same map, with Mᵀ for M and the result's gradient for C."""
    B, (O, I) = len(cov), M.shape
    MC = _times(M, _stacked(cov, symmetrise))

    def finish(stack: Array, factor: Array, diagonal: Array, whole: bool) -> Array:
        """`stack[b] @ factorᵀ + diag(diagonal[b])`, or only its diagonal."""
        rows, columns = factor.shape
        if not whole:
            return diagonal + matmul(stack, factor[:, :, None])[:, :, 0].T
        product = matmul(stack.reshape(rows * B, columns), factor.T).reshape(rows, B, rows)
        out = empty((B, rows, rows), stack)
        symmetrise(product.transpose(1, 0, 2), diagonal, out)
        return out

    def carry_back(g: Array, gpower: Array | None, gM: Array | None) -> Array | None:
        if gpower is None and gM is None:
            return None
        G = _stacked(g, symmetrise)
        if gM is not None and full:
            gM += 2 * matmul(G.reshape(O * B, O).T, MC.reshape(O * B, I))
        elif gM is not None:
            gM += 2 * matmul(G.T[:, None], MC)[:, 0]
        if gpower is None:
            return None
        MG = _times(M.T, G)
        del G  # it is as large as the result
        return finish(MG, M.T, gpower, cov.ndim == 3)

    return finish(MC, M, noise, full), carry_back


def _stacked(cov: Array, symmetrise: Symmetrise) -> Array:
    """The symmetric part of a full covariance, as a stack. A diagonal one stays as it is."""
    if cov.ndim == 2:
        return cov
    B, N, _ = cov.shape
    stack = empty((N, B, N), cov)
    symmetrise(cov, None, stack.transpose(1, 0, 2))
    return stack


def _times(factor: Array, stacked: Array) -> Array:
    """The stack of `factor @ C[b]`."""
    B, N = stacked.shape[-2:]
    if stacked.ndim == 3:
        return matmul(factor, stacked.reshape(N, B * N)).reshape(len(factor), B, N)
    out = empty((len(factor), B, N), stacked)
    return array_module(out).multiply(factor[:, None], stacked, out=out)
