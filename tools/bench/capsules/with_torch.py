"""The capsule workloads in PyTorch. `options` are those of `Setup`."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import conv2d

from tools.bench.capsules import formulas
from tools.bench.capsules.inputs import capsnet_inputs, capsule_inputs, squash_inputs, vote_inputs
from tools.bench.jobs import Job
from tools.bench.torch_jobs import Setup, in_layout


def capsule_layer(*sizes: int, routing: str, **options: Any) -> Job:
    def layer(u: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return formulas.ROUTINGS[routing](torch, torch.softmax, u, w)

    setup = Setup(**options)
    return setup.there_and_back(layer, [*map(setup.tensor, capsule_inputs(*sizes))], "vuw")


dynamic_routing = capsule_layer


def squash(*sizes: int, length: str, **options: Any) -> Job:
    def by_norm(s: torch.Tensor) -> torch.Tensor:
        norm = torch.linalg.vector_norm(s, dim=-1, keepdim=True)
        return s * (norm / (1 + norm * norm))

    setup = Setup(**options)
    layer = {"sum": formulas.squash, "norm": by_norm}[length]
    return setup.there_and_back(layer, [*map(setup.tensor, squash_inputs(*sizes))], "vs")


def route_votes(*sizes: int, routing: str, **options: Any) -> Job:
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

    setup = Setup(**options)
    votes, g = map(setup.tensor, vote_inputs(*sizes))
    order = {"matvec": (0, 2, 1, 3), "batch_first": (0, 1, 2, 3), "batch_last": (1, 2, 3, 0)}
    stored = torch.empty_permuted(sizes, order[routing], dtype=votes.dtype, device=votes.device)
    return setup.there_and_back(layer, [stored.copy_(votes), g], "vu")


def capsnet_step(
    batch: int, channels: int = 256, *, routing: str, conv: str, **options: Any
) -> Job:
    setup = Setup(**options)
    values, images, labels = capsnet_inputs(batch, channels)
    p = setup.tensors(values)
    x, hot = in_layout(setup.tensor(images), conv), setup.tensor(np.eye(10)[labels])
    for name in "conv.weight", "primary.conv.weight":
        p[name] = in_layout(p[name], conv)
    if conv == "patches":  # (h, w, C, K) in memory
        weight = p["primary.conv.weight"]
        p["primary.conv.weight"] = weight.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1)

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

    return setup.training(mean_loss, p, (x, hot))
