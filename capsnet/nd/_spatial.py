"""MXNet's operators over one to three spatial axes. All run on the two-dimensional kernels."""

from collections.abc import Callable, Sequence
from functools import partial

from capsnet.nd import _layers
from capsnet.nd._array import NDArray, Shape
from capsnet.nd._op import as_tuple, op
from capsnet.nd._operators import check_bias, check_stated
from capsnet.nd._padding import pad_axis
from capsnet.nd._pooling import Window, avg_pool, max_pool
from capsnet.nd._reductions import argmax, mean
from capsnet.nd._shapes import repeat

_LAYOUTS = {3: "NCW", 4: "NCHW", 5: "NCDHW"}


def _check_layout(data: NDArray, layout: str | None) -> None:
    if data.ndim not in _LAYOUTS:
        raise ValueError(f"expected a batch with channels and 1 to 3 more axes, got {data.shape}")
    if layout not in (None, _LAYOUTS[data.ndim]):
        raise ValueError(
            f"the only layout for shape {data.shape} is {_LAYOUTS[data.ndim]!r}, got {layout!r}. "
            "Transpose the array."
        )


def _per_axis(name: str, given: Shape | None, data: NDArray, least: int) -> tuple[int, int, int]:
    """A setting for the depth, the rows and the columns. What is left out gets `least`."""
    count = data.ndim - 2
    sizes = (() if given is None else as_tuple(given)) or (least,) * count
    if len(sizes) != count or min(sizes) < least:
        raise ValueError(
            f"{name} must be {count} integers of {least} or more for an array of shape "
            f"{data.shape}, got {given}"
        )
    depth, rows, columns = (least,) * (3 - count) + sizes
    return depth, rows, columns


def _check_weight(data: NDArray, weight: NDArray, kernel: Shape | None) -> None:
    if weight.ndim != data.ndim:
        raise ValueError(f"expected a weight of {data.ndim} axes, got shape {weight.shape}")
    check_stated("kernel", None if kernel is None else as_tuple(kernel), weight.shape[2:], weight)


def _by_plane(function: Callable[[NDArray], NDArray], volumes: NDArray) -> NDArray:
    """`function` of images, applied to each plane of `(N, C, D, H, W)`."""
    planes = function(volumes.swapaxes(1, 2).reshape(-3, -2))
    return planes.reshape(-4, -1, volumes.shape[2], -2).swapaxes(1, 2)


def _over_depth(
    planar: Callable[..., NDArray],
    volumes: NDArray,
    taps: Sequence[NDArray],
    bias: NDArray | None,
    stride: int,
    dilation: int,
) -> NDArray:
    """Correlate padded volumes along the depth, with a planar operation for each tap."""
    starts = volumes.shape[2] - (len(taps) - 1) * dilation
    if starts < 1:
        raise ValueError("the kernel is deeper than the padded array. Use a smaller one, or pad.")

    def term(i: int) -> NDArray:
        planes = volumes[:, :, i * dilation : i * dilation + starts : stride]
        return _by_plane(lambda x: planar(x, taps[i], None if i else bias), planes)

    return sum(map(term, range(1, len(taps))), term(0))


def _planar(
    planar: Callable[..., NDArray], data: NDArray, weight: NDArray, bias: NDArray | None
) -> NDArray:
    if data.ndim == 4:
        return planar(data, weight, bias)
    return planar(data.expand_dims(2), weight.expand_dims(2), bias).squeeze(2)


@op
def Convolution(
    data: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    kernel: Shape | None = None,
    stride: Shape | None = None,
    dilate: Shape | None = None,
    pad: Shape | None = None,
    num_filter: int | None = None,
    num_group: int = 1,
    *,
    no_bias: bool = False,
    layout: str | None = None,
    workspace: int | None = None,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
) -> NDArray:
    """Cross-correlate `(N, C, *sizes)` with `weight` `(num_filter, C / num_group, *kernel)`.

    The last three options tune cuDNN in MXNet, and have no effect.
    """
    _check_layout(data, layout)
    _check_weight(data, weight, kernel)
    check_stated("num_filter", num_filter, len(weight), weight)
    check_bias(bias, no_bias)
    s, d = _per_axis("stride", stride, data, 1), _per_axis("dilate", dilate, data, 1)
    p = _per_axis("pad", pad, data, 0)
    planar = partial(
        _layers.convolution, strides=s[1:], dilation=d[1:], padding=p[1:], groups=num_group
    )
    if data.ndim < 5:
        return _planar(planar, data, weight, bias)
    taps = [weight[:, :, i] for i in range(weight.shape[2])]
    return _over_depth(planar, pad_axis(data, 2, p[0], p[0]), taps, bias, s[0], d[0])


@op
def Deconvolution(
    data: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    kernel: Shape | None = None,
    stride: Shape | None = None,
    dilate: Shape | None = None,
    pad: Shape | None = None,
    adj: Shape | None = None,
    *,
    num_filter: int | None = None,
    num_group: int = 1,
    no_bias: bool = False,
    layout: str | None = None,
    workspace: int | None = None,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
) -> NDArray:
    """The transpose of `Convolution`, with `weight` `(C, num_filter / num_group, *kernel)`.

    `adj` lengthens the far side of each axis. The last three options have no effect.
    """
    _check_layout(data, layout)
    _check_weight(data, weight, kernel)
    check_stated("num_filter", num_filter, weight.shape[1] * num_group, weight)
    check_bias(bias, no_bias)
    s, d = _per_axis("stride", stride, data, 1), _per_axis("dilate", dilate, data, 1)
    p, a = _per_axis("pad", pad, data, 0), _per_axis("adj", adj, data, 0)
    planar = partial(
        _layers.deconvolution,
        strides=s[1:],
        dilation=d[1:],
        padding=p[1:],
        output_padding=a[1:],
        groups=num_group,
    )
    if data.ndim < 5:
        return _planar(planar, data, weight, bias)
    if a[0] >= s[0]:
        raise ValueError(f"adj must be less than stride, {stride}, got {adj}")
    # Along the depth this is a correlation of the spread planes with the reversed taps.
    taps = [weight[:, :, i] for i in reversed(range(weight.shape[2]))]
    spread = pad_axis(data.expand_dims(3), 3, 0, s[0] - 1).reshape(0, 0, -3, -2)
    reach = (len(taps) - 1) * d[0]
    padded = pad_axis(spread, 2, reach, reach + a[0])
    end = max(0, padded.shape[2] - (s[0] - 1) - p[0])
    return _over_depth(planar, padded[:, :, p[0] : end], taps, bias, 1, d[0])


@op
def Pooling(
    data: NDArray,
    kernel: Shape | None = None,
    pool_type: str = "max",
    global_pool: bool = False,
    *,
    stride: Shape | None = None,
    pad: Shape | None = None,
    pooling_convention: str = "valid",
    count_include_pad: bool | None = True,
    layout: str | None = None,
    cudnn_off: bool = False,
) -> NDArray:
    """The "max" or "avg" of each window of `(N, C, *sizes)`, or with `global_pool` of each channel.

    `stride` is 1 by default. The convention "full" rounds the count of windows up.
    """
    _check_layout(data, layout)
    if pool_type not in ("max", "avg"):
        raise ValueError(f"pool_type must be 'max' or 'avg', got {pool_type!r}")
    if pooling_convention not in ("valid", "full"):
        raise ValueError(
            f"pooling_convention must be 'valid' or 'full', got {pooling_convention!r}"
        )
    if global_pool:
        return _pool_globally(data, pool_type)
    if kernel is None:
        raise ValueError("Pooling needs a kernel, or global_pool=True")
    k, s = _per_axis("kernel", kernel, data, 1), _per_axis("stride", stride, data, 1)
    p = _per_axis("pad", pad, data, 0)
    if any(margin >= size for margin, size in zip(p, k, strict=True)):
        raise ValueError(f"pad must be less than kernel, {kernel}, got {pad}")
    ceil_mode = pooling_convention == "full"

    def pool(images: NDArray, window: Window) -> NDArray:
        if pool_type == "max":
            return max_pool(images, window)
        return avg_pool(images, window, count_include_pad is None or count_include_pad)

    planar = Window(k[1:], s[1:], p[1:], ceil_mode)
    if data.ndim == 3:
        return pool(data.expand_dims(2), planar).squeeze(2)
    if data.ndim == 4:
        return pool(data, planar)
    planes = pool(data.reshape(0, -3, -2), planar)
    columns = planes.reshape(0, -4, data.shape[1], -1, -3)
    pooled = pool(columns, Window((k[0], 1), (s[0], 1), (p[0], 0), ceil_mode))
    return pooled.reshape(0, 0, 0, *planes.shape[2:])


def _pool_globally(data: NDArray, pool_type: str) -> NDArray:
    if pool_type == "avg":
        return mean(data, (0, 1), keepdims=True, exclude=True)
    pixels = data.reshape(0, 0, -1)
    # Unlike max, this gives the gradient to the first of tied pixels, as a window does.
    return pixels.pick(argmax(pixels, axis=2)).reshape(0, 0, *[1] * (data.ndim - 2))


@op
def UpSampling(
    data: NDArray,
    weight: NDArray | None = None,
    *,
    scale: int,
    sample_type: str = "nearest",
    num_filter: int | None = None,
) -> NDArray:
    """Images `scale` times as high and wide: "nearest" repeats each pixel.

    "bilinear" is a `Deconvolution` of each channel with `weight`, `(C, 1, k, k)`, where
    k = 2 · scale - scale % 2. `num_filter`, the count of channels, has no effect.
    """
    if data.ndim != 4 or scale < 1:
        raise ValueError(
            f"expected images (N, C, H, W) and a scale of 1 or more, got {data.shape} and {scale}"
        )
    if sample_type == "nearest" and weight is None:
        return repeat(repeat(data, scale, 3), scale, 2)
    if sample_type != "bilinear" or weight is None:
        raise ValueError(
            "expected sample_type 'nearest' with one array, or 'bilinear' with an array and a "
            f"weight, got {sample_type!r} with {'one' if weight is None else 'two'}"
        )
    kernel, stride, pad = ((size, size) for size in (2 * scale - scale % 2, scale, scale // 2))
    return Deconvolution(data, weight, None, kernel, stride, pad=pad, num_group=data.shape[1])
