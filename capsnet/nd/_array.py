"""NDArray. Its methods only forward to the ops, which live in the modules beside this one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from capsnet._absent import check_dense
from capsnet._devices import Array, Context, context_of, is_gpu_array, to_host, using
from capsnet._tape import Node
from capsnet.nd._methods import OpMethods

Axes: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = int | Sequence[int]
DType: TypeAlias = Any
"""Whatever `numpy.dtype` accepts."""


class NDArray(OpMethods):
    """An array on the CPU or a GPU that can take part in differentiation.

    `NDArray(raw)` wraps a NumPy or CuPy array without a copy, and `.raw` gives it back.
    As in MXNet there are no arrays of zero dimensions: a single number has shape `(1,)`.
    """

    __slots__ = ("__weakref__", "_node", "_take", "raw")
    # Makes `numpy_scalar * x` call our operator.
    __array_priority__ = 1000.0

    def __init__(self, raw: Array) -> None:
        self.raw: Array = raw if raw.ndim else raw.reshape(1)
        self._node: Node | None = None
        # The last recording in which a recorded op used this array as a constant.
        self._take = -1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.shape

    @property
    def size(self) -> int:
        return self.raw.size

    @property
    def ndim(self) -> int:
        return self.raw.ndim

    @property
    def dtype(self) -> DType:
        """The NumPy scalar type, such as `numpy.float32`."""
        return self.raw.dtype.type

    @property
    def context(self) -> Context:
        return context_of(self.raw)

    ctx = context

    @property
    def stype(self) -> str:
        """Always "default", which is dense."""
        return "default"

    def __repr__(self) -> str:
        return f"\n{self.asnumpy()}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"

    def __len__(self) -> int:
        return len(self.raw)

    def __iter__(self) -> Iterator[NDArray]:
        return (self[i] for i in range(len(self)))

    # Leaving the framework

    def asnumpy(self) -> Array:
        """A C-contiguous NumPy copy."""
        return self.raw.get() if is_gpu_array(self.raw) else self.raw.copy()

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ValueError(f"expected an array of one element, got shape {self.shape}")
        return to_host(self.raw).flat[0]

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __bool__(self) -> bool:
        return bool(self.size and self.asscalar())

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> Array:
        if copy is False and is_gpu_array(self.raw):
            raise ValueError(f"an array on {self.context} cannot become NumPy's without a copy")
        return np.array(to_host(self.raw), dtype=dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        # CuPy orders the consumer after the current device's stream.
        with using(self.context):
            return self.raw.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.raw.__dlpack_device__()

    def wait_to_read(self) -> None:
        """Wait until the device has computed this array."""
        if is_gpu_array(self.raw):
            self.raw.device.synchronize()

    # Copies

    def astype(self, dtype: DType, copy: bool = True) -> NDArray:
        return self if not copy and self.raw.dtype == dtype else _copies.cast(self, dtype)

    def copy(self) -> NDArray:
        return _copies.cast(self, self.raw.dtype)

    def tostype(self, stype: str) -> NDArray:
        """A copy. The only `stype` is "default"."""
        check_dense(stype)
        return self.copy()

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy to a device, or into an array of the same shape on any device."""
        return _copies.copy_to(self, other)

    def as_in_context(self, context: Context) -> NDArray:
        """This array if it is on `context` already, or else a copy there."""
        return self if self.context == context else self.copyto(context)

    def __copy__(self) -> NDArray:
        return _gradients.duplicate(self)

    def __deepcopy__(self, memo: object) -> NDArray:
        return _gradients.duplicate(self)

    # Gradients

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Make this array a leaf of the graph, with a zeroed `.grad` for `backward` to fill."""
        check_dense(stype)
        _gradients.attach(self, None, grad_req)

    @property
    def grad(self) -> NDArray | None:
        return self._node.grad if isinstance(self._node, _gradients.Variable) else None

    def detach(self) -> NDArray:
        """The same memory, outside the graph."""
        return NDArray(self.raw)

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Fill the leaves' `.grad`. Without `out_grad` this differentiates the array's sum."""
        _gradients.backward([self], [out_grad], retain_graph, train_mode)

    # Indexing and operators

    def __getitem__(self, key: Any) -> NDArray:
        return _indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _indexing.set_item(self, key, value)

    def __neg__(self) -> NDArray:
        return _unary.negative(self)

    def __abs__(self) -> NDArray:
        return _unary.abs(self)

    def __add__(self, other: Operand) -> NDArray:
        return _binary.add(self, other)

    def __sub__(self, other: Operand) -> NDArray:
        return _binary.subtract(self, other)

    def __rsub__(self, other: float) -> NDArray:
        return _binary.subtract(other, self)

    def __mul__(self, other: Operand) -> NDArray:
        return _binary.multiply(self, other)

    def __truediv__(self, other: Operand) -> NDArray:
        return _binary.divide(self, other)

    def __rtruediv__(self, other: float) -> NDArray:
        return _binary.divide(other, self)

    def __mod__(self, other: Operand) -> NDArray:
        return _binary.modulo(self, other)

    def __rmod__(self, other: float) -> NDArray:
        return _binary.modulo(other, self)

    def __pow__(self, other: Operand) -> NDArray:
        return _binary.power(self, other)

    def __rpow__(self, other: float) -> NDArray:
        return _binary.power(other, self)

    def __matmul__(self, other: NDArray) -> NDArray:
        return _products.matmul(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __iadd__(self, other: Operand) -> NDArray:
        return _binary.in_place(_binary.add, self, other)

    def __isub__(self, other: Operand) -> NDArray:
        return _binary.in_place(_binary.subtract, self, other)

    def __imul__(self, other: Operand) -> NDArray:
        return _binary.in_place(_binary.multiply, self, other)

    def __itruediv__(self, other: Operand) -> NDArray:
        return _binary.in_place(_binary.divide, self, other)

    def __eq__(self, other: Any) -> NDArray:  # type: ignore[override]
        return NotImplemented if other is None else _binary.equal(self, other)

    def __ne__(self, other: Any) -> NDArray:  # type: ignore[override]
        return NotImplemented if other is None else _binary.not_equal(self, other)

    def __gt__(self, other: Operand) -> NDArray:
        return _binary.greater(self, other)

    def __ge__(self, other: Operand) -> NDArray:
        return _binary.greater_equal(self, other)

    def __lt__(self, other: Operand) -> NDArray:
        return _binary.lesser(self, other)

    def __le__(self, other: Operand) -> NDArray:
        return _binary.lesser_equal(self, other)

    __hash__ = object.__hash__


Operand: TypeAlias = NDArray | float


# These modules need NDArray to exist, and its methods need them only when called.
from capsnet.nd import (  # noqa: E402
    _binary,
    _copies,
    _gradients,
    _indexing,
    _products,
    _unary,
)
