"""A named array that a block owns and a trainer updates."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from capsnet import init as initializers
from capsnet import nd
from capsnet._absent import check_dense
from capsnet._devices import (
    Array,
    Context,
    cpu,
    current_context,
    module_for,
    to_context,
    to_host,
    using,
)
from capsnet.nd import NDArray
from capsnet.nd._array import DType, Shape
from capsnet.nd._creation import checked_context, checked_dtype
from capsnet.nd._gradients import Variable, check_grad_req
from capsnet.nd._op import as_tuple, check_writable

Init: TypeAlias = initializers.Initializer | str | None
Devices: TypeAlias = Context | Sequence[Context] | None


class DeferredInitializationError(RuntimeError):
    """A parameter's values were asked for before its shape was known."""


def one_device(ctx: Any) -> Context | None:
    """The usable device that `ctx` names. Gluon programs often give a list of one."""
    if isinstance(ctx, list | tuple):
        if len(ctx) != 1:
            raise ValueError(
                f"a parameter lives on one device, got {list(ctx)}. To train on several, start a "
                "process for each with mpiexec, and give the Trainer distributed=True."
            )
        ctx = ctx[0]
    if ctx is None:
        return None
    device = checked_context(ctx)
    module_for(device)
    return device


class Parameter:
    """An array of weights with its gradient.

    A 0 in `shape` is a size not yet known. With `allow_deferred_init`, `initialize` then waits
    until the whole shape is assigned. `init` wins over the initialiser given to the block.
    `lr_mult` and `wd_mult` scale the optimiser's rate and decay. `order` lists the axes as they
    lie in memory, slowest first; it changes speed and nothing else.
    """

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: Shape | None = None,
        dtype: DType = "float32",
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Init = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
        *,
        order: Sequence[int] | None = None,
    ) -> None:
        check_dense(stype)
        check_dense(grad_stype)
        self.name = name
        self.lr_mult = lr_mult
        self.wd_mult = wd_mult
        self.init = None if init is None else initializers.create(init)
        self._dtype = checked_dtype(dtype)
        self._allow_deferred_init = allow_deferred_init
        self._differentiable = differentiable
        self._order = order
        # A list of one, as in MXNet, where Bayesian nets assign a sampled weight to `_data[0]`.
        self._data: list[NDArray] | None = None
        self._deferred: tuple[initializers.Initializer, Context] | None = None
        self._shape: tuple[int, ...] | None = None
        self._grad_req = "null"
        self.grad_req = grad_req
        if shape is not None:
            self.shape = shape

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self._shape}, dtype={self._dtype})"

    @property
    def dtype(self) -> DType:
        return self._dtype.type

    @dtype.setter
    def dtype(self, dtype: DType) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """A tuple, or None if not even the number of axes is known.

        Assigning fills in the unknown sizes, and with the last of them finishes a deferred init.
        """
        return self._shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        self._shape = self._merged(as_tuple(shape))
        if self._deferred is not None and 0 not in self._shape:
            self._fill(*self._deferred)

    def _finish_deferred_init(self) -> None:
        """Gluon programs call this after they assign `shape`, which here has done the work."""
        self.data()

    def _merged(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        known = self._shape or (0,) * len(shape)
        pairs = list(zip(known, shape, strict=False))
        if min(shape, default=-1) < 0:
            raise ValueError(f"{self.name} needs one or more sizes, none negative, got {shape}")
        if len(known) != len(shape) or any(a and b and a != b for a, b in pairs):
            raise ValueError(f"{self.name} has shape {known}, which does not match {shape}")
        return tuple(int(a or b) for a, b in pairs)

    def _accepts(self, shape: tuple[int, ...]) -> bool:
        """Whether values of `shape` can be this parameter's."""
        try:
            return 0 not in shape and self._merged(shape) == shape
        except ValueError:
            return False

    @property
    def grad_req(self) -> str:
        """Whether a backward pass should "write" the gradient, "add" to it, or skip it ("null")."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, grad_req: str) -> None:
        check_grad_req(grad_req)
        grad_req = grad_req if self._differentiable else "null"
        if grad_req != self._grad_req and self._data is not None:
            if "null" in (grad_req, self._grad_req):
                self.data().attach_grad(grad_req)
            else:
                self._variable().adds = grad_req == "add"
        self._grad_req = grad_req

    def initialize(
        self,
        init: Init = None,
        ctx: Devices = None,
        default_init: Init = None,
        force_reinit: bool = False,
    ) -> None:
        """Draw the values by `init`, or else by the parameter's own, or else by `default_init`."""
        if self._data is not None and not force_reinit:
            message = f"{self.name} is initialised already. Pass force_reinit=True to redo it."
            warnings.warn(message, stacklevel=2)
            return
        initializer = initializers.create(init or self.init or default_init or "uniform")
        device = one_device(ctx) or self._device() or current_context()
        if self._shape is not None and 0 not in self._shape:
            self._fill(initializer, device)
        elif self._allow_deferred_init:
            self._deferred = initializer, device
        else:
            raise ValueError(
                f"cannot initialise {self.name}, whose shape {self._shape} is incomplete. "
                "Give the whole shape, or allow_deferred_init=True."
            )

    def _fill(self, initializer: initializers.Initializer, ctx: Context) -> None:
        with cpu():  # so that a seed gives the same weights on every device
            values = nd.zeros(self.shape, dtype=self._dtype)
            initializer(self.name, values)
        self._place(values.raw, ctx)

    def _place(self, values: Array, ctx: Context) -> None:
        """Give the parameter new storage on `ctx`, and a zeroed gradient in the same layout."""
        order = self._order or range(values.ndim)
        stored = np.array(to_host(values).transpose(order), self._dtype, order="C")
        data = NDArray(to_context(stored, ctx).transpose(np.argsort(order).tolist()))
        data.attach_grad(self._grad_req)
        self._data, self._deferred, self._shape = [data], None, data.shape

    def _device(self) -> Context | None:
        if self._data is not None:
            return self._data[0].context
        return None if self._deferred is None else self._deferred[1]

    def _variable(self) -> Variable:
        """The tape's leaf for this parameter, which holds the gradient."""
        if not isinstance(node := self.data()._node, Variable):
            raise RuntimeError(f"{self.name} has no gradient, because its grad_req is 'null'")
        return node

    def data(self, ctx: Context | None = None) -> NDArray:
        """The values. If `ctx` is given, they must be on that device."""
        if self._data is None:
            if self._deferred is None:
                raise RuntimeError(f"{self.name} is not initialised. Call initialize() on the net.")
            raise DeferredInitializationError(
                f"{self.name} has no values yet, as its shape {self._shape} is incomplete. Pass a "
                "batch through the net first; a block of your own sets the shape in infer_shape."
            )
        data = self._data[0]
        if ctx is not None and ctx != data.context:
            raise ValueError(f"{self.name} is on {data.context}, not {ctx}. Use reset_ctx({ctx}).")
        return data

    def grad(self, ctx: Context | None = None) -> NDArray:
        """The gradient buffer, which every backward pass reuses."""
        self.data(ctx)
        return self._variable().grad

    def list_data(self) -> list[NDArray]:
        return [self.data()]

    def list_grad(self) -> list[NDArray]:
        return [self.grad()]

    def list_ctx(self) -> list[Context]:
        """The parameter's device, in a list. It is known once `initialize` has been called."""
        return [self._device() or self.data().context]

    def zero_grad(self) -> None:
        """Set the gradient to 0, as is needed between steps with `grad_req="add"`."""
        if self._data is not None and (grad := self.data().grad) is not None:
            with using(grad.context):
                grad.raw.fill(0)

    def set_data(self, data: Any) -> None:
        """Copy in new values from any device. They supply what is unknown of the shape."""
        values = data if isinstance(data, NDArray) else nd.array(data, dtype=self._dtype)
        if not self._accepts(values.shape):
            raise ValueError(f"{self.name} has shape {self._shape}, got values of {values.shape}")
        if self._data is None:
            self._place(values.raw, self._device() or values.context)
        else:
            check_writable(own := self.data())
            own[:] = values.detach().as_in_context(own.context)

    def reset_ctx(self, ctx: Devices) -> None:
        """Move to another device. Arrays fetched from `data()` before are left behind."""
        device = one_device(ctx) or current_context()
        if self._deferred is not None:
            self._deferred = self._deferred[0], device
        elif self.data().context != device:
            self._place(self.data().raw, device)

    def cast(self, dtype: DType) -> None:
        """Change the dtype. Arrays fetched from `data()` before are left behind."""
        dtype = checked_dtype(dtype)
        if dtype.kind != "f" and self._grad_req != "null":
            raise TypeError(f"{self.name} has a gradient, so it cannot be cast to {dtype}")
        if dtype != self._dtype:
            self._dtype = dtype
            if self._data is not None:
                self._place(self.data().raw, self.data().context)


class Constant(Parameter):
    """A parameter that is saved and moved with its block, but never trained."""

    def __init__(self, name: str, value: Any) -> None:
        self.value = nd.array(value)
        super().__init__(
            name,
            shape=self.value.shape,
            dtype=self.value.dtype,
            init=initializers.Constant(self.value),
            differentiable=False,
        )
