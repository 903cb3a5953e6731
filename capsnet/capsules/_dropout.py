"""Dropout of whole capsules."""

from typing import Any

from capsnet.capsules._layers import Capsules
from capsnet.gluon import nn
from capsnet.nd import NDArray


class CapsuleDropout(nn.Dropout):
    """In training mode, zeroes whole capsules with probability `rate`, and rescales the rest.

    A dropped capsule casts no vote, and a kept one keeps its direction (Xiang et al., 2018). Of a
    pair of poses and activations, it drops the activations.
    """

    def __init__(self, rate: float, **block: Any) -> None:
        super().__init__(rate, axes=(-1,), **block)

    def hybrid_forward(self, F: Any, x: Capsules) -> Any:
        if isinstance(x, NDArray):
            return super().hybrid_forward(F, x)
        poses, activations = x
        return poses, super().hybrid_forward(F, activations.expand_dims(-1)).squeeze(-1)
