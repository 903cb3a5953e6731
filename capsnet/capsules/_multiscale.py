"""The net of "MS-CapsNet: A Novel Multi-Scale Capsule Network" (Xiang et al., 2018)."""

import math
from dataclasses import dataclass
from typing import ClassVar

from capsnet.capsules._dropout import CapsuleDropout
from capsnet.capsules._grids import positions
from capsnet.capsules._layers import DenseCaps
from capsnet.capsules._model import CapsuleModel, CapsuleOptions
from capsnet.capsules._primary import MultiScaleCaps
from capsnet.capsules._stem import padding_to
from capsnet.capsules._weights import by_fan_in
from capsnet.gluon import nn
from capsnet.model import Spec, setting
from capsnet.nd import NDArray

_WINDOW, _STRIDE, _WIDEST = 9, 2, 12  # of MultiScaleCaps
_LEAST_MAPS = 11  # leaves capsules at 2×2 positions


@dataclass(frozen=True, kw_only=True)
class _Options(CapsuleOptions):
    channels: int = setting(64, "feature maps of the first convolution", minimum=1)
    kernel_size: int = setting(9, "side of the first convolution's kernel", minimum=1)
    types: int = setting(8, "primary capsules of each size at each position", minimum=1)
    class_dim: int = setting(16, "dimensions of a class capsule", minimum=1)
    iterations: int = setting(3, "rounds of routing", minimum=1)
    capsule_dropout: float = setting(
        0.1, "share of the primary capsules that training drops", minimum=0, below=1
    )


class MSCapsNet(CapsuleModel):
    """A CapsNet whose primary capsules have 4, 8 and 12 dimensions, and are routed together."""

    Options: ClassVar[type] = _Options
    how_to_shrink = "lower types, channels, decoder_units or max_side"

    options: _Options

    def __init__(self, spec: Spec, options: _Options | None = None) -> None:
        super().__init__(spec, options)
        options, (channels, *sides) = self.options, self.stem.shape
        padding = padding_to(_LEAST_MAPS + options.kernel_size - 1, sides)
        self._maps = positions(sides, options.kernel_size, 1, padding)
        self._grid = positions(self._maps, _WINDOW, _STRIDE)
        self._primaries = math.prod(self._grid) * 3 * options.types
        self.conv = nn.Conv2D(
            options.channels,
            options.kernel_size,
            padding=padding,
            activation="relu",
            weight_initializer=by_fan_in(0.2),
            in_channels=channels,
        )
        self.primary = MultiScaleCaps(options.types, in_channels=options.channels)
        self.dropout = CapsuleDropout(options.capsule_dropout)
        self.routing = DenseCaps(
            len(spec.classes),
            options.class_dim,
            options.iterations,
            in_capsules=self._primaries,
            in_dim=_WIDEST,
        )
        self._add_decoder(options.class_dim)

    def _inputs(self, x: NDArray) -> NDArray:
        return self.dropout(self.primary(self.conv(self._stemmed(x))))

    def _values(self) -> int:
        options = self.options
        branches = 96 * options.types // _STRIDE**2
        maps = math.prod(self._maps) * (options.channels + branches)
        couplings = 2 * (options.iterations - 1) * len(self.spec.classes)  # and their gradients
        return maps + self._primaries * (3 * _WIDEST + couplings)
