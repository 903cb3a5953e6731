"""The dense layer, the look-up table, and layers that only drop, move or pad values."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet import autograd, nd
from capsnet.gluon._hybrid import HybridBlock
from capsnet.gluon._parameter import Init
from capsnet.gluon.nn._options import activation_named, check_images, whole
from capsnet.nd import NDArray, _layers
from capsnet.nd._array import DType, Shape


class Dense(HybridBlock):
    """activation(x Wᵀ + b), with `weight` of shape `(units, in_units)`.

    `(B, ...)` → `(B, units)`, or with `flatten=False`, `(..., in_units)` → `(..., units)`.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: DType = "float32",
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_units: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self._flatten = flatten
        self._act_type = activation
        self._activation = None if activation is None else activation_named(activation)
        shape = (whole("units", units, 1), whole("in_units", in_units, 0))
        self.weight = self.params.get(
            "weight", shape=shape, dtype=dtype, init=weight_initializer, allow_deferred_init=True
        )
        self.bias = (
            self.params.get("bias", shape=units, dtype=dtype, init=bias_initializer)
            if use_bias
            else None
        )

    def infer_shape(self, x: NDArray) -> None:
        self.weight.shape = (0, math.prod(x.shape[1:]) if self._flatten else x.shape[-1])

    def hybrid_forward(
        self, F: Any, x: NDArray, weight: NDArray, bias: NDArray | None = None
    ) -> NDArray:
        relu = self._activation is nd.relu
        y = _layers.dense(x, weight, bias, self._flatten, relu)
        return y if self._activation is None or relu else self._activation(y)

    def _settings(self) -> str:
        units, inputs = self.weight.shape
        activation = "linear" if self._activation is None else f"Activation({self._act_type})"
        return f"{inputs or None} -> {units}, {activation}"


class Embedding(HybridBlock):
    """For each index, that row of `weight`, `(input_dim, output_dim)`: `(...)` → `(..., n)`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DType = "float32",
        weight_initializer: Init = None,
        sparse_grad: bool = False,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        if sparse_grad:
            raise NotImplementedError("capsnet has no sparse arrays. Leave sparse_grad out.")
        self.weight = self.params.get(
            "weight",
            shape=(whole("input_dim", input_dim, 1), whole("output_dim", output_dim, 1)),
            dtype=dtype,
            init=weight_initializer,
        )

    def hybrid_forward(self, F: Any, x: NDArray, weight: NDArray) -> NDArray:
        return nd.Embedding(x, weight)

    def _settings(self) -> str:
        return "{} -> {}, {}".format(*self.weight.shape, self.weight._dtype)


class Dropout(HybridBlock):
    """In training mode, zeroes each element with probability `rate` and rescales the rest.

    All elements along `axes` share one draw. Srivastava et al. (2014).
    """

    def __init__(self, rate: float, axes: Sequence[int] = (), **block: Any) -> None:
        super().__init__(**block)
        if not 0 <= rate < 1:
            raise ValueError(f"rate must be at least 0 and below 1, got {rate}")
        self._rate, self._axes = float(rate), tuple(axes)

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        if self._rate and autograd.is_training():
            return _layers.dropout(x, self._rate, self._axes)
        return x.reshape_like(x)  # a copy, unless x is recorded and so cannot be written to

    def _settings(self) -> str:
        return f"p = {self._rate}, axes={self._axes}"


class Flatten(HybridBlock):
    """`(B, ...)` → `(B, n)`."""

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return nd.flatten(x)


class ReflectionPad2D(HybridBlock):
    """Images mirrored about their edges, by `padding` pixels or by `nd.pad`'s eight widths."""

    def __init__(self, padding: Shape = 0, **block: Any) -> None:
        super().__init__(**block)
        widths = padding if isinstance(padding, Sequence) else (0,) * 4 + (padding,) * 4
        self._widths = tuple(whole("padding", width, 0) for width in widths)
        if len(self._widths) != 8:
            raise ValueError(f"padding must be one integer, or two for each axis, got {padding}")

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        check_images(x)
        return nd.pad(x, "reflect", self._widths)
