"""The two autoencoders: one of dense layers, one of convolutions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

from capsnet.errors import InputError
from capsnet.gluon import nn
from capsnet.model import Spec, setting
from capsnet.vae._autoencoder import Autoencoder
from capsnet.vae._latent import GaussianLatent
from capsnet.vae._layers import dense, growing, halved, sequence, shrinking
from capsnet.vae._options import AutoencoderOptions, is_table, likelihood_for

# Convolutions halve an image until its feature maps have no more pixels than this.
_SMALL_MAP = 64
# A small table is passed over again and again, until an epoch has this many rows.
_TABLE_EPOCH = 5000
# Adam's first steps at the full rate would silence many units for good.
_SCHEDULE = {"schedule": "cosine", "warmup_steps": 100}


@dataclass(frozen=True, kw_only=True)
class _ConvOptions(AutoencoderOptions):
    hidden: tuple[int, ...] = setting(
        (), "units of each of the encoder's dense layers; the decoder mirrors them", minimum=1
    )
    channels: tuple[int, ...] = setting((32, 64), "feature maps of each convolution", minimum=1)


class VAE(Autoencoder):
    """Dense layers of `hidden` units, a Gaussian code, and the same layers in reverse.

    It takes images or a table's rows. Kingma and Welling (2014).
    """

    Options: ClassVar[type] = AutoencoderOptions
    defaults: ClassVar[Mapping[str, object]] = {"lr": 0.002, **_SCHEDULE}
    how_to_shrink = "lower hidden, samples or importance_samples, or use --model conv-vae"

    def __init__(self, spec: Spec, options: AutoencoderOptions | None = None) -> None:
        super().__init__(spec, options)
        options = self.options
        self._widths = (math.prod(spec.shape), *options.hidden, options.latents)
        self._activations = sum(self._widths)
        self.encoder = sequence(*dense(self._widths[:-1], options.activation))
        self.latent = GaussianLatent(options.latents, in_units=self._widths[-2])
        self.decoder = sequence(
            *dense(self._widths[:0:-1], options.activation),
            *dense(self._widths[1::-1], None, _output_bias(options)),
        )

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        if not is_table(spec):
            return likelihood_for(spec, given) | _duration(spec, rows=144_000)
        features = spec.shape[0]
        return likelihood_for(spec, given) | {
            "latents": min(20, math.ceil(features / 2)),
            "hidden": (min(400, max(64, 2 * features)),) * 2,
            "lr": 0.005,
            "epochs": 30,
            "passes": math.ceil(_TABLE_EPOCH / spec.train_size),
        }

    def _architecture(self) -> str:
        return f"dense {_dashed(self._widths)}"


class ConvVAE(Autoencoder):
    """Convolutions, any dense layers, a Gaussian code, and their transposes in reverse.

    Each convolution is 4×4 with stride 2, and so halves both sides of an image of any size.
    """

    Options: ClassVar[type] = _ConvOptions
    defaults: ClassVar[Mapping[str, object]] = {"lr": 0.003, **_SCHEDULE}
    how_to_shrink = "lower samples or importance_samples, or list more and narrower channels"

    options: _ConvOptions

    def __init__(self, spec: Spec, options: _ConvOptions | None = None) -> None:
        _check_images(spec)
        super().__init__(spec, options)
        options, activation = self.options, self.options.activation
        if not options.channels:
            raise InputError(
                "conv-vae needs a convolution. Set channels=32,64, or use --model vae."
            )
        maps = [spec.shape]
        for channels in options.channels:
            maps.append((channels, *halved(maps[-1][1:])))
        self._maps, smallest = maps, maps[-1]
        widths = (math.prod(smallest), *options.hidden, options.latents)
        self._activations = sum(map(math.prod, maps)) + sum(widths[1:])

        self.encoder = sequence(
            *(shrinking(large, small, activation) for large, small in pairwise(maps)),
            *dense(widths[:-1], activation),
        )
        self.latent = GaussianLatent(options.latents, in_units=widths[-2])
        self.decoder = sequence(
            *dense(widths[::-1], activation),
            nn.Lambda(lambda x: x.reshape((0, *smallest))),
            *(growing(small, large, activation) for small, large in pairwise(maps[:0:-1])),
            growing(maps[1], maps[0], None, _output_bias(options)),
        )

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        _check_images(spec)
        width, hidden, latents = (16, (256,), 20) if spec.shape[0] == 1 else (32, (), 64)
        channels, sides = [width], halved(spec.shape[1:])
        while math.prod(sides) > _SMALL_MAP:
            channels, sides = [*channels, min(64, 2 * channels[-1])], halved(sides)
        sizes = {"channels": tuple(channels), "hidden": hidden, "latents": latents}
        return likelihood_for(spec, given) | _duration(spec, rows=54_000) | sizes

    def _architecture(self) -> str:
        maps = _dashed(["x".join(map(str, shape)) for shape in self._maps])
        return f"convolutional {maps}-{_dashed((*self.options.hidden, self.options.latents))}"


def _duration(spec: Spec, rows: int) -> dict[str, object]:
    """Enough epochs to see about `rows` images, in batches that give a small set enough steps."""
    return {
        "epochs": min(200, max(30, math.ceil(rows / spec.train_size))),
        "batch_size": 128 if spec.train_size >= 10_000 else 32,
    }


def _output_bias(options: AutoencoderOptions) -> float:
    """Most binary pixels are 0. Unless the bias starts there, latents are spent on saying so."""
    return -2.0 if options.likelihood == "bernoulli" else 0.0


def _dashed(parts: Sequence[object]) -> str:
    return "-".join(map(str, parts))


def _check_images(spec: Spec) -> None:
    if len(spec.shape) != 3:
        raise InputError(
            f"conv-vae needs images (channels, height, width), got inputs of shape {spec.shape}. "
            "For a table, use --model vae."
        )
