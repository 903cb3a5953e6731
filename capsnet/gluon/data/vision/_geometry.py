"""Transforms that move pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from capsnet import image
from capsnet.gluon._hybrid import HybridBlock
from capsnet.gluon.data.vision._pipeline import probability
from capsnet.image._crops import crop
from capsnet.image._pixels import Size, check_axes, checked_size, picture_like, pixels_of, size_of
from capsnet.image._resizing import check_interp, resize, with_short_side
from capsnet.nd import NDArray
from capsnet.nd._streams import host


class Resize(HybridBlock):
    """A picture or a batch at `size`.

    One number is the side of a square, or with `keep_ratio` the shorter side.
    """

    def __init__(self, size: int | Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = checked_size(size), check_interp(interpolation)
        self._keep_ratio = keep_ratio and np.size(size) == 1

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        size = self._size
        if self._keep_ratio:
            size = with_short_side(size_of(x, batches=True), size[0])
        return resize(x, size, self._interpolation)


class CenterCrop(HybridBlock):
    """The middle of a picture, as `image.center_crop` gives it."""

    def __init__(self, size: int | Size, interpolation: int = 1) -> None:
        super().__init__()
        self._options = checked_size(size), check_interp(interpolation)

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return image.center_crop(x, *self._options)[0]


class RandomResizedCrop(HybridBlock):
    """A random part at `size`, as `image.random_size_crop` gives it for the area `scale`."""

    def __init__(
        self,
        size: int | Size,
        scale: float | Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._options = checked_size(size), scale, ratio, check_interp(interpolation)

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return image.random_size_crop(x, *self._options)[0]


class CropResize(HybridBlock):
    """A fixed box of a picture or a batch, resized to `size` if there is one."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: int | Size | None = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__()
        self._options = (x, y, width, height), size, 1 if interpolation is None else interpolation

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return crop(x, *self._options)


class _RandomFlip(HybridBlock):
    _axis: int

    def __init__(self) -> None:
        super().__init__()

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        pixels = pixels_of(x)
        return picture_like(x, np.flip(pixels, self._axis) if host().random() < 0.5 else pixels)


class RandomFlipLeftRight(_RandomFlip):
    """Mirrors half of the (H, W, C) pictures."""

    _axis = 1


class RandomFlipTopBottom(_RandomFlip):
    """Reverses the rows of half of the (H, W, C) pictures."""

    _axis = 0


class Rotate(HybridBlock):
    """`image.imrotate`, which comes after `ToTensor`."""

    def __init__(
        self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._options = rotation_degrees, zoom_in, zoom_out

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return image.imrotate(x, *self._options)


class RandomRotation(HybridBlock):
    """With `rotate_with_proba`, `Rotate` by an angle within `angle_limits` for each picture."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        if np.shape(angle_limits) != (2,) or not angle_limits[0] < angle_limits[1]:
            raise ValueError(f"angle_limits must be (low, high) in degrees, got {angle_limits!r}")
        self._limits, self._zoom = (angle_limits[0], angle_limits[1]), (zoom_in, zoom_out)
        self._probability = probability("rotate_with_proba", rotate_with_proba)

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        check_axes(x, "C, H, W", batches=True)
        if host().random() >= self._probability:
            return x
        return image.imrotate(x, host().uniform(*self._limits, x.shape[:-3]), *self._zoom)
