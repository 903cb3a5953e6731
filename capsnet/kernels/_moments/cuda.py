"""The CUDA body of the moment kernels: the launches. kernels/moments/squares.cuh has the method."""

from capsnet._devices import Array
from capsnet.kernels._kernel import Backward
from capsnet.kernels._launcher import CudaKernel, Strided, ceil_div, dense
from capsnet.kernels._memory import empty
from capsnet.kernels._moments.linear import Arrays, Passes, by_products

_SYMMETRISE = CudaKernel("moments/symmetrise.cu", "symmetrise")
_ADD_PRODUCT = CudaKernel("moments/remainder.cu", "add_product")
_ADD_BIASES = CudaKernel("moments/remainder.cu", "add_biases")
_UNITS = CudaKernel("moments/units.cu", "unit_moments")
_UNITS_GRADIENT = CudaKernel("moments/units.cu", "unit_moments_gradient")
_PAIRS = CudaKernel("moments/pairs.cu", "pair_moments")
_PAIRS_GRADIENT = CudaKernel("moments/pairs.cu", "pair_moments_gradient")

_SIDE = 16
_THREADS = _SIDE * _SIDE


def linear(layer: Arrays, full: bool) -> tuple[tuple[Array, Array], Backward]:
    layer = [a if a is None or a.ndim == 3 else dense(a) for a in layer]
    return by_products(layer, full, Passes(symmetrise, add_product, add_biases))


def symmetrise(x: Array, diagonal: Array | None, out: Array) -> None:
    _SYMMETRISE.launch(
        blocks=_blocks_for_squares(x),
        threads=_THREADS,
        inputs=(Strided(x), diagonal),
        outputs=(Strided(out),),
        scalars=(x.shape[1],),
    )


def add_product(base: Array | None, scale: float, a: Array, b: Array, out: Array) -> None:
    _ADD_PRODUCT.launch(
        blocks=ceil_div(out.size, _THREADS),
        threads=_THREADS,
        inputs=(a, b, base),
        outputs=(out,),
        scalars=(scale, out.size),
    )


def add_biases(mean: Array, var: Array, bias_mean: Array | None, bias_var: Array | None) -> None:
    _ADD_BIASES.launch(
        blocks=ceil_div(mean.size, _THREADS),
        threads=_THREADS,
        inputs=(bias_mean, bias_var),
        outputs=(mean, var),
        scalars=(mean.size, mean.shape[1]),
    )


def activation(mean: Array, cov: Array, step: bool) -> tuple[Array, Array]:
    outputs = empty(mean.shape, mean), empty(cov.shape, cov)
    if cov.ndim == 3:
        kernel, blocks, size = _PAIRS, _blocks_for_squares(cov), mean.shape[1]
    else:
        kernel, blocks, size = _UNITS, ceil_div(mean.size, _THREADS), mean.size
    kernel.launch(
        step, blocks=blocks, threads=_THREADS, inputs=(mean, cov), outputs=outputs, scalars=(size,)
    )
    return outputs


def activation_gradient(
    mean: Array, cov: Array, gmean: Array, gcov: Array, step: bool
) -> tuple[Array, Array]:
    mean, cov, gcov = dense(mean), dense(cov), dense(gcov)
    outputs = empty(mean.shape, mean), empty(cov.shape, cov)
    (B, H), squares, shares = mean.shape, 0, None
    if cov.ndim == 3:
        squares = ceil_div(H, _SIDE)
        shares = empty((B, squares, 2, H), mean)
        _PAIRS_GRADIENT.launch(
            step,
            blocks=_blocks_for_squares(cov),
            threads=_THREADS,
            inputs=(mean, cov, gcov),
            outputs=(outputs[1], shares),
            scalars=(H,),
        )
    _UNITS_GRADIENT.launch(
        step,
        blocks=ceil_div(B * H, _THREADS),
        threads=_THREADS,
        inputs=(mean, cov, gmean, gcov, shares),
        outputs=outputs,
        scalars=(B * H, H, squares),
    )
    return outputs


def _blocks_for_squares(matrices: Array) -> int:
    squares = ceil_div(matrices.shape[1], _SIDE)
    return len(matrices) * squares * (squares + 1) // 2
