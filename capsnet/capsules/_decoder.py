"""The decoder that redraws an input from one class capsule."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet import gluon, init, nd
from capsnet.capsules._loss import multi_hot
from capsnet.capsules._weights import by_fan_in
from capsnet.gluon import nn
from capsnet.nd import NDArray


class MaskedDecoder(gluon.Block):
    """Zeroes all capsules but one per row, and maps what is left to an image in (0, 1).

    `decoder(capsules, labels)` keeps the labelled capsule, as training does. `decoder(capsules)`
    keeps the longest. `(B, J, D)` → `(B, *shape)`, through ReLU layers of `units` and a sigmoid.
    The first layer sees all `J * D` values, so it knows which class it is drawing. With
    `alone` it sees only the kept capsule's `D`, and its size does not grow with the classes.
    """

    def __init__(
        self,
        shape: Sequence[int],
        *,
        units: Sequence[int] = (512, 1024),
        alone: bool = False,
        in_units: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self._shape, self._alone = tuple(shape), alone
        self.layers = nn.Sequential()
        for index, width in enumerate((*units, math.prod(shape))):
            activation = "relu" if index < len(units) else "sigmoid"
            # Whatever its width, the first layer's input is a single vector shorter than 1.
            start = by_fan_in() if index else init.Normal(0.5)
            self.layers.add(
                nn.Dense(width, activation, weight_initializer=start, in_units=in_units)
            )
            in_units = width

    def forward(self, capsules: NDArray, labels: NDArray | None = None) -> NDArray:
        if capsules.ndim != 3:
            raise ValueError(f"expected capsules of shape (B, J, D), got {capsules.shape}")
        if labels is None:
            labels = nd.norm(capsules, axis=-1).argmax(axis=1)
        kept = capsules * multi_hot(labels, capsules).expand_dims(2)
        return self.layers(kept.sum(axis=1) if self._alone else kept).reshape((0, *self._shape))
