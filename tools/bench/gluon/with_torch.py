"""The programs' work in PyTorch, which is the reference for their results."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional as F

from tools.bench.capsules.with_torch import capsnet_step
from tools.bench.gluon.inputs import convnet_inputs
from tools.bench.jobs import Job
from tools.bench.torch_jobs import Setup

raw_capsnet_step = partial(capsnet_step, routing="no_votes", conv="channels_first")


def convnet_step(*sizes: int, **options: Any) -> Job:
    setup = Setup(**options)
    values, images, labels = convnet_inputs(*sizes)
    p, x, y = setup.tensors(values), setup.tensor(images), torch.tensor(labels).long()

    def mean_loss() -> torch.Tensor:
        maps = x
        for conv, norm in "01", "45":
            maps = F.conv2d(maps, p[f"{conv}.weight"], padding=1)
            maps = F.batch_norm(maps, None, None, p[f"{norm}.gamma"], p[f"{norm}.beta"], True)
            maps = F.max_pool2d(maps.relu(), 2)
        hidden = F.linear(maps.flatten(1), p["8.weight"], p["8.bias"]).relu()
        return F.cross_entropy(F.linear(hidden, p["9.weight"], p["9.bias"]), y)

    return setup.training(mean_loss, p, [x])
