"""Grey or RGB planes, with or without alpha, as another number of channels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._folders.frame import as_dtype
from capsnet.errors import InputError

_DARKEST_VISIBLE = 0.2
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


def opaque(planes: NDArray[Any]) -> NDArray[Any]:
    """The picture on black, or on white if it is dark ink that black would swallow."""
    if len(planes) in (1, 3):
        return planes
    colours, alpha, white = planes[:-1], planes[-1], np.iinfo(planes.dtype).max
    if alpha.min() == white:
        return colours
    cover = alpha / np.float32(white)
    on_black = np.stack([as_dtype(plane * cover, planes.dtype) for plane in colours])
    is_ink = on_black.max() < _DARKEST_VISIBLE * white and alpha.any()
    return on_black + (white - alpha) if is_ink else on_black


def with_channels(planes: NDArray[Any], channels: int) -> NDArray[Any]:
    """As grey (1) or RGB (3), or as those with alpha (2, 4)."""
    if len(planes) == channels:
        return planes
    if channels in (2, 4):
        if len(planes) in (2, 4):
            return np.concatenate([with_channels(planes[:-1], channels - 1), planes[-1:]])
        solid = np.full_like(
            planes[:1], np.iinfo(planes.dtype).max if planes.dtype.kind == "u" else 1
        )
        return np.concatenate([with_channels(planes, channels - 1), solid])
    if channels == 3:
        return planes.repeat(3, axis=0)
    red, green, blue = (
        plane * np.float64(share) for plane, share in zip(planes, LUMA, strict=True)
    )
    return as_dtype((red + green + blue)[None], planes.dtype)


def as_eight_bits(planes: NDArray[Any], channels: int, name: str) -> NDArray[np.uint8]:
    """A picture as opaque uint8, grey (1) or RGB (3)."""
    if planes.dtype.kind != "u" and not 0 <= planes.min() <= planes.max() <= 1:
        raise InputError(
            f"{name} holds {planes.dtype} values from {planes.min():g} to {planes.max():g}, which "
            "have no 8-bit form. Read its folder with SourceDataset."
        )
    white = np.iinfo(planes.dtype).max if planes.dtype.kind == "u" else 1
    if white != 255:
        planes = as_dtype(planes * np.float32(255 / white), np.dtype(np.uint8))
    return with_channels(opaque(planes), channels)
