"""Convolution layers."""

from typing import Any

from capsnet import nd
from capsnet.gluon._parameter import Init
from capsnet.gluon.nn._options import activation_named, whole
from capsnet.gluon.nn._spatial import Spatial
from capsnet.kernels._conv import WEIGHT_ORDER
from capsnet.nd import NDArray, _layers
from capsnet.nd._array import Shape

# The names that the operators in `nd` have for the kernel's options.
_OPERATOR_NAMES = {
    "strides": "stride",
    "padding": "pad",
    "dilation": "dilate",
    "groups": "num_group",
    "output_padding": "adj",
}


class Convolution(Spatial):
    """Images go straight to the kernel, which applies a ReLU too; other ranks go through `nd`."""

    _kernel = staticmethod(_layers.convolution)
    _operator: Any = staticmethod(nd.Convolution)

    def __init__(
        self,
        channels: int,
        kernel_size: Shape,
        strides: Shape = 1,
        padding: Shape = 0,
        dilation: Shape = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        *,
        method: str = "auto",
        **block: Any,
    ) -> None:
        super().__init__(layout, **block)
        self._is_planar = self._layout == "NCHW"
        if method not in ("auto", "direct") or (method != "auto" and not self._is_planar):
            raise ValueError(f"method must be 'auto' or 'direct' (only in 2-D), got {method!r}")
        self._channels, self._groups = whole("channels", channels, 1), whole("groups", groups, 1)
        self._kernel_size = self._sizes("kernel_size", kernel_size, 1)
        self._method, self._act_type = method, activation
        self._activation = None if activation is None else activation_named(activation)
        self._options: dict[str, Any] = {
            "strides": self._sizes("strides", strides, 1),
            "padding": self._sizes("padding", padding, 0),
            "dilation": self._sizes("dilation", dilation, 1),
            "groups": self._groups,
        }
        self.weight = self.params.get(
            "weight",
            shape=self._weight_shape(whole("in_channels", in_channels, 0)),
            init=weight_initializer,
            allow_deferred_init=True,
            order=WEIGHT_ORDER if self._is_planar else None,
        )
        self.bias = (
            self.params.get("bias", shape=channels, init=bias_initializer) if use_bias else None
        )

    def _alias(self) -> str:
        return "conv"

    def _weight_shape(self, inputs: int) -> tuple[int, ...]:
        if inputs % self._groups or self._channels % self._groups:
            raise ValueError(
                f"groups must divide the input and output channels, "
                f"{inputs or 'unknown'} and {self._channels}, got {self._groups}"
            )
        full, grouped = self._channel_axes(inputs)
        return (full, grouped // self._groups, *self._kernel_size)

    def _channel_axes(self, inputs: int) -> tuple[int, int]:
        """The channel counts in the order of the weight's first two axes."""
        return self._channels, inputs

    def infer_shape(self, x: NDArray) -> None:
        self._check(x)
        self.weight.shape = self._weight_shape(x.shape[1])

    def _inputs(self) -> int:
        return self.weight.shape[1] * self._groups

    def hybrid_forward(
        self, F: Any, x: NDArray, weight: NDArray, bias: NDArray | None = None
    ) -> NDArray:
        relu = self._is_planar and self._act_type == "relu"
        if self._is_planar:
            y = self._kernel(x, weight, bias, relu=relu, method=self._method, **self._options)
        else:
            self._check(x)
            options = {_OPERATOR_NAMES[name]: value for name, value in self._options.items()}
            y = self._operator(x, weight, bias, **options)
        return y if self._activation is None or relu else self._activation(y)

    def _settings(self) -> str:
        options = self._options
        parts = [f"{self._inputs() or None} -> {self._channels}"]
        parts += [f"kernel_size={self._kernel_size}", f"stride={options['strides']}"]
        for name, usual in (("padding", 0), ("dilation", 1), ("output_padding", 0)):
            if set(options.get(name, ())) - {usual}:
                parts.append(f"{name}={options[name]}")
        parts += [f"groups={self._groups}"] * (self._groups > 1)
        parts += ["bias=False"] * (self.bias is None)
        return ", ".join(parts + [f"Activation({self._act_type})"] * bool(self._act_type))


class Conv1D(Convolution):
    """`Conv2D` for sequences, `(N, C, W)`."""

    _layout = "NCW"


class Conv2D(Convolution):
    """Cross-correlation, `(N, C, H, W)` → `(N, channels, H', W')`, then the activation.

    H' = (H + 2 · padding - dilation · (kernel_size - 1) - 1) // strides + 1, and `weight` has the
    shape `(channels, C / groups, h, w)`. `method="auto"` picks the fastest of Winograd, Toom-Cook
    and the direct method from the shapes; "direct" always takes the last, which rounds less.
    """

    _layout = "NCHW"


class Conv3D(Convolution):
    """`Conv2D` for volumes, `(N, C, D, H, W)`."""

    _layout = "NCDHW"


class _Transposed(Convolution):
    _kernel = staticmethod(_layers.deconvolution)
    _operator = staticmethod(nd.Deconvolution)

    def __init__(
        self,
        channels: int,
        kernel_size: Shape,
        strides: Shape = 1,
        padding: Shape = 0,
        output_padding: Shape = 0,
        dilation: Shape = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        *,
        method: str = "auto",
        **block: Any,
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, layout
        weights = use_bias, weight_initializer, bias_initializer, in_channels
        super().__init__(channels, *geometry, activation, *weights, method=method, **block)
        self._options["output_padding"] = self._sizes("output_padding", output_padding, 0)

    def _channel_axes(self, inputs: int) -> tuple[int, int]:
        return inputs, self._channels

    def _inputs(self) -> int:
        return self.weight.shape[0]


class Conv1DTranspose(_Transposed):
    """`Conv2DTranspose` for sequences, `(N, C, W)`."""

    _layout = "NCW"


class Conv2DTranspose(_Transposed):
    """The transpose of `Conv2D`, which enlarges images, then the activation.

    H' = (H - 1) · strides - 2 · padding + dilation · (kernel_size - 1) + 1 + output_padding, and
    `weight` has the shape `(C, channels / groups, h, w)`.
    """

    _layout = "NCHW"


class Conv3DTranspose(_Transposed):
    """`Conv2DTranspose` for volumes, `(N, C, D, H, W)`."""

    _layout = "NCDHW"
