"""Borders around an array."""

from collections.abc import Sequence

from capsnet._devices import array_module
from capsnet.nd._array import NDArray
from capsnet.nd._indexing import take
from capsnet.nd._op import along, op, track


@op
def pad(data: NDArray, mode: str, pad_width: Sequence[int], constant_value: float = 0) -> NDArray:
    """The array with borders: "constant", its "edge" repeated, or to "reflect" about the edge.

    `pad_width` is flat: before and after the first axis, before and after the second, and so on.
    """
    if mode not in ("constant", "edge", "reflect"):
        raise ValueError(f"mode must be 'constant', 'edge' or 'reflect', got {mode!r}")
    if len(pad_width) != 2 * data.ndim or min(pad_width) < 0:
        raise ValueError(
            f"pad_width must be {2 * data.ndim} integers of 0 or more, two for each axis of "
            f"{data.shape}, got {pad_width}"
        )
    if not any(pad_width):
        return data.copy()
    for axis, widths in enumerate(zip(pad_width[::2], pad_width[1::2], strict=True)):
        if mode == "constant":
            data = pad_axis(data, axis, *widths, constant_value)
        elif any(widths):
            data = _extended(data, axis, *widths, reflect=mode == "reflect")
    return data


def pad_axis(data: NDArray, axis: int, before: int, after: int, value: float = 0) -> NDArray:
    """Constant borders on one axis. With none to add this is `data` itself."""
    if not (before or after):
        return data
    x, shape = data.raw, list(data.shape)
    shape[axis] += before + after
    inside = along(axis, slice(before, shape[axis] - after))
    y = array_module(x).full_like(x, value, shape=tuple(shape))
    y[inside] = x
    return track(y, (data,), lambda g, needs: (g[inside],))


def _extended(data: NDArray, axis: int, before: int, after: int, reflect: bool) -> NDArray:
    xp, last = array_module(data.raw), data.shape[axis] - 1
    sources = xp.arange(-before, last + 1 + after)
    if reflect:
        if max(before, after) > last:
            raise ValueError(
                f"axis {axis} of {data.shape} can reflect at most {last}, got {max(before, after)}"
            )
        sources = last - xp.abs(last - xp.abs(sources))
    return take(data, NDArray(sources), axis, mode="clip")
