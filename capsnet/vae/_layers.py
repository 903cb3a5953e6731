"""The layers of the two networks, from the sizes on either side. Feature maps are (C, H, W)."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from capsnet import init
from capsnet.gluon import Block, nn

# Uniform weights within ±√(this / inputs) keep a signal's size. An output layer starts smaller.
_MAGNITUDES = {"relu": 6, "softplus": 6, "tanh": 3, None: 1}


def sequence(*layers: Block) -> nn.Sequential:
    block = nn.Sequential()
    block.add(*layers)
    return block


def dense(widths: Sequence[int], activation: str | None, bias: float = 0) -> list[nn.Dense]:
    """A layer from each width to the next."""
    return [
        nn.Dense(units, in_units=inputs, **_start(inputs, activation, bias))
        for inputs, units in pairwise(widths)
    ]


def halved(sides: Sequence[int]) -> tuple[int, ...]:
    """The sides that `shrinking` leaves."""
    return tuple(max(1, side // 2) for side in sides)


def shrinking(large: Sequence[int], small: Sequence[int], activation: str) -> nn.Conv2D:
    kernel, strides, padding = _geometry(large)
    start = _start(large[0] * math.prod(kernel), activation)
    return nn.Conv2D(small[0], kernel, strides, padding, in_channels=large[0], **start)


def growing(
    small: Sequence[int], large: Sequence[int], activation: str | None, bias: float = 0
) -> nn.Conv2DTranspose:
    kernel, strides, padding = _geometry(large)
    odd = tuple(side % stride for side, stride in zip(large[1:], strides, strict=True))
    start = _start(small[0] * math.prod(kernel) // math.prod(strides), activation, bias)
    return nn.Conv2DTranspose(
        large[0], kernel, strides, padding, odd, in_channels=small[0], **start
    )


def _geometry(large: Sequence[int]) -> list[tuple[int, ...]]:
    """The kernel's size, the strides and the padding. A side of 1 is left as it is."""
    return list(zip(*((4, 2, 1) if side > 1 else (1, 1, 0) for side in large[1:]), strict=True))


def _start(inputs: int, activation: str | None, bias: float = 0) -> dict[str, Any]:
    return {
        "activation": activation,
        "weight_initializer": init.Uniform(math.sqrt(_MAGNITUDES[activation] / inputs)),
        "bias_initializer": init.Constant(bias),
    }
