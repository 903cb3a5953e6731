"""MXNet's operators that normalise."""

from capsnet._tape import state
from capsnet.nd import _layers
from capsnet.nd._array import Axes, NDArray
from capsnet.nd._op import check_alike, checked_axis, op


@op
def BatchNorm(
    data: NDArray,
    gamma: NDArray,
    beta: NDArray,
    moving_mean: NDArray,
    moving_var: NDArray,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    *,
    axis: int = 1,
    cudnn_off: bool = False,
) -> NDArray:
    """γ (x - mean) / √(var + eps) + β for each channel along `axis`. With `fix_gamma`, γ is 1.

    In training the statistics are the batch's and update the moving ones in place, unless
    `use_global_stats` is set. `cudnn_off` has no effect.
    """
    return _layers.batch_norm(
        data,
        0 * gamma + 1 if fix_gamma else gamma,  # still in the graph, so its gradient is not stale
        beta,
        moving_mean,
        moving_var,
        axis=axis,
        momentum=momentum,
        epsilon=eps,
        use_batch=state.training and not use_global_stats,
    )


def _standardised(data: NDArray, axes: Axes, eps: float) -> NDArray:
    centred = data - data.mean(axes, keepdims=True)
    return centred / (centred.square().mean(axes, keepdims=True) + eps).sqrt()


def _scaled(data: NDArray, gamma: NDArray, beta: NDArray, axis: int) -> NDArray:
    check_alike(data, gamma, beta)
    if not gamma.shape == beta.shape == (data.shape[axis],):
        raise ValueError(
            f"expected gamma and beta of shape {(data.shape[axis],)} for axis {axis} of "
            f"{data.shape}, got {gamma.shape} and {beta.shape}"
        )
    along_axis = (-1, *[1] * (data.ndim - 1 - axis))
    return data * gamma.reshape(along_axis) + beta.reshape(along_axis)


@op
def LayerNorm(
    data: NDArray, gamma: NDArray, beta: NDArray, axis: int = -1, eps: float = 1e-5
) -> NDArray:
    """γ (x - mean) / √(var + eps) + β, with the statistics, γ and β all along `axis`."""
    axis = checked_axis(axis, data.ndim)
    return _scaled(_standardised(data, axis, eps), gamma, beta, axis)


def _spatial_axes(data: NDArray) -> Axes:
    if data.ndim < 3:
        raise ValueError(f"expected a batch with channels and more axes, got shape {data.shape}")
    return range(2, data.ndim)


@op
def InstanceNorm(data: NDArray, gamma: NDArray, beta: NDArray, eps: float = 1e-3) -> NDArray:
    """As `BatchNorm` on `(N, C, *sizes)`, but with each example's own statistics."""
    return _scaled(_standardised(data, _spatial_axes(data), eps), gamma, beta, 1)


@op
def L2Normalization(data: NDArray, eps: float = 1e-10, mode: str = "instance") -> NDArray:
    """x / √(Σ x² + eps), summed over each "instance", its "channel" axis or its "spatial" ones."""
    if mode not in ("instance", "channel", "spatial"):
        raise ValueError(f"mode must be 'instance', 'channel' or 'spatial', got {mode!r}")
    if mode == "instance":
        total = data.square().sum(0, keepdims=True, exclude=True)
    else:
        total = data.square().sum(1 if mode == "channel" else _spatial_axes(data), keepdims=True)
    return data / (total + eps).sqrt()
