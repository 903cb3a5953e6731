"""The net of "Matrix Capsules with EM Routing" (Hinton, Sabour and Frosst, 2018)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from capsnet import autograd
from capsnet.capsules._em import MatrixCapsules, as_vectors
from capsnet.capsules._grids import positions
from capsnet.capsules._layers import ConvCaps, DenseCaps
from capsnet.capsules._loss import SpreadLoss
from capsnet.capsules._model import DECODER_HELP, CapsuleModel, CapsuleOptions, Decoder
from capsnet.capsules._primary import PrimaryMatrixCaps
from capsnet.capsules._stem import padding_to
from capsnet.capsules._weights import by_fan_in
from capsnet.gluon import nn
from capsnet.model import Spec, setting
from capsnet.nd import NDArray

_KERNEL, _CAPSULE_KERNEL = 5, 3


@dataclass(frozen=True, kw_only=True)
class _Options(CapsuleOptions):
    decoder: Decoder = setting("none", DECODER_HELP)
    channels: int = setting(64, "feature maps of the first convolution", minimum=1)
    batch_norm: bool = setting(True, "normalise the first convolution's maps over the batch")
    types: int = setting(8, "primary capsules at each position", minimum=1)
    conv_types: tuple[int, ...] = setting(
        (16, 16), "capsules at each position of each convolutional capsule layer", minimum=1
    )
    pose_side: int = setting(4, "side of a pose matrix", minimum=2)
    iterations: int = setting(2, "rounds of routing", minimum=1)
    published: bool = setting(
        False, "route with the paper's constants, which learn slowly", fixed=True
    )
    margin_midpoint: float = setting(
        0.1, "share of the steps after which the spread loss's margin has risen halfway", above=0
    )


class MatrixCapsNet(CapsuleModel):
    """A convolution, primary matrix capsules, convolutional capsule layers and class capsules.

    The convolution is 5×5 and the capsule layers are 3×3. It and the first of them have stride 2,
    and any that does not fit its input is padded. All routing is EM, and the class capsules add
    coordinates. The scores are their activations, and the loss on those is the spread loss.

    Calling the net gives each class's flat pose, scaled to be as long as its activation.
    """

    Options: ClassVar[type] = _Options
    defaults: ClassVar[Mapping[str, Any]] = {
        **CapsuleModel.defaults,
        "epochs": 5,
        "batch_size": 32,
        "lr": 0.02,
    }
    how_to_shrink = "lower types, conv_types, iterations or max_side"

    options: _Options

    def __init__(self, spec: Spec, options: _Options | None = None) -> None:
        super().__init__(spec, options)
        options, classes = self.options, len(spec.classes)
        dim = options.pose_side**2
        self._add_convolution()
        self.primary = PrimaryMatrixCaps(options.types, dim, in_channels=options.channels)
        self._held = 2 * math.prod(self._grid) * (options.channels + options.types * (dim + 1))
        em: dict[str, Any] = {"routing": "em", "iterations": options.iterations, "in_dim": dim}
        em["published"] = options.published
        self.capsules, inputs = nn.Sequential(), options.types
        for n, types in enumerate(options.conv_types):
            stride, padding = 1 if n else 2, padding_to(_CAPSULE_KERNEL, self._grid)
            self.capsules.add(
                ConvCaps(
                    types, dim, _CAPSULE_KERNEL, stride, padding=padding, in_types=inputs, **em
                )
            )
            self._grid = positions(self._grid, _CAPSULE_KERNEL, stride, padding)
            self._held += self._routed(math.prod(self._grid) * types, _CAPSULE_KERNEL**2 * inputs)
            inputs = types
        self.routing = DenseCaps(classes, dim, coordinates=True, in_capsules=inputs, **em)
        self._held += self._routed(classes, math.prod(self._grid) * inputs)
        self._spread = SpreadLoss()
        self._add_decoder(dim)

    def _add_convolution(self) -> None:
        """Small images are padded so that the first capsule layer has a whole window."""
        (inputs, *sides), options = self.stem.shape, self.options
        padding = padding_to(_KERNEL + 2 * (_CAPSULE_KERNEL - 1), sides)
        self._grid = positions(sides, _KERNEL, 2, padding)
        start: dict[str, Any] = {"weight_initializer": by_fan_in(), "in_channels": inputs}
        start |= {"use_bias": False} if options.batch_norm else {"activation": "relu"}
        self.features = nn.Sequential()
        self.features.add(nn.Conv2D(options.channels, _KERNEL, 2, padding, **start))
        if options.batch_norm:
            self.features.add(nn.BatchNorm(activation="relu", in_channels=options.channels))

    def _routed(self, parents: int, children_each: int) -> int:
        """The values that a routing keeps: each round's couplings, means and variances."""
        return self.options.iterations * parents * (children_each + 2 * self.options.pose_side**2)

    def forward(self, x: NDArray) -> NDArray:
        return self._classify(x)[0]

    def _inputs(self, x: NDArray) -> MatrixCapsules:
        return self.capsules(self.primary(self.features(self._stemmed(x))))

    def _classify(self, x: NDArray) -> tuple[NDArray, NDArray]:
        poses, activations = self.routing(self._inputs(x))
        return as_vectors(poses, activations), activations

    def _class_loss(self, scores: NDArray, y: NDArray, step: int) -> tuple[str, NDArray]:
        """Evaluation keeps to one margin, so that its figures compare across epochs."""
        margin = self._margin_at(step) if autograd.is_training() else None
        return "spread", self._spread(scores, y, margin=margin)

    def _margin_at(self, step: int) -> float:
        """The published schedule, whose midpoint is step 200,000, scaled to this run."""
        midpoint = self.options.margin_midpoint * self.spec.steps or 200_000
        return 0.2 + 0.79 / (1 + math.exp(-min(10, 4 * step / midpoint - 4)))

    def _values(self) -> int:
        return self._held
