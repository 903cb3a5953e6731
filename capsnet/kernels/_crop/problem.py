"""The checked arguments of `soft_crop`, as every body takes them."""

import math
from typing import NamedTuple

from capsnet._devices import Array


class Crop(NamedTuple):
    image: Array
    location: Array
    scale: Array
    size: tuple[int, ...]
    cutoff: float

    @property
    def patch_shape(self) -> tuple[int, ...]:
        return *self.image.shape[:2], *self.size

    @property
    def slopes_shape(self) -> tuple[int, ...]:
        """Of the patch's derivatives in the location and in the scale, along each axis.

        The tuned bodies work these out with the patch, so their gradients never read the image.
        """
        B, C = self.image.shape[:2]
        return B, len(self.size), 2, C * math.prod(self.size)


def as_volumes(array: Array) -> Array:
    """A view (B, C, D, H, W), in which the axes that signals and images lack have length 1."""
    return array[(slice(None), slice(None), *(None,) * (5 - array.ndim))]
