"""The checks of tensor arguments, in torch's terms, and autocast."""

from typing import Any

import torch
from torch import Tensor

_HALVES = (torch.float16, torch.bfloat16)


def checked_tensors(kernel: str, given: dict[str, Any], optional: list[str]) -> list[Tensor | None]:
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
