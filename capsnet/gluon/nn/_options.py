"""Checks on the options that several layers share."""

from collections.abc import Callable
from numbers import Integral

from capsnet.nd import NDArray
from capsnet.nd._array import Shape
from capsnet.nd._operators import ACTIVATIONS


def activation_named(name: str) -> Callable[[NDArray], NDArray]:
    if name not in ACTIVATIONS:
        raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)}, got {name!r}")
    return ACTIVATIONS[name]


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of {least} or more, got {value!r}")
    return int(value)


def sizes(name: str, value: Shape, least: int, count: int) -> tuple[int, ...]:
    """A size for each of `count` axes, from one number or that many."""
    each = value if isinstance(value, tuple | list) else (value,) * count
    if len(each) != count:
        many = ("a tuple of one", "two", "three")[count - 1]
        raise ValueError(f"{name} must be one integer or {many}, got {value!r}")
    return tuple(whole(name, size, least) for size in each)


def pair(name: str, value: Shape, least: int) -> tuple[int, int]:
    """A size for the rows and one for the columns, from one number or two."""
    rows, columns = sizes(name, value, least, 2)
    return rows, columns


def check_axes(x: NDArray, layout: str) -> None:
    if x.ndim != len(layout):
        raise ValueError(f"expected an input of shape ({', '.join(layout)}), got {x.shape}")


def check_images(x: NDArray) -> None:
    check_axes(x, "NCHW")
