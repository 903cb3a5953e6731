"""Gradient descent, as MXNet defines it:

    velocity = momentum * velocity - rate * (clip(rescale * grad) + wd * weight)
    weight   = weight + velocity

Without momentum no velocity is kept.
"""

import math
from collections.abc import Sequence

from capsnet._devices import Array, array_module
from capsnet.kernels._backend import pick_body
from capsnet.kernels._launcher import CudaKernel
from capsnet.kernels._updates import Update, apply

_KERNEL = CudaKernel("updates/sgd.cu", "sgd_update")


def sgd_update(
    updates: Sequence[Update],
    *,
    momentum: float = 0.0,
    rescale: float = 1.0,
    clip: float | None = None,
    gate: Array | None = None,
) -> None:
    """Update each `(weight, grad)`, or `(weight, grad, velocity)`, in place."""

    def update_one(update: Update, scale: float) -> None:
        (weight, grad, *velocities), rate, wd = update
        pick_body(_KERNEL.name, weight, tuned=False)
        change = grad * (rate * scale)
        if clip is not None:
            array_module(change).clip(change, -rate * clip, rate * clip, out=change)
        if wd:
            change += (rate * wd) * weight
        if velocities:
            velocity = velocities[0]
            velocity *= momentum
            velocity -= change
            weight += velocity
        else:
            weight -= change

    def update_all(updates: Sequence[Update], scale: float) -> None:
        for update in updates:
            update_one(update, scale)

    settings = math.inf if clip is None else clip, momentum
    apply(updates, gate, rescale, update_all, _KERNEL, settings, slots=1)
