"""The kernels on PyTorch tensors, on the CPU or on CUDA: differentiable, and without copies.

    from capsnet.kernels.torch import dynamic_routing

    dynamic_routing(u, weight).norm(dim=-1).sum().backward()

Under autocast they compute in float32. `torch.compile` sees each one as a custom operator.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, get_type_hints

import numpy as np

from capsnet import kernels
from capsnet.context import Array, gpu, module_for, using
from capsnet.kernels._kernel import Arguments, Kernel, Pullback

try:
    import torch
    from torch import Tensor
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "capsnet.kernels.torch needs PyTorch: pip install torch. "
        "Without it, capsnet.kernels has the same kernels for NumPy and CuPy arrays.",
        name="torch",
    ) from None

__all__ = ["dynamic_routing", "route_votes", "squash"]

_Tensors = Sequence[Tensor | None]
_Shapes = Callable[..., list[tuple[int, ...]]]
_HALVES = (torch.float16, torch.bfloat16)


# Between tensors and arrays


@contextmanager
def _arrays_beside(tensor: Tensor) -> Iterator[Any]:
    """Gives NumPy, or CuPy working on the tensor's device, with torch's stream and allocator.

    One stream orders our launches with torch's, so nothing waits. One allocator means that neither
    library hoards memory from the other, and that a freed block is reused in that stream's order.
    """
    if tensor.device.type == "cpu":
        yield np
        return
    ctx = gpu(tensor.device.index)
    cupy = module_for(ctx)

    def allocate(size: int) -> Any:
        owner = tensor.new_empty(size, dtype=torch.uint8)
        memory = cupy.cuda.UnownedMemory(owner.data_ptr(), size, owner, ctx.device_id)
        return cupy.cuda.MemoryPointer(memory, 0)

    with (
        torch.cuda.device(ctx.device_id),
        using(ctx),
        cupy.cuda.Stream.from_external(torch.cuda.current_stream()),
        cupy.cuda.using_allocator(allocate),
    ):
        yield cupy


def _as_arrays(xp: Any, tensors: _Tensors) -> list[Array | None]:
    return [t if t is None else xp.from_dlpack(_in_memory(t.detach())) for t in tensors]


def _in_memory(tensor: Tensor) -> Tensor:
    """DLPack exports memory as it is, but torch may only have noted that it is negated or zero."""
    if tensor.is_neg() or not tensor.data_ptr():
        tensor = tensor.clone()
    if not tensor.data_ptr() and tensor.numel():
        raise TypeError(f"the kernels need tensors with memory, got a {type(tensor).__name__}")
    return tensor


def _as_tensors(result: Any) -> tuple[Any, ...]:
    arrays = result if isinstance(result, tuple) else (result,)
    return tuple(a if a is None else torch.from_dlpack(a) for a in arrays)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class _Call:
    """A kernel with its options. Takes a tensor or None for each array, and gives tuples."""

    kernel: Kernel[...]
    options: dict[str, Any]
    constant: tuple[int, ...]  # which results carry no gradient

    def results(self, *tensors: Any) -> tuple[Tensor, ...]:
        with _arrays_beside(tensors[0]) as xp:
            return _as_tensors(self.kernel(*_as_arrays(xp, tensors), **self.options))

    def vjp(self, *tensors: Any) -> tuple[tuple[Tensor, ...], Pullback]:
        first = tensors[0].detach()
        with _arrays_beside(first) as xp:
            result, array_pullback = self.kernel.vjp(*_as_arrays(xp, tensors), **self.options)
            results = _as_tensors(result)

        def pullback(*gradients: Any, needs: Sequence[bool] | None = None) -> tuple[Any, ...]:
            with _arrays_beside(first) as xp:
                return _as_tensors(array_pullback(*_as_arrays(xp, gradients), needs=needs))

        return results, pullback


def _mark_constant(ctx: Any, results: Sequence[Tensor], constant: tuple[int, ...]) -> None:
    ctx.mark_non_differentiable(*(each for n, each in enumerate(results) if n in constant))


def _refuse_second_derivative(name: str, *_: object) -> NoReturn:
    raise NotImplementedError(
        f"{name} has no second derivative. Detach its gradients before you differentiate them, "
        "or write this layer in torch's own operations."
    )


# Eager mode


class _CapsnetKernel(torch.autograd.Function):
    """A kernel's node in torch's graph.

    The pullback rides on the storage of an empty saved tensor, so it lives as long as torch keeps
    saved tensors: to the end of backward, longer with `retain_graph`, and not under checkpointing.
    """

    @staticmethod
    def forward(ctx: Any, call: _Call, recording: bool, *tensors: Any) -> tuple[Tensor, ...]:
        if not (recording and any(ctx.needs_input_grad)):
            return call.results(*tensors)
        results, pullback = call.vjp(*tensors)
        carrier = tensors[0].new_empty(0)
        carrier.untyped_storage().pullbacks = {_addresses(tensors): pullback}
        ctx.call = call
        ctx.save_for_backward(carrier, *tensors)
        ctx.set_materialize_grads(False)
        _mark_constant(ctx, results, call.constant)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        carrier, *tensors = ctx.saved_tensors  # raises if one was changed in place
        # Offloading and sharding move saved tensors, and a pullback reads them where they were.
        kept = getattr(carrier.untyped_storage(), "pullbacks", {})
        pullback = kept.get(_addresses(tensors)) or ctx.call.vjp(*tensors)[1]
        compute = partial(pullback, *gradients, needs=ctx.needs_input_grad[2:])
        name = ctx.call.kernel.__name__
        return None, None, *_CapsnetPullback.apply(name, compute, *tensors, *gradients)  # type: ignore[no-untyped-call]


class _CapsnetPullback(torch.autograd.Function):
    """Ties gradients to all that they depend on, so that a second derivative raises.

    torch's `once_differentiable` leaves out the inputs, and would let a wrong one through.
    """

    @staticmethod
    def forward(ctx: Any, name: str, compute: Callable[[], Any], *_: Tensor | None) -> Any:
        ctx.kernel_name = name
        return compute()

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> NoReturn:
        _refuse_second_derivative(ctx.kernel_name)


def _addresses(tensors: _Tensors) -> tuple[int, ...]:
    return tuple(t.data_ptr() for t in tensors if t is not None)


# Under torch.compile


def _operator(kernel: Kernel[...], shapes: _Shapes, constant: tuple[int, ...]) -> Any:
    """The kernel as a differentiable custom operator, which takes every argument and gives a list.

    A graph carries only tensors, and a compiler may overwrite the inputs that a kept pullback
    would read. So the gradient's operator runs the forward pass again.
    """
    name, parameters = kernel.__name__, _tensor_parameters(kernel)

    def forward(*tensors: Tensor, **options: Any) -> list[Tensor]:
        return [each.contiguous() for each in _Call(kernel, options, constant).results(*tensors)]

    def fake_forward(*tensors: Tensor, **options: Any) -> list[Tensor]:
        return [tensors[0].new_empty(shape) for shape in shapes(*tensors, **options)]

    def gradient(gs: _Tensors, needs: list[bool], *tensors: Tensor, **options: Any) -> list[Tensor]:
        _, pullback = _Call(kernel, options, constant).vjp(*tensors)
        return [g.contiguous() for g in pullback(*gs, needs=needs) if g is not None]

    def fake_gradient(gs: _Tensors, needs: list[bool], *tensors: Tensor, **_: Any) -> list[Tensor]:
        return [t.new_empty(t.shape) for t, need in zip(tensors, needs, strict=True) if need]

    def save(ctx: Any, inputs: _Tensors, output: list[Tensor], keyword_only_inputs: Any) -> None:
        ctx.options = keyword_only_inputs
        ctx.save_for_backward(*inputs)
        _mark_constant(ctx, output, constant)

    def backward(ctx: Any, gradients: _Tensors) -> tuple[Tensor | None, ...]:
        needs = list(ctx.needs_input_grad)
        gs = [None if n in constant else g for n, g in enumerate(gradients)]
        found = iter(gradient_op(gs, needs, *ctx.saved_tensors, **ctx.options))
        return tuple(next(found) if need else None for need in needs)

    leading = [_parameter("gradients", _Tensors), _parameter("needs", list[bool])]
    gradient_op = _define(f"{name}_gradient", [*leading, *parameters], gradient, fake_gradient)
    gradient_op.register_autograd(partial(_refuse_second_derivative, name))
    forward_op = _define(name, parameters, forward, fake_forward)
    forward_op.register_autograd(backward, setup_context=save)
    return forward_op


def _define(name: str, parameters: list[inspect.Parameter], real: Any, fake: Any) -> Any:
    real.__signature__ = inspect.Signature(parameters, return_annotation=list[Tensor])
    # A first call compiles and loads CUDA code, and no graph capture should record that.
    tags = (torch.Tag.cudagraph_unsafe,)
    op = torch.library.custom_op(f"capsnet::{name}", real, mutates_args=(), tags=tags)
    op.register_fake(fake)
    return op


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)


def _tensor_parameters(kernel: Kernel[...]) -> list[inspect.Parameter]:
    """The kernel's parameters, with tensors in place of arrays and with no defaults."""
    hints, types = get_type_hints(kernel), {Array: Tensor, Array | None: Tensor | None}
    return [
        p.replace(annotation=types.get(hints[p.name], hints[p.name]), default=p.empty)
        for p in inspect.signature(kernel).parameters.values()
    ]


# The public functions


def _checked(kernel: str, given: dict[str, Any], optional: list[str]) -> list[Tensor | None]:
    """The array arguments after autocast: dense tensors on one device, of one float dtype."""
    tensors = {
        name: None if value is None and name in optional else _float(f"{kernel}: {name}", value)
        for name, value in given.items()
    }
    (first_name, first), *others = [(name, t) for name, t in tensors.items() if t is not None]
    for name, tensor in others:
        if tensor.device != first.device:
            raise ValueError(
                f"{kernel}: {name} is on {tensor.device} but {first_name} is on {first.device}. "
                "Move them to one device."
            )
        if tensor.dtype != first.dtype:
            raise TypeError(
                f"{kernel}: {first_name} is {first.dtype} but {name} is {tensor.dtype}. "
                "Convert one of them with .to(dtype)."
            )
    return list(tensors.values())


def _float(where: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{where} must be a torch.Tensor, got {type(value).__name__}")
    if value.is_nested or value.layout != torch.strided:
        kind = "a nested one" if value.is_nested else value.layout
        raise TypeError(f"{where} must be a dense tensor, got {kind}")
    if value.device.type not in ("cpu", "cuda"):
        raise ValueError(f"{where} must be on the CPU or on CUDA, got {value.device}")
    if value.dtype in _HALVES and torch.is_autocast_enabled(value.device.type):
        return value.float()
    if value.dtype not in (torch.float32, torch.float64):
        remedy = ". Convert it with .float(), or use autocast." if value.dtype in _HALVES else ""
        raise TypeError(f"{where} must be float32 or float64, got {value.dtype}{remedy}")
    return value


def _wrap(
    kernel: Kernel[Arguments], shapes: _Shapes, *, constant: tuple[int, ...] = ()
) -> Callable[Arguments, Any]:
    """`kernel` on tensors. The results numbered in `constant` carry no gradient.

    `shapes` takes all the kernel's arguments, and tells the compiler the shape of each result.
    """
    name, signature = kernel.__name__, inspect.signature(kernel)
    parameters, operator = _tensor_parameters(kernel), _operator(kernel, shapes, constant)
    arrays = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    optional = [p.name for p in parameters if p.annotation == Tensor | None]

    def function(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(
                f"{name}: {error}. It takes {', '.join(arrays)}, then options as keywords."
            ) from None
        bound.apply_defaults()
        tensors = _checked(name, dict(zip(arrays, bound.args, strict=True)), optional)
        if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            results = operator(*tensors, **bound.kwargs)
        else:
            call = _Call(kernel, bound.kwargs, constant)
            results = _CapsnetKernel.apply(call, torch.is_grad_enabled(), *tensors)  # type: ignore[no-untyped-call]
        return results[0] if len(results) == 1 else tuple(results)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = kernel.__doc__
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


# Slices never raise, which leaves a wrong rank for the kernel to report.


def _routed_layer(u: Tensor, weight: Tensor, bias: Any, **options: Any) -> list[tuple[int, ...]]:
    return _routed(u.shape[:2] + weight.shape[1:3], options["return_couplings"])


def _routed_votes(votes: Tensor, bias: Any, **options: Any) -> list[tuple[int, ...]]:
    return _routed(votes.shape, options["return_couplings"])


def _routed(votes: tuple[int, ...], return_couplings: bool) -> list[tuple[int, ...]]:
    capsules, couplings = votes[:1] + votes[2:], votes[:3]
    return [capsules, couplings] if return_couplings else [capsules]


squash = _wrap(kernels.squash, lambda s, axis: [s.shape])
dynamic_routing = _wrap(kernels.dynamic_routing, _routed_layer, constant=(1,))
route_votes = _wrap(kernels.route_votes, _routed_votes, constant=(1,))
