"""The workloads in PyTorch. With `exact`, in float64: the reference for everybody's results."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import conv2d

from tools.bench import formulas
from tools.bench.workloads import (
    Arrays,
    Job,
    capsnet_inputs,
    capsule_inputs,
    squash_inputs,
    vote_inputs,
)

torch.set_flush_denormal(True)

Compiled = bool | dict[str, Any]
"""Whether to compile, or the keywords for `torch.compile`."""
Layer = Callable[..., torch.Tensor]


def _tensor(array: np.ndarray, exact: bool, device: str) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float64 if exact else torch.float32, device=device)


def _compile(function: Layer, compiled: Compiled, inputs: Iterable[torch.Tensor]) -> Layer:
    if isinstance(compiled, bool):
        return torch.compile(function) if compiled else function
    for tensor in inputs:  # a CUDA graph would otherwise copy it at each call
        torch._dynamo.mark_static_address(tensor)
    return torch.compile(function, **compiled)


def _there_and_back(layer: Layer, tensors: Sequence[Any], names: str, compiled: Compiled) -> Job:
    """The last tensor is the upstream gradient."""
    leaves, g = [tensor.requires_grad_() for tensor in tensors[:-1]], tensors[-1]
    forward = _compile(layer, compiled, leaves)

    def step() -> tuple[torch.Tensor, ...]:
        v = forward(*leaves)
        return v.detach(), *torch.autograd.grad(v, leaves, g)

    return Job(step, lambda: dict(zip(names, (t.cpu().numpy() for t in step()), strict=True)))


def capsule_layer(
    *sizes: int, routing: str, compiled: Compiled = False, exact: bool = False, device: str = "cpu"
) -> Job:
    def layer(u: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return formulas.ROUTINGS[routing](torch, torch.softmax, u, w)

    tensors = [_tensor(array, exact, device) for array in capsule_inputs(*sizes)]
    return _there_and_back(layer, tensors, "vuw", compiled)


dynamic_routing = capsule_layer


def squash(
    *sizes: int, length: str, compiled: Compiled = False, exact: bool = False, device: str = "cpu"
) -> Job:
    def by_norm(s: torch.Tensor) -> torch.Tensor:
        norm = torch.linalg.vector_norm(s, dim=-1, keepdim=True)
        return s * (norm / (1 + norm * norm))

    tensors = [_tensor(array, exact, device) for array in squash_inputs(*sizes)]
    layer = {"sum": formulas.squash, "norm": by_norm}[length]
    return _there_and_back(layer, tensors, "vs", compiled)


def route_votes(
    *sizes: int, routing: str, compiled: Compiled = False, exact: bool = False, device: str = "cpu"
) -> Job:
    """The votes come in the memory order that suits the form, at no cost."""

    def layer(votes: torch.Tensor) -> torch.Tensor:
        v, logits = formulas.squash(votes.sum(1) / votes.shape[2]), 0
        for _ in range(formulas.ITERATIONS - 1):
            if routing == "matvec":
                logits = logits + torch.einsum("bijd,bjd->bji", votes, v)
                s = torch.einsum("bji,bijd->bjd", logits.softmax(1), votes)
            else:
                logits = logits + (votes * v[:, None]).sum(3, keepdim=True)
                s = (logits.softmax(2) * votes).sum(1)
            v = formulas.squash(s)
        return v

    votes, g = (_tensor(array, exact, device) for array in vote_inputs(*sizes))
    order = {"matvec": (0, 2, 1, 3), "batch_first": (0, 1, 2, 3), "batch_last": (1, 2, 3, 0)}
    stored = torch.empty_permuted(sizes, order[routing], dtype=votes.dtype, device=device)
    return _there_and_back(layer, [stored.copy_(votes), g], "vu", compiled)


def capsnet_step(
    batch: int,
    channels: int = 256,
    *,
    routing: str,
    conv: str,
    compiled: Compiled = False,
    exact: bool = False,
    device: str = "cpu",
) -> Job:
    values, images, labels = capsnet_inputs(batch, channels)
    p = {name: _tensor(value, exact, device) for name, value in values.items()}
    x, hot = _tensor(images, exact, device), _tensor(np.eye(10)[labels], exact, device)
    layout = torch.contiguous_format if conv == "channels_first" else torch.channels_last
    for name in "conv.weight", "primary.conv.weight":
        p[name] = p[name].to(memory_format=layout)
    if conv == "patches":  # (h, w, C, K) in memory
        weight = p["primary.conv.weight"]
        p["primary.conv.weight"] = weight.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1)
    x = x.to(memory_format=layout)
    optimizer = torch.optim.Adam([t.requires_grad_() for t in p.values()], 1e-3, fused=True)

    def mean_loss() -> torch.Tensor:
        maps = conv2d(x, p["conv.weight"], p["conv.bias"]).relu_()
        weight, bias = p["primary.conv.weight"], p["primary.conv.bias"]
        if conv == "patches":
            maps, weight = maps.permute(0, 2, 3, 1), weight.permute(2, 3, 1, 0)
            maps = formulas.patch_product(torch, maps, weight, 2) + bias
        else:
            maps = conv2d(maps, weight, bias, stride=2).permute(0, 2, 3, 1)
        u = formulas.squash(maps.reshape(batch, -1, 8))
        v = formulas.ROUTINGS[routing](torch, torch.softmax, u, p["routing.weight"])
        return formulas.capsnet_loss(torch, p, v, x, hot)

    forward = _compile(mean_loss, compiled, [*p.values(), x, hot])

    def update() -> torch.Tensor:
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        optimizer.step()
        return loss

    def step() -> float:
        return update().item()

    def results() -> Arrays:
        loss = step()
        gradients = {name: t.grad.cpu().numpy().copy() for name, t in p.items()}
        return {"loss": loss, **gradients, "next_loss": step()}

    return Job(step if device == "cpu" else update, results)
