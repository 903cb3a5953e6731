"""Tensors as NumPy or CuPy arrays and back, in the same memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capsnet._devices import Array, gpu, module_for, using

Tensors = Sequence[Tensor | None]


@contextmanager
def arrays_beside(tensor: Tensor) -> Iterator[Any]:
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


def as_arrays(xp: Any, tensors: Tensors) -> list[Array | None]:
    return [t if t is None else xp.from_dlpack(_in_memory(t.detach())) for t in tensors]


def _in_memory(tensor: Tensor) -> Tensor:
    """DLPack exports memory as it is, but torch may only have noted that it is negated or zero."""
    if tensor.is_neg() or not tensor.data_ptr():
        tensor = tensor.clone()
    if not tensor.data_ptr() and tensor.numel():
        raise TypeError(f"the kernels need tensors with memory, got a {type(tensor).__name__}")
    return tensor


def as_tensors(result: Any) -> tuple[Any, ...]:
    arrays = result if isinstance(result, tuple) else (result,)
    return tuple(a if a is None else torch.from_dlpack(a) for a in arrays)  # type: ignore[attr-defined]
