"""The workloads in PyTorch. With `exact`, in float64: the reference for everybody's results."""

import numpy as np
import torch
from torch.nn.functional import conv2d

from tools.bench import formulas
from tools.bench.workloads import Arrays, Job, capsnet_inputs, capsule_inputs

torch.set_flush_denormal(True)


def _tensor(array: np.ndarray, exact: bool) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float64 if exact else torch.float32)


def capsule_layer(*sizes: int, routing: str, compiled: bool = False, exact: bool = False) -> Job:
    u, w, g = (_tensor(array, exact) for array in capsule_inputs(*sizes))
    leaves = u.requires_grad_(), w.requires_grad_()

    def layer(u: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return formulas.ROUTINGS[routing](torch, torch.softmax, u, w)

    forward = torch.compile(layer) if compiled else layer

    def step() -> tuple[torch.Tensor, ...]:
        v = forward(*leaves)
        return v.detach(), *torch.autograd.grad(v, leaves, g)

    return Job(step, lambda: dict(zip("vuw", (t.numpy() for t in step()), strict=True)))


def capsnet_step(
    batch: int, *, routing: str, conv: str, compiled: bool = False, exact: bool = False
) -> Job:
    values, images, labels = capsnet_inputs(batch)
    p = {name: _tensor(value, exact) for name, value in values.items()}
    x, hot = _tensor(images, exact), _tensor(np.eye(10)[labels], exact)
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

    forward = torch.compile(mean_loss) if compiled else mean_loss

    def step() -> float:
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        optimizer.step()
        return loss.item()

    def results() -> Arrays:
        loss = step()
        gradients = {name: t.grad.numpy().copy() for name, t in p.items()}
        return {"loss": loss, **gradients, "next_loss": step()}

    return Job(step, results)
