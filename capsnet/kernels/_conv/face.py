"""`convolution` and `deconvolution`: check the arguments, and translate shapes to layouts."""

from collections.abc import Sequence

from capsnet._devices import Array, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._conv.epilogue import gated
from capsnet.kernels._conv.geometry import IMAGE_ORDER, Axis, Geometry
from capsnet.kernels._conv.plan import Convolver, plan
from capsnet.kernels._kernel import Backward, Kernel, check_shape
from capsnet.kernels._memory import contiguous
from capsnet.kernels._products import has_native_products, uses_tf32

WEIGHT_ORDER = (2, 3, 1, 0)
"""A weight whose axes lie in memory in this order is used without a copy."""

_WEIGHT_AXES = (3, 2, 0, 1)  # undoes WEIGHT_ORDER

Pair = Sequence[int]


@Kernel
def convolution(
    differentiable: bool,
    /,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    strides: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    groups: int = 1,
    relu: bool = False,
    method: str = "auto",
) -> tuple[Array, Backward]:
    """Cross-correlate `x` (N, C, H, W) with `weight` (K, C / groups, h, w), and add `bias` (K,).

    `relu` applies that in the same pass. `method="direct"` rules out Winograd and Toom-Cook.
    """
    _check_options("convolution", x, weight, strides, padding, dilation, groups)
    (N, C, *sizes), (K, per_group, *taps) = x.shape, weight.shape
    if per_group * groups != C:
        raise ValueError(f"convolution: the weight takes {per_group * groups} channels, got {C}")
    check_shape("convolution", "bias", bias, (K,))
    rows, columns = map(Axis, sizes, taps, strides, padding, dilation)
    if min(rows.outputs, columns.outputs) < 1:
        least = "x".join(str(max(1, a.span(1) - 2 * a.padding)) for a in (rows, columns))
        raise ValueError(
            f"convolution: the image must be at least {least}, got {rows.size}x{columns.size}. "
            "Use a smaller kernel or more padding."
        )
    convolver = _convolver(Geometry(rows, columns, N, C, K, groups), x, method)
    x, w = x.transpose(IMAGE_ORDER), contiguous(weight.transpose(WEIGHT_ORDER))
    y = convolver.forward(x, w, bias, relu=relu)
    gate = y if relu else None

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        gy = gradients[0].transpose(IMAGE_ORDER)
        gx, gw, gbias = convolver.backward(x, w, gy, *needs, gate=gate)
        return _shaped(gx, IMAGE_ORDER), _shaped(gw, _WEIGHT_AXES), gbias

    return y.transpose(IMAGE_ORDER), backward


@Kernel
def deconvolution(
    differentiable: bool,
    /,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    strides: Pair = (1, 1),
    padding: Pair = (0, 0),
    output_padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    groups: int = 1,
    relu: bool = False,
    method: str = "auto",
) -> tuple[Array, Backward]:
    """The transpose of `convolution`: `x` (N, K, H, W) and `weight` (K, C / groups, h, w)."""
    _check_options("deconvolution", x, weight, strides, padding, dilation, groups)
    (N, K, *sizes), (channels, per_group, *taps) = x.shape, weight.shape
    if channels != K:
        raise ValueError(f"deconvolution: the weight takes {channels} channels, got {K}")
    check_shape("deconvolution", "bias", bias, (per_group * groups,))
    _check_pair("deconvolution", "output_padding", output_padding, least=0)
    rows, columns = map(_transposed_axis, sizes, taps, strides, padding, dilation, output_padding)
    convolver = _convolver(Geometry(rows, columns, N, per_group * groups, K, groups), x, method)
    x, w = x.transpose(IMAGE_ORDER), contiguous(weight.transpose(WEIGHT_ORDER))
    y = convolver.transposed(x, w, bias, relu=relu)
    gate = y if relu else None

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        gy, gbias = gated(gradients[0].transpose(IMAGE_ORDER), gate, needs[2])
        gx = convolver.forward(gy, w) if needs[0] else None
        gw = convolver.backward(gy, w, x, False, True, False)[1] if needs[1] else None
        return _shaped(gx, IMAGE_ORDER), _shaped(gw, _WEIGHT_AXES), gbias

    return _shaped(y, IMAGE_ORDER), backward


def _transposed_axis(
    inputs: int, taps: int, stride: int, padding: int, dilation: int, extra: int
) -> Axis:
    """The axis of the convolution that has so many outputs."""
    if extra >= stride:
        raise ValueError(
            f"deconvolution: output_padding must be less than the stride, {stride}, got {extra}"
        )
    size = (inputs - 1) * stride + (taps - 1) * dilation + 1 + extra - 2 * padding
    if min(inputs, size) < 1:
        raise ValueError(
            f"deconvolution: {inputs} pixels with a padding of {padding} leave no output. "
            "Use less padding."
        )
    return Axis(size, taps, stride, padding, dilation)


def _convolver(geometry: Geometry, like: Array, method: str) -> Convolver:
    if method not in ("auto", "direct"):
        raise ValueError(f"the convolution method must be 'auto' or 'direct', got {method!r}")
    direct = "direct" in (method, _backend.choice("CAPSNET_CONV", "auto", "direct"))
    # Toom-Cook would magnify TF32's rounding to 3%.
    direct, on_gpu = direct or uses_tf32(like), is_gpu_array(like)
    # BLAS may beat a narrow build at products, but a depthwise convolution has none.
    native = has_native_products() or (geometry.is_depthwise and bool(_backend.native()))
    return plan(geometry, direct=direct, on_gpu=on_gpu, native=native and not on_gpu)


def _check_options(
    kernel: str, x: Array, weight: Array, strides: Pair, padding: Pair, dilation: Pair, groups: int
) -> None:
    check_shape(kernel, "x", x, ("N", "C", "H", "W"))
    if weight.ndim != 4 or weight.size == 0:
        raise ValueError(f"{kernel}: weight must have four axes, none empty, got {weight.shape}")
    _check_pair(kernel, "strides", strides, least=1)
    _check_pair(kernel, "padding", padding, least=0)
    _check_pair(kernel, "dilation", dilation, least=1)
    if groups < 1 or len(weight) % groups:
        raise ValueError(f"{kernel}: groups must divide {len(weight)} channels, got {groups}")


def _check_pair(kernel: str, name: str, pair: Pair, *, least: int) -> None:
    if len(pair) != 2 or min(pair) < least:
        raise ValueError(f"{kernel}: {name} must be two integers of {least} or more, got {pair}")


def _shaped(array: Array | None, axes: tuple[int, ...]) -> Array | None:
    return None if array is None else array.transpose(axes)
