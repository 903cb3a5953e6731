"""Changing colours. All but `color_normalize` take float NumPy pixels (H, W, 1 or 3)."""

from typing import Any

import numpy as np

from capsnet import nd
from capsnet._devices import Array
from capsnet.data._folders.colours import LUMA
from capsnet.nd import NDArray
from capsnet.nd._op import floats, op

_LUMA = np.array(LUMA, np.float32)
# The principal components of ImageNet's colours, as columns, each times its eigenvalue.
_COMPONENTS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
) * [55.46, 4.794, 1.148]


@op
def color_normalize(src: NDArray, mean: Any, std: Any = None) -> NDArray:
    """Subtract `mean` from `src` and divide it by `std`, in place. None leaves out that step."""
    floats(src)
    if mean is not None:
        src -= nd.array(mean, src.context, src.dtype)
    if std is not None:
        src /= nd.array(std, src.context, src.dtype)
    return src


def brightened(pixels: Array, change: float) -> Array:
    return pixels * (1 + change)


def contrasted(pixels: Array, change: float) -> Array:
    return pixels + change * (pixels - _grey(pixels).mean())


def saturated(pixels: Array, change: float) -> Array:
    return pixels + change * (pixels - _grey(pixels))


def hue_turned(pixels: Array, turns: float) -> Array:
    """Each pixel further round the colour wheel, with its largest and smallest value kept."""
    if pixels.shape[2] == 1:
        return pixels
    red, green, blue = np.split(pixels, 3, axis=2)
    top = np.maximum(np.maximum(red, green), blue)
    chroma = top - np.minimum(np.minimum(red, green), blue)
    sixths = np.where(
        top == red,
        green - blue,
        np.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    ) / np.where(chroma > 0, chroma, 1)
    k = (sixths + 6 * turns + np.array([5, 3, 1], pixels.dtype)) % 6
    return top - chroma * np.minimum(k, 4 - k).clip(0, 1)


def lit(pixels: Array, amounts: Array) -> Array:
    """With `amounts` of the three components added, on a scale of 0 to 255, as for AlexNet."""
    return pixels if pixels.shape[2] == 1 else pixels + _COMPONENTS @ amounts


def _grey(pixels: Array) -> Array:
    return pixels if pixels.shape[2] == 1 else (pixels @ _LUMA)[..., None]
