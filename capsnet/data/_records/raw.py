"""Images that a record holds as plain values, and their type and shape where it does not say."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsnet.data._reading import Reading
from capsnet.data._records.keys import Keys
from capsnet.errors import InputError
from capsnet.formats._example import Example, parse_tensor

_NAMES = "uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64 bool".split()  # noqa: SIM905
_DTYPES = {
    spelling: dtype
    for plain in map(np.dtype, _NAMES)
    for dtype in (plain.newbyteorder(">"), plain.newbyteorder("<"))
    for spelling in (dtype.name, dtype.str)
}
# Bytes seldom make sense as one of these by chance, so they are tried before the narrow types.
_TELLING = ("float64", "float32", "int64", "int32")
_BY_SIZE = ("uint8", "uint16", "float32", "float64")
_MOST_GUESSED_CHANNELS = 4
_CLEARLY_SMOOTHER = 0.8


class RawLayout(NamedTuple):
    """How to read every record's values. `axes` is None where the shape must show them."""

    keys: Keys
    dtype: np.dtype[Any]
    axes: str | None
    shape: tuple[int, ...]

    def image(self, example: Example) -> NDArray[Any]:
        """The record's image, with its axes as they are stored."""
        values = _values(example, self.keys.x, self.dtype)
        if values.ndim > 1 and not self.shape:
            return values
        shape = self.shape or _stated_shape(example, self.keys, values.size, self.axes)
        shape = shape or _square(values.size, self.axes)
        if shape and min(shape) > 0:
            with suppress(ValueError):
                return values.reshape(shape)
        raise InputError(
            f"{self.keys.x!r} in {example.name} holds {values.size:,} values of {values.dtype.name}"
            f", which {f'do not fill the shape {shape}' if shape else 'make no square image'}. "
            "Say what they are, as with --set record_shape=32,48,3 --set record_dtype=float32."
        )


def find_layout(
    sample: Sequence[Example], keys: Keys, reading: Reading
) -> tuple[RawLayout, list[str]]:
    """The layout, from the settings, the records' own words or their values. Notes any guess."""
    first = sample[0]
    if reading.like and "axes" in keys.others:
        # A run's settings describe its training files, and these describe themselves.
        reading = Reading()
    axes = reading.axes or keys.text(first, "axes")
    axes = axes and "N" + axes.upper().replace("N", "")  # A record is one row, so "CHW" will do.
    layout = RawLayout(keys, np.dtype(np.uint8), axes, reading.record_shape)
    guessed = []
    if name := reading.record_dtype or keys.text(first, "dtype"):
        layout = layout._replace(dtype=_dtype_named(name, first))
    elif _is_plain_bytes(first, keys.x):
        layout = _with_likely_dtype(layout, sample)
        guessed += ["record_dtype"] * (layout.dtype != np.uint8 or not _is_stated(layout, first))
    if not _is_stated(layout, first):
        guessed.append("record_shape")
    has_free_order = _values(first, keys.x, layout.dtype).ndim == 1 and "shape" not in keys.others
    if not (axes or layout.shape) and has_free_order:
        layout = _with_likely_axes(layout, sample)
        guessed += ["axes"] * (layout.axes == "NCHW")
    image = layout.image(first)
    found = f"{image.dtype.name} of shape {image.shape}"
    notes = [f"{keys.x!r} is read as {found}; if it is not, set {' or '.join(guessed)}"]
    return layout, notes if guessed else []


def _values(example: Example, key: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Flat, unless they are a serialised tensor."""
    values = example.get(key)
    if not values:
        raise InputError(f"{example.name} has no {key!r}. Give every record an image.")
    if not isinstance(values[0], bytes):
        return np.array(values, np.float32 if isinstance(values[0], float) else np.int64)
    content = b"".join(values)
    if (tensor := parse_tensor(content)) is not None:
        return tensor
    if len(content) % dtype.itemsize:
        raise InputError(
            f"{key!r} in {example.name} has {len(content):,} bytes, which are not values of "
            f"{dtype.name}. Set record_dtype to their type."
        )
    return np.frombuffer(content, dtype)


def _is_plain_bytes(example: Example, key: str) -> bool:
    values = _values(example, key, np.dtype(np.uint8))
    return values.ndim == 1 and values.dtype == np.uint8


def _is_stated(layout: RawLayout, example: Example) -> bool:
    values = _values(example, layout.keys.x, layout.dtype)
    stated = _stated_shape(example, layout.keys, values.size, layout.axes)
    return bool(layout.shape or stated) or values.ndim > 1


def _stated_shape(example: Example, keys: Keys, size: int, axes: str | None) -> tuple[int, ...]:
    if shape := keys.integers(example, "shape"):
        return tuple(shape)
    sides = {axis: side[0] for axis in "THWC" if (side := keys.integers(example, axis))}
    if not {"H", "W"} <= sides.keys():
        return ()
    if "C" not in sides:
        channels = size // max(1, math.prod(sides.values()))
        sides["C"] = channels if 0 < channels <= _MOST_GUESSED_CHANNELS else 1
    return _in_order(sides, axes)


def _square(size: int, axes: str | None) -> tuple[int, ...]:
    """No number is both a square and three times one."""
    for channels in (1, 3):
        if (side := math.isqrt(size // channels)) > 1 and channels * side * side == size:
            return _in_order({"H": side, "W": side, "C": channels}, axes)
    return ()


def _in_order(sides: dict[str, int], axes: str | None) -> tuple[int, ...]:
    order = axes if axes and {"H", "W"} <= set(axes) else "THWC"  # Others are refused later.
    return tuple(sides[axis] for axis in order if axis in sides)


def _dtype_named(name: str, example: Example) -> np.dtype[Any]:
    if name not in _DTYPES:
        raise InputError(
            f"cannot read {example.name} as {name!r}. Set record_dtype to one of "
            f"{', '.join(_NAMES)}, or to a code such as >u2 for big-endian values."
        )
    return _DTYPES[name]


def _with_likely_dtype(layout: RawLayout, sample: Sequence[Example]) -> RawLayout:
    """The first type that fills the shape. If none does, `layout`, which will say so."""
    key = layout.keys.x
    contents = [b"".join(each.get(key)) for each in sample if _is_plain_bytes(each, key)]
    telling = [name for name in _TELLING if _are_pixels(contents, _DTYPES[name])]
    for name in (*telling, *_BY_SIZE):
        with suppress(InputError):
            (trial := layout._replace(dtype=_DTYPES[name])).image(sample[0])
            return trial
    return layout


def _are_pixels(contents: Sequence[bytes], dtype: np.dtype[Any]) -> bool:
    """Whether all values have sizes that pixels have, on any usual scale."""
    if any(len(content) % dtype.itemsize for content in contents):
        return False
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.frombuffer(b"".join(contents), dtype).astype(np.float64))
    sizes = sizes[sizes != 0]
    # A blur or a resampling leaves a few floats very close to 0.
    return bool(sizes.size and (sizes < 65536).all() and np.median(sizes) > 1e-4)


def _with_likely_axes(layout: RawLayout, sample: Sequence[Example]) -> RawLayout:
    """Channels last, as is TensorFlow's habit, unless the pictures are much smoother otherwise."""
    last, first = layout._replace(axes="NHWC"), layout._replace(axes="NCHW")
    if "T" in layout.keys.others:
        return layout._replace(axes="NTHWC")
    as_last = sum(_roughness(last.image(example).transpose(2, 0, 1)) for example in sample)
    as_first = sum(_roughness(first.image(example)) for example in sample)
    return first if as_first < _CLEARLY_SMOOTHER * as_last else last


def _roughness(planes: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        values = planes.astype(np.float32)
        return float(sum(np.abs(np.diff(values, axis=axis)).sum() for axis in (1, 2)))
