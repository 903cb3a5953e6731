"""Initial values for parameters. They are drawn on the host, so every device gets the same."""

import math
import re
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from capsnet._devices import Array
from capsnet.nd import NDArray
from capsnet.nd._streams import host

__all__ = [
    "Bilinear",
    "Constant",
    "Initializer",
    "LSTMBias",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "RecurrentIdentity",
    "Uniform",
    "Xavier",
    "Zero",
    "create",
    "register",
]

_Kind = TypeVar("_Kind", bound=type["Initializer"])


class Initializer:
    """The base class. As in MXNet, a subclass fills `arr` in `_init_weight(name, arr)`.

    `arr` is on the CPU. The keywords that MXNet's subclasses pass up are of no use here.
    """

    def __init__(self, **settings: Any) -> None:
        pass

    def __call__(self, name: str, arr: NDArray) -> None:
        self._init_weight(name, arr)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")


_BY_NAME: dict[str, type[Initializer]] = {}


def register(klass: _Kind) -> _Kind:
    """A class decorator that lets an initialiser be given by its name, in any case."""
    _BY_NAME[klass.__name__.lower()] = klass
    return klass


def create(initializer: Initializer | str, *args: Any, **kwargs: Any) -> Initializer:
    """The initialiser of that name, made with the other arguments; or the one given."""
    if isinstance(initializer, str):
        name = _one_of("the initialiser", initializer.lower(), tuple(sorted(_BY_NAME)))
        return _BY_NAME[name](*args, **kwargs)
    if not isinstance(initializer, Initializer) or args or kwargs:
        raise TypeError(f"expected an Initializer alone, or the name of one, got {initializer!r}")
    return initializer


def _draw(distribution: str, shape: tuple[int, ...], scale: float) -> Array:
    """Uniform on ±`scale`, or normal with deviation `scale`. Any dtype gets the same values."""
    if distribution == "uniform":
        values = host().random(shape, dtype=np.float32)
        values -= 0.5
        values *= 2 * scale
    else:
        values = host().standard_normal(shape, dtype=np.float32)
        values *= scale
    return values


def _one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def _matrix_shape(initializer: Initializer, name: str, arr: NDArray) -> tuple[int, ...]:
    if arr.ndim < 2:
        raise ValueError(
            f"{type(initializer).__name__} needs two or more axes, but {name} has shape "
            f"{arr.shape}. Give that parameter an init of its own."
        )
    return arr.shape


@register
class Constant(Initializer):
    """A number, or an array that broadcasts to the parameter's shape."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = np.asarray(self.value)


@register
class Zero(Constant):
    """Zeros."""

    def __init__(self) -> None:
        super().__init__(0)


@register
class One(Constant):
    """Ones."""

    def __init__(self) -> None:
        super().__init__(1)


@register
class Uniform(Initializer):
    """Uniform between -`scale` and `scale`. This is the default."""

    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = _draw("uniform", arr.shape, self.scale)


@register
class Normal(Initializer):
    """Gaussian with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = _draw("normal", arr.shape, self.sigma)


@register
class Xavier(Initializer):
    """Uniform on ±s, or Gaussian with deviation s, where s = √(`magnitude` / fan).

    The shape is read as (out, in, kernel...). `factor_type` picks the fan: "in", "out" or their
    "avg". Glorot and Bengio (2010).
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        self.rnd_type = _one_of("rnd_type", rnd_type, ("uniform", "gaussian"))
        self.factor_type = _one_of("factor_type", factor_type, ("avg", "in", "out"))
        self.magnitude = magnitude

    def _init_weight(self, name: str, arr: NDArray) -> None:
        outputs, inputs, *kernel = _matrix_shape(self, name, arr)
        units = {"avg": (inputs + outputs) / 2, "in": inputs, "out": outputs}[self.factor_type]
        scale = math.sqrt(self.magnitude / (units * math.prod(kernel)))
        arr[:] = _draw(self.rnd_type, arr.shape, scale)


@register
class MSRAPrelu(Xavier):
    """Gaussian with variance 2 / ((1 + `slope`²) fan), for (leaky) ReLUs. He et al. (2015)."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))


@register
class Orthogonal(Initializer):
    """`scale` times a random (out, rest) matrix with orthonormal rows or columns.

    Saxe et al. (2014).
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        self.scale = scale
        self.rand_type = _one_of("rand_type", rand_type, ("uniform", "normal"))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        rows, *rest = _matrix_shape(self, name, arr)
        draw = _draw(self.rand_type, (rows, math.prod(rest)), 1).astype(np.float64)
        left, _, right = np.linalg.svd(draw, full_matrices=False)
        arr[:] = self.scale * (left if left.shape == draw.shape else right).reshape(arr.shape)


@register
class LSTMBias(Initializer):
    """Zeros, but for `forget_bias` in the second quarter, an LSTM's forget gate.

    A cell has two biases, which add up, so give it to one. Jozefowicz et al. (2015).
    """

    def __init__(self, forget_bias: float = 1.0) -> None:
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 1 or arr.size % 4:
            raise ValueError(
                f"LSTMBias needs the bias of four gates, but {name} has shape {arr.shape}. "
                "Give it as an LSTM's i2h_bias_initializer."
            )
        arr[:] = 0
        arr[arr.size // 4 : arr.size // 2] = self.forget_bias


@register
class RecurrentIdentity(Initializer):
    """For an `h2h_weight`: `scale` times the identity in the block that makes the candidate.

    That is the third block of an LSTM's four or a GRU's three, or all of a square matrix. `gates`
    draws the other blocks. After Le, Jaitly and Hinton (2015).
    """

    def __init__(self, scale: float = 0.99, gates: Initializer | str = "xavier") -> None:
        self.scale = scale
        self.gates = create(gates)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        units = arr.shape[-1]
        if arr.shape not in [(blocks * units, units) for blocks in (1, 3, 4)]:
            raise ValueError(
                f"RecurrentIdentity needs 1, 3 or 4 square blocks, but {name} has shape "
                f"{arr.shape}. Give it as a recurrent layer's h2h_weight_initializer."
            )
        self.gates(name, arr)
        start = 0 if len(arr) == units else 2 * units
        arr[start : start + units] = self.scale * np.eye(units)


@register
class Bilinear(Initializer):
    """In every pair of channels, the kernel with which `Conv2DTranspose` interpolates linearly."""

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise ValueError(
                f"Bilinear needs four axes, but {name} has shape {arr.shape}. "
                "Give it as a Conv2DTranspose's weight_initializer."
            )
        # As in MXNet, the width alone sets the scale of both axes.
        scale = math.ceil(arr.shape[3] / 2)
        centre = scale - (1 + scale % 2) / 2
        rows, columns = (1 - abs(np.arange(size) - centre) / scale for size in arr.shape[2:])
        arr[:] = np.outer(rows, columns)


class Mixed(Initializer):
    """For each parameter, the initialiser of the first pattern that matches its full name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Initializer | str]) -> None:
        if len(patterns) != len(initializers):
            raise ValueError(f"got {len(patterns)} patterns for {len(initializers)} initialisers")
        self._choices = list(zip(map(re.compile, patterns), map(create, initializers), strict=True))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        for pattern, initializer in self._choices:
            if pattern.match(name):
                return initializer(name, arr)
        raise ValueError(f"no pattern matches {name}. End them with '.*' to catch the rest.")


_BY_NAME.update(zeros=Zero, ones=One)
