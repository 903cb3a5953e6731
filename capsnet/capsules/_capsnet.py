"""The CapsNet of "Dynamic Routing Between Capsules" (Sabour, Frosst and Hinton, 2017)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from capsnet import init
from capsnet.capsules._dropout import CapsuleDropout
from capsnet.capsules._grids import positions
from capsnet.capsules._layers import DenseCaps
from capsnet.capsules._model import CapsuleModel, CapsuleOptions
from capsnet.capsules._primary import PrimaryCaps
from capsnet.capsules._weights import TruncatedNormal, by_fan_in
from capsnet.errors import InputError
from capsnet.gluon import nn
from capsnet.model import Spec, setting
from capsnet.nd import NDArray


@dataclass(frozen=True, kw_only=True)
class _Options(CapsuleOptions):
    channels: int = setting(256, "feature maps of the first convolution", minimum=1)
    kernel_size: int = setting(9, "side of the first convolution's kernel", minimum=1)
    strides: int = setting(1, "stride of the first convolution", minimum=1, fixed=True)
    types: int = setting(32, "primary capsules at each position", minimum=1)
    primary_dim: int = setting(8, "dimensions of a primary capsule", minimum=1)
    primary_kernel_size: int = setting(9, "side of the primary capsules' kernel", minimum=1)
    primary_strides: int = setting(2, "stride of the primary capsules", minimum=1, fixed=True)
    class_dim: int = setting(16, "dimensions of a class capsule", minimum=1)
    iterations: int = setting(3, "rounds of routing", minimum=1)
    routing_bias: bool = setting(False, "learn a bias, added before each class capsule's squash")
    leaky: bool = setting(False, "let a primary capsule send part of its output nowhere")
    detach: bool = setting(False, "hold routing's couplings constant in the gradient")
    capsule_dropout: float = setting(
        0.0, "share of the primary capsules that training drops", minimum=0, below=1
    )
    primary_scale: float = setting(
        1.0, "factor on the primary capsules' convolution, before its bias", above=0, fixed=True
    )
    initial_weights: Literal["scaled", "authors"] = setting(
        "scaled", "how the weights start: scaled to each layer's sizes, or as in the authors' code"
    )


class CapsNet(CapsuleModel):
    """A convolution, primary capsules, a capsule per class, and a decoder that redraws the input.

    Calling it maps images `(B, C, H, W)` to class capsules `(B, classes, class_dim)`. The loss is
    the margin loss plus `reconstruction_weight` times the squared error, summed over pixels.
    """

    Options: ClassVar[type] = _Options
    defaults: ClassVar[Mapping[str, Any]] = {**CapsuleModel.defaults, "batch_size": 100}
    how_to_shrink = "raise strides, or lower types, channels, decoder_units or max_side"

    options: _Options

    def __init__(self, spec: Spec, options: _Options | None = None) -> None:
        super().__init__(spec, options)
        options, (channels, *sides) = self.options, self.stem.shape
        _check_fit(spec.shape[1:], sides, options)
        self._maps = positions(sides, options.kernel_size, options.strides)
        self._grid = positions(self._maps, options.primary_kernel_size, options.primary_strides)
        self._primaries = math.prod(self._grid) * options.types
        self.conv = nn.Conv2D(
            options.channels,
            options.kernel_size,
            options.strides,
            activation="relu",
            # A deviation of 0.05 for a 9x9 grey patch, as in the authors' code.
            weight_initializer=by_fan_in(0.2),
            in_channels=channels,
        )
        self.primary = PrimaryCaps(
            options.types,
            options.primary_dim,
            options.primary_kernel_size,
            options.primary_strides,
            in_channels=options.channels,
        )
        self.dropout = CapsuleDropout(options.capsule_dropout)
        self.routing = DenseCaps(
            len(spec.classes),
            options.class_dim,
            options.iterations,
            use_bias=options.routing_bias,
            leaky=options.leaky,
            detach=options.detach,
            in_capsules=self._primaries,
            in_dim=options.primary_dim,
        )
        self._add_decoder(options.class_dim)
        if options.initial_weights == "authors":
            self._start_as_the_authors_do()

    def _inputs(self, x: NDArray) -> NDArray:
        maps, scale = self.conv(self._stemmed(x)), self.options.primary_scale
        # Scaling the input scales the sum and leaves the bias.
        return self.dropout(self.primary(maps if scale == 1 else maps * scale))

    def _values(self) -> int:
        options = self.options
        # The widest layer, so its gradient and its Toom-Cook transform count in full.
        maps = 3 * math.prod(self._maps) * options.channels
        couplings = 2 * (options.iterations - 1) * len(self.spec.classes)  # and their gradients
        return maps + self._primaries * (2 * options.primary_dim + couplings)

    def _start_as_the_authors_do(self) -> None:
        for path, parameter in self.params_by_path().items():
            if not path.startswith("stem."):
                sigma = 0.05 if parameter is self.conv.weight else 0.1
                is_bias = path.endswith("bias")
                parameter.init = init.Constant(0.1) if is_bias else TruncatedNormal(sigma)


def _check_fit(given: Sequence[int], stemmed: Sequence[int], options: _Options) -> None:
    """Both are the images' sides: before the stem, and after it."""
    height, width = stemmed
    least = options.kernel_size + (options.primary_kernel_size - 1) * options.strides
    if min(height, width) < least:
        # Two such kernels leave at least a third of the shorter side for capsules.
        kernel = min(9, min(height, width) // 3 + 1)
        strides = " --set strides=1" if options.strides > 1 else ""
        cause, remedy = "the images are", "Use larger images, or"
        if min(given) >= least:
            cause = f"max_side={options.max_side} halves the images to"
            remedy = "Raise max_side, or use"
        elif tuple(given) != tuple(stemmed):
            cause = "after the stem, the images are"
        raise InputError(
            f"{cause} {height}x{width}, too small for this net, which needs at least "
            f"{least}x{least}. {remedy} smaller kernels: --set kernel_size={kernel} "
            f"--set primary_kernel_size={kernel}{strides}"
        )
