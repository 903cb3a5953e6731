"""From an NDArray to pixels on the host, where pictures are worked on, and back."""

from typing import Any, NoReturn

import numpy as np

from capsnet._devices import Array, to_context, to_host
from capsnet.nd import NDArray
from capsnet.nd._op import not_an_array, track

Size = tuple[int, int]
"""Width, then height."""


def check_axes(src: object, axes: str, batches: bool = False) -> None:
    """Require one picture with `axes` such as "H, W, C", or with `batches` also several."""
    if not isinstance(src, NDArray):
        raise not_an_array(src)
    if not (src.ndim == 3 or (batches and src.ndim == 4)) or not src.size:
        raise ValueError(
            f"expected a picture ({axes}){f' or a batch (N, {axes})' if batches else ''}, got "
            f"shape {src.shape}. A grey picture needs its channel axis too, of length 1."
        )


def pixels_of(src: NDArray, batches: bool = False) -> Array:
    check_axes(src, "H, W, C", batches)
    return to_host(src.raw)


def size_of(src: NDArray, batches: bool = False) -> Size:
    check_axes(src, "H, W, C", batches)
    return src.shape[-2], src.shape[-3]


def checked_size(size: Any) -> Size:
    """One side, or a width and a height, as the latter."""
    sides = np.atleast_1d(size)
    if sides.shape not in ((1,), (2,)) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise ValueError(f"expected a side or (width, height), in whole pixels, got {size!r}")
    return int(sides[0]), int(sides[-1])


def picture_like(src: NDArray, values: Array) -> NDArray:
    """A copy of `values` with the dtype and device of `src`. Integers are rounded and clipped."""
    if src.raw.dtype.kind in "iu" and values.dtype.kind == "f":
        limits = np.iinfo(src.dtype)
        values = np.rint(values).clip(limits.min, limits.max)
    result = to_context(values.astype(src.dtype, order="C"), src.context)
    return track(result, [src], _no_gradient)


def _no_gradient(*_: object) -> NoReturn:
    raise RuntimeError(
        "resizing, turning, flipping or recolouring a picture has no gradient. "
        "Do it before recording, or detach() the picture."
    )
