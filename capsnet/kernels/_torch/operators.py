"""A kernel as a custom operator, for `torch.compile`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import torch
from torch import Tensor

from capsnet._devices import Array
from capsnet.kernels._kernel import Kernel
from capsnet.kernels._torch.arrays import Tensors
from capsnet.kernels._torch.call import Call, mark_constant, refuse_second_derivative

Shapes = Callable[..., list[tuple[int, ...]]]


def make_operator(kernel: Kernel[...], shapes: Shapes, constant: tuple[int, ...]) -> Any:
    """The kernel as a differentiable custom operator, which takes every argument and gives a list.

    A graph carries only tensors, and a compiler may overwrite the inputs that a kept pullback
    would read. So the gradient's operator runs the forward pass again.
    """
    name, parameters = kernel.__name__, tensor_parameters(kernel)

    def forward(*tensors: Tensor, **options: Any) -> list[Tensor]:
        return [each.contiguous() for each in Call(kernel, options, constant).results(*tensors)]

    def fake_forward(*tensors: Tensor, **options: Any) -> list[Tensor]:
        return [tensors[0].new_empty(shape) for shape in shapes(*tensors, **options)]

    def gradient(gs: Tensors, needs: list[bool], *tensors: Tensor, **options: Any) -> list[Tensor]:
        _, pullback = Call(kernel, options, constant).vjp(*tensors)
        return [g.contiguous() for g in pullback(*gs, needs=needs) if g is not None]

    def fake_gradient(gs: Tensors, needs: list[bool], *tensors: Tensor, **_: Any) -> list[Tensor]:
        return [t.new_empty(t.shape) for t, need in zip(tensors, needs, strict=True) if need]

    def save(
        ctx: Any, inputs: Tensors, output: list[Tensor], keyword_only_inputs: Any = None
    ) -> None:
        ctx.options = keyword_only_inputs or {}
        ctx.save_for_backward(*inputs)
        mark_constant(ctx, output, constant)

    def backward(ctx: Any, gradients: Tensors) -> tuple[Tensor | None, ...]:
        needs = list(ctx.needs_input_grad)
        gs = [None if n in constant else g for n, g in enumerate(gradients)]
        found = iter(gradient_op(gs, needs, *ctx.saved_tensors, **ctx.options))
        return tuple(next(found) if need else None for need in needs)

    leading = [_parameter("gradients", Tensors), _parameter("needs", list[bool])]
    gradient_op = _define(f"{name}_gradient", [*leading, *parameters], gradient, fake_gradient)
    gradient_op.register_autograd(partial(refuse_second_derivative, name))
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


def tensor_parameters(kernel: Kernel[...]) -> list[inspect.Parameter]:
    """The kernel's parameters, with tensors in place of arrays and with no defaults."""
    hints, types = get_type_hints(kernel), {Array: Tensor, Array | None: Tensor | None}
    return [
        p.replace(annotation=types.get(hints[p.name], hints[p.name]), default=p.empty)
        for p in inspect.signature(kernel).parameters.values()
    ]
