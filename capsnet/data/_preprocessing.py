"""From stored pixels to the float32 in [0, 1] that models see."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._devices import Array
from capsnet.data._images import as_images
from capsnet.data._part import Part
from capsnet.data._reading import Reading
from capsnet.data._rows import Rows
from capsnet.data._survey import sample_of
from capsnet.errors import InputError

_USUAL_WHITES = (1.0, 255.0, 65535.0)
# Resampling and noise push pixels a little past black and white.
_OVERSHOOT = 0.1
_MOST_CLIPPED = 0.01
_STRAY_SHARE = 0.05
_FAINTEST = 1 / 8


@dataclass(frozen=True)
class Preprocessing:
    """The `shape` of a run's images or videos, and the stored values for `black` and `white`.

    Call it on any raw images. In a loop, `conform` each part once and `scale` each batch.
    `dtype` is that of the training images, and `value_range` their extremes if they are floats.
    """

    shape: tuple[int, ...]
    black: float
    white: float
    dtype: str
    value_range: tuple[float, float] = (0.0, 1.0)
    labels: str | None = None
    """The table of labels for later pictures, if one was named when the run was loaded."""

    @classmethod
    def fit(cls, part: Part) -> "Preprocessing":
        """Take the shape and the range from the training rows.

        The range is 0 to 1, 0 to 255 or 0 to 65535 if the pixels are on one of those scales, and
        otherwise, as for standardised data, their own minimum to maximum.
        """
        sample = sample_of(part)
        x = sample.x[:]
        low, high = float(x.min()), float(x.max())
        if not np.float32(low) < np.float32(high):
            raise InputError(f"every pixel of {part.name} is {low:g}. Check how it was saved.")
        extremes = (low, high) if x.dtype.kind == "f" else (0.0, 1.0)
        if white := _usual_white(x.dtype, low, high):
            low, high = 0.0, white
            _refuse_mixed_scales(x, white, part.name, sample.ids)
        return cls(x.shape[1:], low, high, x.dtype.name, extremes)

    def __call__(self, x: Any, name: str = "the input") -> NDArray[np.float32]:
        """Raw images, or a single one, in any layout, as (N, C, H, W) float32 in [0, 1]."""
        images = as_images(x, name, self.shape)[:]
        return to_unit_range(images, *self.range_of(images, name))

    def read(self, x: Any) -> tuple[NDArray[np.float32], tuple[str, ...]]:
        """The same with notes on how they were read, of which only tables have any."""
        return self(x), ()

    def later(self, reading: Reading) -> Reading:
        """The training data's `reading`, for other images that must come out as those did.

        Their groups and labels are their own: another folder may use the same file names.
        """
        is_deep = self.dtype == "uint16" or not self.has_usual_range
        white = self.white if is_deep else _USUAL_WHITES[-1]
        return replace(reading, like=self.shape, white=white, labels=self.labels, group=None)

    def conform(self, part: Part) -> Part:
        """`part` checked against the training shape, and in the training data's units.

        Every part that `fit` did not see must pass through here before `scale` gets its batches.
        """
        part = replace(part, x=as_images(part.x, part.name, self.shape))
        sample = sample_of(part)
        black, white = self.range_of(sample.x[:], part.name, sample.ids)
        if (black, white) == (self.black, self.white):
            return part

        def rescale(x: NDArray[Any]) -> NDArray[np.float32]:
            return to_unit_range(x, black, white) * np.float32(self.white)

        return replace(part, x=part.x.map(rescale) if isinstance(part.x, Rows) else rescale(part.x))

    def scale(self, batch: Array) -> Array:
        """A NumPy or CuPy batch in the training data's units as new float32 in [0, 1].

        It checks nothing, so it never waits for a GPU.
        """
        return to_unit_range(batch, self.black, self.white)

    def range_of(
        self, x: NDArray[Any], name: str, ids: NDArray[Any] | None = None
    ) -> tuple[float, float]:
        """The values of `x` that stand for black and white. Refuses where that is in doubt."""
        low, high = float(x.min()), float(x.max())
        same_integers = x.dtype.name == self.dtype and x.dtype.kind in "ui"
        if same_integers and self.black <= low and 1 < high <= self.white:
            return self.black, self.white
        white = _usual_white(x.dtype, low, high)
        if white and self.has_usual_range:
            _refuse_mixed_scales(x, white, name, ids)
            return 0.0, white
        if self._covers(x, low, high) and self._resembles(x.dtype, low, high):
            if self.has_usual_range:
                _refuse_mixed_scales(x, self.white, name, ids)
            return self.black, self.white
        remedy = (
            "Give uint8 pixels, or floats from 0 to 1."
            if self.has_usual_range
            else "Give an array that is scaled as the training images were."
        )
        raise InputError(
            f"{name} has {x.dtype} pixels from {low:g} to {high:g}, but the training images are "
            f"{self.dtype} from {self.black:g} to {self.white:g}. {remedy}"
        )

    @property
    def has_usual_range(self) -> bool:
        """Whether the training images were plain pictures, to which others can be rescaled."""
        return self.black == 0 and self.white in _USUAL_WHITES

    def describe(self) -> str:
        size = "x".join(map(str, self.shape[-3:]))
        return (
            f"videos of {self.shape[0]} frames of {size}" if self.shape[3:] else f"images of {size}"
        )

    def to_json(self) -> dict[str, Any]:
        """Plain values for `json.dumps`, which `from_json` takes back."""
        return {
            "shape": list(self.shape),
            "black": self.black,
            "white": self.white,
            "dtype": self.dtype,
            "value_range": list(self.value_range),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Preprocessing":
        problem = f"the stored preprocessing is damaged: {stored!r}. Use another checkpoint."
        try:
            shape = tuple(map(int, stored["shape"]))
            black, white = float(stored["black"]), float(stored["white"])
            dtype = np.dtype(stored["dtype"]).name
            low, high = map(float, stored.get("value_range", (0, 1)))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(problem) from error
        if len(shape) not in (3, 4) or min(shape) < 1 or not -np.inf < black < white < np.inf:
            raise InputError(problem)
        return cls(shape, black, white, dtype, (low, high))

    def _covers(self, x: NDArray[Any], low: float, high: float) -> bool:
        """Whether all but a few outliers of `x` lie in the training range."""
        margin = _OVERSHOOT * (self.white - self.black)
        floor, ceiling = self.black - margin, self.white + margin
        if self.black >= 0:
            floor = max(floor, -_OVERSHOOT * high)  # Standardised pixels are small, but not dim.
        if floor <= low and high <= ceiling:
            return True
        clipped = (x < np.float64(floor)) | (x > np.float64(ceiling))
        return bool(clipped.mean() <= _MOST_CLIPPED)

    def _resembles(self, dtype: np.dtype[Any], low: float, high: float) -> bool:
        """Whether pixels inside the training range are in its units, and not in smaller ones."""
        if low == high:
            return True
        usual_white = _usual_white(dtype, low, high)
        if usual_white and (self.black < 0 or self.white > 2 * usual_white):
            return False  # A plain picture that was not transformed as the training images were.
        if not self.has_usual_range and dtype.kind == np.dtype(self.dtype).kind == "f":
            return True  # Outliers stretch such a range far past the contrast of one image.
        return high - low >= _FAINTEST * (self.white - self.black)


def to_unit_range(x: Array, black: float, white: float) -> Array:
    """New float32 with `black` at 0 and `white` at 1, clipped."""
    scaled = x.astype(np.float32, order="C")
    if black:
        scaled -= np.float32(black)
    scaled /= np.float32(white - black)
    return scaled.clip(0, 1, out=scaled)


def _refuse_mixed_scales(
    x: NDArray[Any], white: float, name: str, ids: NDArray[Any] | None
) -> None:
    """A stray large value among floats from 0 to 1 must not turn every other image black."""
    if x.dtype.kind != "f" or white == 1:
        return
    peaks = x.max(axis=tuple(range(1, x.ndim)))
    bright = peaks > 1 + _OVERSHOOT
    if not bright.any():
        return
    above = np.count_nonzero(x > 1 + _OVERSHOOT)
    few_images = bright.sum() <= ((peaks > 0) & ~bright).sum()
    if few_images or above < _STRAY_SHARE * np.count_nonzero(x > 0):
        row = int(bright.argmax())
        raise InputError(
            f"{name} has mostly pixels from 0 to 1, but row {row if ids is None else ids[row]} has "
            f"one of {peaks[row]:g}. Put all images on one scale, or drop such rows."
        )


def _usual_white(dtype: np.dtype[Any], low: float, high: float) -> float | None:
    """1, 255 or 65535, if pixels with these extremes are on that scale."""
    if low < -_OVERSHOOT * high:
        return None
    if high <= 1 + _OVERSHOOT:
        return 1.0
    if dtype == np.uint8:
        return 255.0
    return next((w for w in _USUAL_WHITES if w / 2 < high <= w * (1 + _OVERSHOOT)), None)
