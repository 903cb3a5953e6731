"""Checks on the options that several layers share."""

from collections.abc import Callable
from numbers import Integral

from capsnet import nd
from capsnet.nd import NDArray
from capsnet.nd._array import Shape

_ACTIVATIONS: dict[str, Callable[[NDArray], NDArray]] = {
    "relu": nd.relu,
    "sigmoid": nd.sigmoid,
    "softplus": nd.softplus,
    "softrelu": nd.softplus,
    "softsign": nd.softsign,
    "tanh": nd.tanh,
}


def activation_named(name: str) -> Callable[[NDArray], NDArray]:
    if name not in _ACTIVATIONS:
        raise ValueError(f"the activation must be one of {', '.join(_ACTIVATIONS)}, got {name!r}")
    return _ACTIVATIONS[name]


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of {least} or more, got {value!r}")
    return int(value)


def pair(name: str, value: Shape, least: int) -> tuple[int, int]:
    """A size for the rows and one for the columns, from one number or two."""
    sizes = value if isinstance(value, tuple | list) else (value, value)
    if len(sizes) != 2:
        raise ValueError(f"{name} must be one integer or two, got {value!r}")
    return whole(name, sizes[0], least), whole(name, sizes[1], least)


def check_layout(layout: str) -> None:
    if layout != "NCHW":
        raise ValueError(f"the only layout is 'NCHW', got {layout!r}. Transpose the images.")


def check_images(x: NDArray) -> None:
    if x.ndim != 4:
        raise ValueError(f"expected images of shape (N, C, H, W), got {x.shape}")
