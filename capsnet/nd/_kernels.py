"""The fused kernels as differentiable ops."""

from collections.abc import Sequence
from typing import Any

from capsnet import kernels
from capsnet._devices import Array
from capsnet.kernels import _lstm
from capsnet.kernels._em import face as _em
from capsnet.kernels._kernel import completed, unwrapped
from capsnet.nd._array import NDArray
from capsnet.nd._op import check_alike, is_tracked, op, track, track_many


def call_kernel(kernel: Any, inputs: Sequence[NDArray | None], **options: Any) -> Any:
    """Run a kernel. `inputs` has every array parameter.

    Of several results only the first carries a gradient.
    """
    check_alike(*inputs)  # type: ignore[arg-type]
    raws = [None if x is None else x.raw for x in inputs]
    result, backward = unwrapped(kernel, is_tracked(*inputs), raws, options)
    value, *extras = result if isinstance(result, tuple) else (result,)
    shape, like, no_gradients = value.shape, raws[0], [None] * len(extras)

    def pullback(g: Array, needs: Sequence[bool]) -> Sequence[Array]:
        return backward(completed([g, *no_gradients], shape, like), needs)

    tracked = track(value, inputs, pullback)
    return (tracked, *map(NDArray, extras)) if extras else tracked


def _call_pair(
    kernel: Any, inputs: Sequence[NDArray | None], **options: Any
) -> tuple[NDArray, NDArray]:
    """Run a kernel whose two results both carry gradients. `inputs` has every array parameter."""
    check_alike(*inputs)  # type: ignore[arg-type]
    raws = [None if x is None else x.raw for x in inputs]
    results, backward = unwrapped(kernel, True, raws, options)
    shape, like = results[0].shape, raws[0]
    first, second = track_many(
        results, inputs, lambda gs, needs: backward(completed(gs, shape, like), needs)
    )
    return first, second


@op
def squash(s: NDArray, *, axis: int = -1) -> NDArray:
    """Each vector along `axis` scaled to the length |s|² / (1 + |s|²). See `kernels.squash`."""
    return call_kernel(kernels.squash, (s,), axis=axis)


@op
def dynamic_routing(
    u: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    *,
    iterations: int = 3,
    leaky: bool = False,
    detach: bool = False,
    return_couplings: bool = False,
) -> Any:
    """`(B, I, K)`, `(I, J, D, K)`, `(J, D)` → `(B, J, D)`. See `kernels.dynamic_routing`."""
    return call_kernel(
        kernels.dynamic_routing,
        (u, weight, bias),
        iterations=iterations,
        leaky=leaky,
        detach=detach,
        return_couplings=return_couplings,
    )


@op
def route_votes(
    votes: NDArray,
    bias: NDArray | None = None,
    *,
    iterations: int = 3,
    leaky: bool = False,
    detach: bool = False,
    return_couplings: bool = False,
) -> Any:
    """`(B, I, J, D)`, `(J, D)` → `(B, J, D)`. See `kernels.route_votes`."""
    return call_kernel(
        kernels.route_votes,
        (votes, bias),
        iterations=iterations,
        leaky=leaky,
        detach=detach,
        return_couplings=return_couplings,
    )


@op
def linear_moments(
    mean: NDArray,
    cov: NDArray | None,
    weight_mean: NDArray,
    weight_var: NDArray,
    bias_mean: NDArray | None = None,
    bias_var: NDArray | None = None,
    *,
    full: bool | None = None,
) -> tuple[NDArray, NDArray]:
    """The mean and covariance after a layer of uncertain weights. See `kernels.linear_moments`."""
    inputs = mean, cov, weight_mean, weight_var, bias_mean, bias_var
    return _call_pair(kernels.linear_moments, inputs, full=full)


@op
def relu_moments(mean: NDArray, cov: NDArray) -> tuple[NDArray, NDArray]:
    """The mean and covariance of a Gaussian after ReLU. See `kernels.relu_moments`."""
    return _call_pair(kernels.relu_moments, (mean, cov))


@op
def heaviside_moments(mean: NDArray, cov: NDArray) -> tuple[NDArray, NDArray]:
    """The mean and covariance of a Gaussian after a step. See `kernels.heaviside_moments`."""
    return _call_pair(kernels.heaviside_moments, (mean, cov))


@op
def soft_crop(
    image: NDArray, location: NDArray, scale: NDArray, *, size: Sequence[int], cutoff: float = 6.0
) -> NDArray:
    """`(B, C, *N)`, `(B, d)`, `(B, d)` → the glimpses `(B, C, *size)`. See `kernels.soft_crop`."""
    return call_kernel(kernels.soft_crop, (image, location, scale), size=size, cutoff=cutoff)


@op
def lstm_gates(sums: NDArray, memory: NDArray) -> tuple[NDArray, NDArray]:
    """An LSTM's next h and c, from its gates' sums `(B, 4H)` and the last c."""
    return _call_pair(_lstm.lstm_gates, (sums, memory))


@op
def em_routing(
    poses: NDArray,
    activations: NDArray,
    weight: NDArray,
    beta_a: NDArray,
    beta_u: NDArray,
    **options: Any,
) -> tuple[NDArray, NDArray]:
    """The poses and activations of a grid of matrix capsules. See `kernels._em.face`."""
    return _call_pair(_em.em_routing, (poses, activations, weight, beta_a, beta_u), **options)


def em_couplings(*inputs: NDArray, **options: Any) -> NDArray:
    """The last assignments of `em_routing` on the same arguments. They carry no gradient."""
    return call_kernel(_em.em_routing, inputs, return_couplings=True, **options)[2]
