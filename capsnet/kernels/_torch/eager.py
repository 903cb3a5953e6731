"""A kernel as an autograd Function, which keeps its pullback for the backward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from capsnet.kernels._torch.arrays import Tensors
from capsnet.kernels._torch.call import Call, mark_constant, refuse_second_derivative


class CapsnetKernel(torch.autograd.Function):
    """A kernel's node in torch's graph.

    The pullback rides on the storage of an empty saved tensor, so it lives as long as torch keeps
    saved tensors: to the end of backward, longer with `retain_graph`, and not under checkpointing.
    """

    @staticmethod
    def forward(ctx: Any, call: Call, recording: bool, *tensors: Any) -> tuple[Tensor, ...]:
        if not (recording and any(ctx.needs_input_grad)):
            return call.results(*tensors)
        results, pullback = call.vjp(*tensors)
        carrier = tensors[0].new_empty(0)
        carrier.untyped_storage().pullbacks = {_addresses(tensors): pullback}
        ctx.call = call
        ctx.save_for_backward(carrier, *tensors)
        ctx.set_materialize_grads(False)
        mark_constant(ctx, results, call.constant)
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
        refuse_second_derivative(ctx.kernel_name)


def _addresses(tensors: Tensors) -> tuple[int, ...]:
    return tuple(t.data_ptr() for t in tensors if t is not None)
