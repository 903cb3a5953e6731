"""The two small nets around the crop: one chooses a glimpse, and one reads it."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet import init, nd
from capsnet._devices import Array, array_module
from capsnet.gluon import Block, nn
from capsnet.nd import NDArray
from capsnet.nd._op import track

_PLACE_NUMBERS = 4
# At the full rate, Adam moves the glimpses faster than the reader can learn what they show.
_LOCATOR_RATE = 0.1


class Locator(nn.Dense):
    """The LSTM's output → the move of the centre, and the log zoom, for rows and columns.

    Each glimpse places the next, so a row that loses its subject can send back a gradient that
    grows with every step and drowns the rest of its batch. `clip` limits its length in each row.
    """

    def __init__(self, state_size: int, clip: float | None) -> None:
        super().__init__(
            _PLACE_NUMBERS,
            weight_initializer="zeros",
            # Half the frame: a tighter start misses the subject, and then has no slope to follow.
            bias_initializer=init.Constant([0, 0, math.log(2), math.log(2)]),
            in_units=state_size,
        )
        self.weight.lr_mult = _LOCATOR_RATE
        self._clip = clip

    def forward(self, state: NDArray) -> NDArray:
        place = super().forward(state)
        return place if self._clip is None else _with_clipped_gradient(place, self._clip)


def _with_clipped_gradient(x: NDArray, limit: float) -> NDArray:
    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        xp = array_module(g)
        return (g * (limit / xp.maximum(xp.sqrt((g * g).sum(axis=1, keepdims=True)), limit)),)

    return track(x.raw, (x,), pullback)


class Reader(Block):
    """A patch and its place `(B, 4)` → features: convolutions, then dense layers, all with ReLU."""

    def __init__(
        self, colors: int, side: int, channels: Sequence[int], hidden: Sequence[int]
    ) -> None:
        super().__init__()
        self.convolutions, self.dense = nn.Sequential(), nn.Sequential()
        common: dict[str, Any] = {
            "activation": "relu",
            "weight_initializer": init.MSRAPrelu("in", slope=0),
        }
        sizes = [colors * side**2]
        for maps in channels:
            # With these kernels no stride leaves a last row unread.
            kernel, stride = min(side, 4 - side % 2), 2 if len(self.convolutions) else 1
            self.convolutions.add(nn.Conv2D(maps, kernel, stride, in_channels=colors, **common))
            colors, side = maps, (side - kernel) // stride + 1
            sizes.append(colors * side**2)
        sizes[-1] += _PLACE_NUMBERS
        for units in hidden:
            self.dense.add(nn.Dense(units, in_units=sizes[-1], **common))
            sizes.append(units)
        self.sizes = tuple(sizes)
        """How many numbers a patch is, and then each layer's result."""

    def forward(self, patch: NDArray, place: NDArray) -> NDArray:
        return self.dense(nd.concat(self.convolutions(patch).flatten(), place))
