"""Transforms that change the colours of a grey or RGB picture (H, W, C) at random."""

from typing import Any

import numpy as np

from capsnet._devices import Array
from capsnet.gluon._hybrid import HybridBlock
from capsnet.image._colours import brightened, contrasted, hue_turned, lit, saturated
from capsnet.image._pixels import picture_like, pixels_of
from capsnet.nd import NDArray
from capsnet.nd._streams import host


class RandomColorJitter(HybridBlock):
    """`RandomBrightness`, `RandomContrast`, `RandomSaturation` and `RandomHue` in random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        changes = [
            (brightened, _amount("brightness", brightness)),
            (contrasted, _amount("contrast", contrast)),
            (saturated, _amount("saturation", saturation)),
            (hue_turned, _amount("hue", hue)),
        ]
        self._changes = [(change, most) for change, most in changes if most]

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        pixels = _float_pixels(x)
        for turn in host().permutation(len(self._changes)):
            change, most = self._changes[turn]
            pixels = change(pixels, host().uniform(max(-1, -most), most))
            if x.dtype == np.uint8:
                pixels = pixels.clip(0, 255)
        return picture_like(x, pixels)


class RandomBrightness(RandomColorJitter):
    """Multiplies the pixels by a factor within 1 ± `brightness`, but not below 0."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)


class RandomContrast(RandomColorJitter):
    """Multiplies the distances from the picture's mean grey by a factor within 1 ± `contrast`."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)


class RandomSaturation(RandomColorJitter):
    """Multiplies each pixel's distance from its own grey by a factor within 1 ± `saturation`."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)


class RandomHue(RandomColorJitter):
    """Turns the colour wheel by up to `hue` of a full turn, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)


class RandomLighting(HybridBlock):
    """Adds one colour to pixels of 0 to 255: AlexNet's noise, with standard deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._alpha = _amount("alpha", alpha)

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return picture_like(x, lit(_float_pixels(x), host().normal(0, self._alpha, 3)))


def _amount(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, got {value!r}")
    return value


def _float_pixels(x: NDArray) -> Array:
    pixels = pixels_of(x)
    if pixels.shape[2] not in (1, 3):
        raise ValueError(
            f"expected (H, W, 1) or (H, W, 3), got shape {x.shape}. Change colours before ToTensor."
        )
    return pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)
