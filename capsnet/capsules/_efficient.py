"""The net of "Efficient-CapsNet" (Mazzia, Salvetti and Chiaberge, 2021)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from capsnet.capsules._dropout import CapsuleDropout
from capsnet.capsules._grids import positions
from capsnet.capsules._layers import DenseCaps
from capsnet.capsules._model import CapsuleModel, CapsuleOptions
from capsnet.capsules._primary import PrimaryCaps
from capsnet.capsules._stem import padding_to
from capsnet.capsules._weights import by_fan_in
from capsnet.gluon import nn
from capsnet.model import Spec, setting
from capsnet.nd import NDArray


@dataclass(frozen=True, kw_only=True)
class _Options(CapsuleOptions):
    channels: tuple[int, ...] = setting(
        (32, 64, 64), "feature maps of each convolution before the strided one", minimum=1
    )
    types: int = setting(16, "primary capsules, each of which sees the whole image", minimum=1)
    primary_dim: int = setting(8, "dimensions of a primary capsule", minimum=1)
    class_dim: int = setting(16, "dimensions of a class capsule", minimum=1)
    capsule_dropout: float = setting(
        0.0, "share of the primary capsules that training drops", minimum=0, below=1
    )


class EfficientCapsNet(CapsuleModel):
    """A few convolutions, a few primary capsules for the whole image, and routing by attention.

    The first convolution is 5×5 and the others 3×3; a ReLU and batch normalisation follow each.
    The last has stride 2, and a map for each value of the primary capsules. A depthwise
    convolution as large as those maps makes the capsules.
    """

    Options: ClassVar[type] = _Options
    how_to_shrink = "lower channels, types, decoder_units or max_side"

    options: _Options

    def __init__(self, spec: Spec, options: _Options | None = None) -> None:
        super().__init__(spec, options)
        options = self.options
        maps = options.types * options.primary_dim
        self.features = nn.Sequential()
        rows, columns = self._add_convolutions((*options.channels, maps))
        self._grid = (1, 1)
        self.primary = PrimaryCaps(
            options.types,
            options.primary_dim,
            (rows, columns),
            groups=maps,
            squash="exponential",
            # Normalised maps then give sums with a length of about 1.
            weight_initializer=by_fan_in(1 / options.primary_dim),
            in_channels=maps,
        )
        self.dropout = CapsuleDropout(options.capsule_dropout)
        self.routing = DenseCaps(
            len(spec.classes),
            options.class_dim,
            routing="attention",
            in_capsules=options.types,
            in_dim=options.primary_dim,
        )
        self._add_decoder(options.class_dim)

    def _add_convolutions(self, widths: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the sides of the last maps. Small images are padded so that those are 2×2."""
        inputs, sides = self.stem.shape[0], self.stem.shape[1:]
        self._feature_values = 0
        for n, width in enumerate(widths):
            kernel, padding = (3, (0, 0)) if n else (5, padding_to(5 + 2 * len(widths), sides))
            stride = 2 if n == len(widths) - 1 else 1
            start: dict[str, Any] = {"weight_initializer": by_fan_in(), "in_channels": inputs}
            self.features.add(
                nn.Conv2D(width, kernel, stride, padding, activation="relu", **start),
                nn.BatchNorm(in_channels=width),
            )
            inputs, sides = width, positions(sides, kernel, stride, padding)
            self._feature_values += 2 * width * math.prod(sides)
        return sides

    def _inputs(self, x: NDArray) -> NDArray:
        return self.dropout(self.primary(self.features(self._stemmed(x))))

    def _values(self) -> int:
        votes = self.options.types * len(self.spec.classes) * self.options.class_dim
        return self._feature_values + 3 * votes
