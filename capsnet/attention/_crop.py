"""The soft crop as a layer, and the units in which a glimpse can be placed."""

from collections.abc import Iterable, Sequence
from typing import Any

from capsnet import nd
from capsnet.gluon import HybridBlock
from capsnet.gluon.nn._options import whole
from capsnet.nd import NDArray


class SoftCrop(HybridBlock):
    """A differentiable crop: `(B, C, *N)`, `location (B, d)`, `scale (B, d)` → `(B, C, *size)`.

    Along each of the 1 to 3 axes, sample j is a Gaussian average around the pixel coordinate
    `location + (j - size / 2) / scale`. So a `scale` above 1 zooms in, and in an image the order
    is (row, column). One number for `size` serves every axis. See `kernels.soft_crop`.
    """

    def __init__(self, size: int | Sequence[int], *, cutoff: float = 6.0, **block: Any) -> None:
        super().__init__(**block)
        if isinstance(size, Iterable):
            self._size: int | tuple[int, ...] = tuple(whole("size", side, 1) for side in size)
        else:
            self._size = whole("size", size, 1)
        self._cutoff = cutoff

    def hybrid_forward(self, F: Any, image: NDArray, location: NDArray, scale: NDArray) -> NDArray:
        size = self._sides(image.ndim - 2)
        return nd.soft_crop(image, location, scale, size=size, cutoff=self._cutoff)

    def from_normalized(
        self, shape: Sequence[int], center: NDArray, extent: NDArray, *, align_corners: bool = False
    ) -> tuple[NDArray, NDArray]:
        """The `location` and `scale` of a glimpse in PyTorch's units, in images of `shape`.

        `center` runs from -1 to 1 across the image, and `extent` is the share of it that the
        glimpse spans. Both are `(B, d)`, in the order of the array's axes. The samples then lie
        where `affine_grid` puts them for `[[extent_x, 0, center_x], [0, extent_y, center_y]]`.
        """
        size, sides = self._sides(len(shape) - 2), shape[2:]
        if not center.shape == extent.shape == (shape[0], len(sides)):
            raise ValueError(
                f"expected center and extent of shape {(shape[0], len(sides))} for images of shape "
                f"{tuple(shape)}, got {center.shape} and {extent.shape}"
            )
        inset = int(align_corners)
        if min(*size, *sides) <= inset:
            raise ValueError(f"the sides {size} and {tuple(sides)} must all be above {inset}")
        spans = _per_axis([side - inset for side in sides], center)
        middles = _per_axis([(side - 1) / 2 for side in sides], center)
        spacing = extent * (spans / _per_axis([side - inset for side in size], center))
        # The kernel puts sample size / 2 at `location`, half a sample past the glimpse's middle.
        return (center * spans + spacing) * 0.5 + middles, 1 / spacing

    def boxes(self, location: NDArray, scale: NDArray) -> NDArray:
        """The glimpses' edges, `(B, 2d)`: in an image top, left, bottom and right.

        They count from the image's corner, so all of it is `(0, 0, H, W)`. A box may stick out.
        """
        size = _per_axis(self._sides(location.shape[1]), location)
        start = location + 0.5 - (size + 1) / (2 * scale)
        return nd.concat(start, start + size / scale)

    def _sides(self, axes: int) -> tuple[int, ...]:
        size = (self._size,) * axes if isinstance(self._size, int) else self._size
        if not 1 <= axes == len(size):
            raise ValueError(
                f"a glimpse of size {self._size} does not fit {axes} axes after (B, C)"
            )
        return size

    def _settings(self) -> str:
        return f"size={self._size}"


def _per_axis(values: Sequence[float], like: NDArray) -> Any:
    """A number for each column of `like`. It is made on the device, so a GPU waits for nothing."""
    if len(set(values)) == 1:
        return values[0]
    return nd.concat(*(nd.full((1, 1), v, ctx=like.context, dtype=like.dtype) for v in values))
