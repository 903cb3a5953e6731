"""Arrays of images as users hold them, checked and turned into (N, C, H, W) or (N, T, C, H, W)."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._devices import to_host
from capsnet.data._rows import AnyRows, Rows
from capsnet.errors import InputError

_MOST_COLOUR_CHANNELS = 4
_ORDER = "NTCHW"
_OTHER_COLOUR: dict[int | None, int] = {1: 3, 3: 1}

Shape = tuple[int | None, ...]
"""One image's or video's, with None for a height or width that may be any."""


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


def as_images(
    value: Any,
    name: str,
    shape: Shape | None = None,
    axes: str | None = None,
    any_colour: bool = False,
) -> AnyRows:
    """`value` as images or videos with their channels first, in their own dtype, without a copy.

    Channels may come first, last or not at all. `axes`, such as "NHWC", says which. Or else a
    known `shape` of one row does, which admits a single image too, and must be met, though
    with `any_colour` grey and RGB stand in for each other.
    An array is checked to be finite. `Rows` stay unread.
    """
    x = value if isinstance(value, Rows) else as_array(value, name)
    if x.dtype.kind not in "buif":
        raise InputError(
            f"{name} holds values of type {x.dtype}, which are not pixels. "
            "Store the images as uint8 or float32."
        )
    if 0 in x.shape:
        raise InputError(f"{name} is empty: its shape is {x.shape}. Give at least one image.")
    if shape is None:
        x = _arranged(x, _checked(axes, x.shape, name) if axes else _guess_axes(x.shape, name))
    else:
        x = _matched(x, name, shape, axes, any_colour)
    if not isinstance(x, Rows):
        check_finite(x, name)
    return x


def check_finite(x: NDArray[Any], name: str) -> None:
    """Refuse images that float32 cannot hold."""
    if x.dtype.kind == "f":
        refuse_unbounded(*extremes_of(x), name, np.arange(len(x)))


def extremes_of(x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's least and greatest value. NaN spreads to them, so no mask is needed to find it."""
    axes = tuple(range(1, x.ndim))
    return x.min(axis=axes), x.max(axis=axes)


def refuse_unbounded(lows: NDArray[Any], highs: NDArray[Any], name: str, ids: NDArray[Any]) -> None:
    largest = np.maximum(np.abs(lows), np.abs(highs))
    bad = np.flatnonzero(~(largest <= np.finfo(np.float32).max))
    if bad.size:
        raise InputError(
            f"{name} has NaN or infinite pixels in {bad.size:,} of {len(lows):,} images, first in "
            f"row {ids[bad[0]]}. Drop those images or fill in the pixels."
        )


def describe_shape(shape: Shape) -> str:
    *frames, channels, height, width = shape
    size = f"{height}×{width}" if height else "of any size"
    picture = f"{size} with {channels} channel{'' if channels == 1 else 's'}"
    return f"{frames[0]} frames of {picture}" if frames else picture


def _checked(axes: str, shape: tuple[int, ...], name: str) -> str:
    letters = axes.upper()
    if len(set(letters)) != len(letters) or not set("NHW") <= set(letters) <= set(_ORDER):
        raise InputError(
            f"the setting axes must name N (rows), H (height) and W (width) once each, and C "
            f"(channels) and T (frames) if they are there, as in NHWC; got {axes!r}"
        )
    if len(letters) != len(shape):
        raise InputError(
            f"{name} has the shape {shape}, which the {len(letters)} axes {letters} do not "
            "describe. Correct the setting axes, or set axes=none."
        )
    return letters


def _guess_axes(shape: tuple[int, ...], name: str) -> str:
    if len(shape) == 3:
        return "NHW"
    if len(shape) not in (4, 5):
        raise InputError(
            f"{name} has the shape {shape}, and images need (N, H, W), (N, C, H, W) or "
            "(N, H, W, C). Reshape flat rows first, as in x.reshape(-1, 28, 28)."
        )
    first, middle, last = shape[-3:]
    if min(first, last) > _MOST_COLOUR_CHANNELS and middle in (first, last):
        channels_last = middle != last  # Many bands: the square pair of axes is the picture.
    else:
        channels_last = last < first
    return "NT"[: len(shape) - 3] + ("HWC" if channels_last else "CHW")


def _matched(x: AnyRows, name: str, shape: Shape, axes: str | None, any_colour: bool) -> AnyRows:
    leading = "NT"[: len(shape) - 2]
    wanted = dict(zip(leading[1:] + "CHW", shape, strict=True))
    orders = [leading + rest for rest in ("CHW", "HWC", "HW")]
    if axes:
        orders = [axes.upper() if len(axes) == x.ndim + 1 else _checked(axes, x.shape, name)]
    if not isinstance(x, Rows):
        single = [order.replace("N", "") for order in orders]
        orders += single
        if None in shape and not axes and x.shape[-1] <= _MOST_COLOUR_CHANNELS:
            # (H, W, 3) must not pass for H grey images that are three pixels wide.
            orders = [order for order in orders if order != leading + "HW"]
    colours = [wanted["C"]]
    if any_colour and wanted["C"] in _OTHER_COLOUR:
        colours.append(_OTHER_COLOUR[wanted["C"]])
    for channels, order in product(colours, (each for each in orders if len(each) == x.ndim)):
        sizes = {"C": 1} | dict(zip(order, x.shape, strict=True))
        asked = wanted | {"C": channels}
        fits = all(size in (None, sizes.get(axis)) for axis, size in asked.items())
        if fits and ("T" in sizes) == ("T" in wanted):
            return _arranged(x, order)
    layout = ", ".join(str(size or axis) for axis, size in wanted.items())
    raise InputError(
        f"{name} has the shape {x.shape}, but the training images are {describe_shape(shape)}. "
        f"Resize or reshape it to (N, {layout})."
    )


def _arranged(x: AnyRows, axes: str) -> AnyRows:
    wanted = _ORDER if "T" in axes else _ORDER.replace("T", "")
    if axes == wanted:
        return x
    padded = axes + "".join(axis for axis in wanted if axis not in axes)

    def arrange(array: NDArray[Any]) -> NDArray[Any]:
        whole = np.expand_dims(array, tuple(range(len(axes), len(padded))))
        return whole.transpose([padded.index(axis) for axis in wanted])

    # Only rows that lie along the first axis can be read a few at a time.
    return x.map(arrange) if isinstance(x, Rows) and axes[0] == "N" else arrange(x[:])
