"""Arrays of images as users hold them, checked and turned into (N, C, H, W)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.context import to_host
from capsnet.errors import InputError

_MOST_COLOUR_CHANNELS = 4


def as_array(value: Any, name: str) -> NDArray[Any]:
    """Any array-like as a NumPy array on the host."""
    try:
        array = np.asarray(to_host(value))
        # pandas keeps text, and often numbers, as objects.
        return np.array(array.tolist()) if array.dtype == object else array
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name} cannot be made into an array ({error}). Give rows that all have one shape."
        ) from error


def as_images(value: Any, name: str, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
    """`value` as finite (N, C, H, W) images in their own dtype, without a copy.

    Channels may come first, last or not at all. A known `shape` (C, H, W) settles which, admits
    a single image, and must be met.
    """
    x = as_array(value, name)
    if x.dtype.kind not in "buif":
        raise InputError(
            f"{name} holds values of type {x.dtype}, which are not pixels. "
            "Store the images as uint8 or float32."
        )
    if x.size == 0:
        raise InputError(f"{name} is empty: its shape is {x.shape}. Give at least one image.")
    x = _guess_layout(x, name) if shape is None else _match_layout(x, name, shape)
    check_finite(x, name)
    return x


def check_finite(x: NDArray[Any], name: str) -> None:
    """Refuse images that float32 cannot hold."""
    if x.dtype.kind != "f":
        return
    axes = tuple(range(1, x.ndim))
    # NaN spreads to the extremes, so this needs no mask as large as the data.
    largest = np.maximum(np.abs(x.min(axis=axes)), np.abs(x.max(axis=axes)))
    bad = np.flatnonzero(~(largest <= np.finfo(np.float32).max))
    if bad.size:
        raise InputError(
            f"{name} has NaN or infinite pixels in {bad.size:,} of {len(x):,} images, first in "
            f"row {bad[0]}. Drop those images or fill in the pixels."
        )


def describe_shape(shape: tuple[int, ...]) -> str:
    channels, height, width = shape
    return f"{height}×{width} with {channels} channel{'' if channels == 1 else 's'}"


def _guess_layout(x: NDArray[Any], name: str) -> NDArray[Any]:
    if x.ndim == 3:
        return x[:, None]
    if x.ndim != 4:
        raise InputError(
            f"{name} has the shape {x.shape}, and images need (N, H, W), (N, C, H, W) or "
            "(N, H, W, C). Reshape flat rows first, as in x.reshape(-1, 28, 28)."
        )
    _, first, middle, last = x.shape
    if min(first, last) > _MOST_COLOUR_CHANNELS and middle in (first, last):
        channels_last = middle != last  # Many bands: the square pair of axes is the picture.
    else:
        channels_last = last < first
    return x.transpose(0, 3, 1, 2) if channels_last else x


def _match_layout(x: NDArray[Any], name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    channels, height, width = shape
    for images in (x, x[None]):
        if images.shape[1:] == (channels, height, width):
            return images
        if images.shape[1:] == (height, width, channels):
            return images.transpose(0, 3, 1, 2)
        if images.shape[1:] == (height, width) and channels == 1:
            return images[:, None]
    raise InputError(
        f"{name} has the shape {x.shape}, but the training images are {describe_shape(shape)}. "
        f"Resize or reshape it to (N, {channels}, {height}, {width})."
    )
