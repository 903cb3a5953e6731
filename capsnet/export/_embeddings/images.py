"""The pictures that go with the vectors, read a few at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._rows import AnyRows
from capsnet.export._embeddings.rows import Numbers, spans

_LARGE_SIDE, _SMALL_SIDE = 64, 32
_MOST_LARGE = 10_000


@dataclass(frozen=True, eq=False)
class Images:
    """Stored images `(N, C, H, W)` or videos `(N, T, C, H, W)`. A slice of them is uint8."""

    stored: AnyRows
    scale: Callable[[NDArray[Any]], NDArray[np.float32]]
    """From some stored rows to new floats in [0, 1]."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def dtype(self) -> np.dtype[np.uint8]:
        return np.dtype(np.uint8)

    def __getitem__(self, rows: slice) -> NDArray[np.uint8]:
        return _to_bytes(self.scale(self.stored[rows]))

    def thumbnail_shape(self, count: int, longest: int = _LARGE_SIDE) -> tuple[int, int, int]:
        """The (h, w, 1 or 3) that suits `count` thumbnails. They shrink, but never grow."""
        channels, height, width = self.shape[-3:]
        longest = min(longest, _LARGE_SIDE if count <= _MOST_LARGE else _SMALL_SIDE)
        factor = min(1, longest / max(height, width))
        down, across = (max(1, round(side * factor)) for side in (height, width))
        return down, across, 3 if channels in (3, 4) else 1

    def thumbnails(self, rows: Numbers, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
        """`(len(rows), *shape)`. A video shows its middle frame."""
        height, width, channels = shape
        small = np.empty((len(rows), *shape), np.uint8)
        for span in spans(len(rows), self.shape[1:]):
            pixels = self.scale(self.stored[rows[span]])
            if pixels.ndim == 5:
                pixels = pixels[:, pixels.shape[1] // 2]
            if pixels.shape[1] != channels:
                pixels = pixels[:, :3] if channels == 3 else pixels.mean(axis=1, keepdims=True)
            if pixels.shape[2:] != (height, width):
                pixels = _shares(height, pixels.shape[2]) @ pixels
                pixels = pixels @ _shares(width, pixels.shape[3]).T
            small[span] = _to_bytes(pixels).transpose(0, 2, 3, 1)
        return small


def _shares(new: int, old: int) -> NDArray[np.float32]:
    """`(new, old)`: how much of each new pixel's area each old one covers."""
    edges = np.arange(new + 1) * old / new
    covered = (edges[:, None] - np.arange(old)).clip(0, 1)
    return (np.diff(covered, axis=0) * (new / old)).astype(np.float32)


def _to_bytes(pixels: NDArray[np.float32]) -> NDArray[np.uint8]:
    pixels *= 255
    pixels += 0.5
    return pixels.astype(np.uint8)
