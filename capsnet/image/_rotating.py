"""Turning pictures about their centres."""

import numpy as np

from capsnet._devices import Array, to_host
from capsnet.data._warp import rotations, warped
from capsnet.image._pixels import check_axes, picture_like
from capsnet.nd import NDArray


def imrotate(
    src: NDArray, rotation_degrees: float | Array, zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Float32 (C, H, W) or (N, C, H, W) turned anticlockwise, by one angle or by one for each.

    The corners become 0. `zoom_in` enlarges until there are none, and `zoom_out` shrinks until
    nothing is cut off.
    """
    check_axes(src, "C, H, W", batches=True)
    if src.dtype != np.float32:
        raise TypeError(f"expected a float32 picture, got {src.raw.dtype}. Turn it after ToTensor.")
    if zoom_in and zoom_out:
        raise ValueError("zoom_in and zoom_out exclude each other")
    batch = to_host(src.raw).reshape(-1, *src.shape[-3:])
    degrees = np.asarray(rotation_degrees, float)
    if degrees.shape not in ((), (len(batch),)) or not np.isfinite(degrees).all():
        raise ValueError(f"expected one finite angle, or {len(batch)} of them, got {degrees}")
    maps = rotations(np.broadcast_to(degrees, len(batch)))
    if zoom_in or zoom_out:
        sides = np.array(src.shape[-2:])
        growth = (np.abs(maps) @ sides / sides).max(axis=1)[:, None, None]
        maps = maps * growth if zoom_in else maps / growth
    return picture_like(src, warped(batch, maps).reshape(src.shape))
