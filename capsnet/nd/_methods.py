"""The ops that NDArray also offers as methods. Each only forwards to the function of its name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from capsnet import nd  # still being imported, and needed only when a method is called

if TYPE_CHECKING:
    from capsnet.nd._array import Axes, DType, NDArray, Shape


def _one_or_many(arguments: Any) -> Sequence[int]:
    """Read both `f((2, 3))` and `f(2, 3)`."""
    if len(arguments) == 1 and isinstance(arguments[0], (tuple, list, np.ndarray)):
        return tuple(arguments[0])
    return arguments


class OpMethods:
    __slots__ = ()

    @property
    def T(self: Any) -> NDArray:
        return nd.transpose(self)

    def reshape(
        self: Any, *sizes: Shape, shape: Shape | None = None, reverse: bool = False
    ) -> NDArray:
        """As `nd.reshape`, but a view. The sizes may also be given one by one."""
        codes = _one_or_many(sizes) if shape is None else shape
        return nd._shapes.reshape_view(self, codes, reverse)

    def reshape_like(self: Any, rhs: NDArray) -> NDArray:
        return nd.reshape_like(self, rhs)

    def transpose(self: Any, *order: Shape, axes: Sequence[int] | None = None) -> NDArray:
        """As `nd.transpose`; the axes may also be given one by one."""
        return nd.transpose(self, _one_or_many(order) if axes is None else axes)

    def swapaxes(self: Any, dim1: int = 0, dim2: int = 0) -> NDArray:
        return nd.swapaxes(self, dim1, dim2)

    def flatten(self: Any) -> NDArray:
        return nd.flatten(self)

    def expand_dims(self: Any, axis: int) -> NDArray:
        return nd.expand_dims(self, axis)

    def squeeze(self: Any, axis: Axes = None) -> NDArray:
        return nd.squeeze(self, axis)

    def broadcast_to(self: Any, shape: Sequence[int]) -> NDArray:
        return nd.broadcast_to(self, shape)

    def broadcast_like(self: Any, other: NDArray) -> NDArray:
        return nd.broadcast_like(self, other)

    def broadcast_axes(self: Any, axis: Shape, size: Shape) -> NDArray:
        return nd.broadcast_axis(self, axis, size)

    def tile(self: Any, reps: Shape) -> NDArray:
        return nd.tile(self, reps)

    def repeat(self: Any, repeats: int, axis: int | None = None) -> NDArray:
        return nd.repeat(self, repeats, axis)

    def split(self: Any, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Any:
        return nd.split(self, num_outputs, axis, squeeze_axis)

    def pad(self: Any, mode: str, pad_width: Sequence[int], constant_value: float = 0) -> NDArray:
        return nd.pad(self, mode, pad_width, constant_value)

    def flip(self: Any, axis: Shape) -> NDArray:
        return nd.flip(self, axis)

    def diag(self: Any, k: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
        return nd.diag(self, k, axis1, axis2)

    def slice(
        self: Any,
        begin: int | Sequence[int | None],
        end: int | Sequence[int | None],
        step: int | Sequence[int | None] = (),
    ) -> NDArray:
        return nd.slice(self, begin, end, step)

    def slice_like(self: Any, shape_like: NDArray, axes: Shape = ()) -> NDArray:
        return nd.slice_like(self, shape_like, axes)

    def slice_axis(self: Any, axis: int, begin: int, end: int | None) -> NDArray:
        return nd.slice_axis(self, axis, begin, end)

    def take(self: Any, indices: NDArray, axis: int = 0, mode: str = "clip") -> NDArray:
        return nd.take(self, indices, axis, mode)

    def pick(
        self: Any, index: NDArray, axis: int = -1, keepdims: bool = False, mode: str = "clip"
    ) -> NDArray:
        return nd.pick(self, index, axis, keepdims, mode)

    def one_hot(
        self: Any, depth: int, on_value: float = 1, off_value: float = 0, dtype: DType = None
    ) -> NDArray:
        return nd.one_hot(self, depth, on_value, off_value, dtype)

    def sum(self: Any, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
        return nd.sum(self, axis, keepdims, exclude)

    def nansum(
        self: Any, axis: Axes = None, keepdims: bool = False, exclude: bool = False
    ) -> NDArray:
        return nd.nansum(self, axis, keepdims, exclude)

    def mean(
        self: Any, axis: Axes = None, keepdims: bool = False, exclude: bool = False
    ) -> NDArray:
        return nd.mean(self, axis, keepdims, exclude)

    def prod(
        self: Any, axis: Axes = None, keepdims: bool = False, exclude: bool = False
    ) -> NDArray:
        return nd.prod(self, axis, keepdims, exclude)

    def max(self: Any, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
        return nd.max(self, axis, keepdims, exclude)

    def min(self: Any, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
        return nd.min(self, axis, keepdims, exclude)

    def norm(self: Any, ord: int = 2, axis: Axes = None, keepdims: bool = False) -> NDArray:
        return nd.norm(self, ord, axis, keepdims)

    def argmax(self: Any, axis: int | None = None, keepdims: bool = False) -> NDArray:
        return nd.argmax(self, axis, keepdims)

    def argmin(self: Any, axis: int | None = None, keepdims: bool = False) -> NDArray:
        return nd.argmin(self, axis, keepdims)

    def sort(self: Any, axis: int | None = -1, is_ascend: bool = True) -> NDArray:
        return nd.sort(self, axis, is_ascend)

    def argsort(
        self: Any, axis: int | None = -1, is_ascend: bool = True, dtype: DType = None
    ) -> NDArray:
        return nd.argsort(self, axis, is_ascend, dtype)

    def topk(
        self: Any,
        axis: int | None = -1,
        k: int = 1,
        ret_typ: str = "indices",
        is_ascend: bool = False,
        dtype: DType = None,
    ) -> Any:
        return nd.topk(self, axis, k, ret_typ, is_ascend, dtype)

    def softmax(self: Any, axis: int = -1, temperature: float | None = None) -> NDArray:
        return nd.softmax(self, axis, temperature)

    def log_softmax(self: Any, axis: int = -1, temperature: float | None = None) -> NDArray:
        return nd.log_softmax(self, axis, temperature)

    def clip(self: Any, a_min: float, a_max: float) -> NDArray:
        return nd.clip(self, a_min, a_max)

    def abs(self: Any) -> NDArray:
        return nd.abs(self)

    def square(self: Any) -> NDArray:
        return nd.square(self)

    def sqrt(self: Any) -> NDArray:
        return nd.sqrt(self)

    def exp(self: Any) -> NDArray:
        return nd.exp(self)

    def log(self: Any) -> NDArray:
        return nd.log(self)

    def relu(self: Any) -> NDArray:
        return nd.relu(self)

    def sigmoid(self: Any) -> NDArray:
        return nd.sigmoid(self)

    def tanh(self: Any) -> NDArray:
        return nd.tanh(self)

    def sign(self: Any) -> NDArray:
        return nd.sign(self)

    def floor(self: Any) -> NDArray:
        return nd.floor(self)

    def ceil(self: Any) -> NDArray:
        return nd.ceil(self)

    def round(self: Any) -> NDArray:
        return nd.round(self)

    def rsqrt(self: Any) -> NDArray:
        return nd.rsqrt(self)

    def reciprocal(self: Any) -> NDArray:
        return nd.reciprocal(self)

    def log1p(self: Any) -> NDArray:
        return nd.log1p(self)

    def log2(self: Any) -> NDArray:
        return nd.log2(self)

    def log10(self: Any) -> NDArray:
        return nd.log10(self)

    def expm1(self: Any) -> NDArray:
        return nd.expm1(self)

    def sin(self: Any) -> NDArray:
        return nd.sin(self)

    def cos(self: Any) -> NDArray:
        return nd.cos(self)

    def tan(self: Any) -> NDArray:
        return nd.tan(self)

    def arctan(self: Any) -> NDArray:
        return nd.arctan(self)

    def zeros_like(self: Any) -> NDArray:
        return nd.zeros_like(self)

    def ones_like(self: Any) -> NDArray:
        return nd.ones_like(self)
