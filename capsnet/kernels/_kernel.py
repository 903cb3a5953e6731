"""The calling convention that all kernels share, and the checks of their array arguments."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, get_args

import numpy as np

from capsnet._devices import Array, array_module, context_of, is_gpu_array

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)

Backward = Callable[[Sequence[Array | None], Sequence[bool]], Sequence[Array | None]]
"""From a gradient for each result and a need for each array parameter, to the latter's gradients.

The first result's gradient is never None, and an absent array is never needed.
"""


class Pullback(Protocol):
    """From one gradient (or None) per result, to one gradient per array argument given.

    `needs` holds a bool for each of those arguments; what is not needed comes back as None.
    """

    def __call__(
        self, *gradients: Array | None, needs: Sequence[bool] | None = None
    ) -> tuple[Array | None, ...]: ...


class Kernel(Generic[Arguments]):
    """Makes `k(...)` and `k.vjp(...)` from `face(differentiable, ...) -> (result, backward)`."""

    __name__: str

    def __init__(self, face: Callable[Concatenate[bool, Arguments], tuple[Any, Backward]]) -> None:
        functools.update_wrapper(self, face)
        self._face = face
        _, *parameters = inspect.signature(face).parameters.values()
        self.__signature__ = inspect.Signature(parameters)
        arrays = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self._array_names = [p.name for p in arrays]
        self._optional = [type(None) in get_args(p.annotation) for p in arrays]

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        first = self._checked_arrays(args, kwargs)[0]
        return _on_device_of(first, self._face)(False, *args, **kwargs)[0]

    def vjp(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> tuple[Any, Pullback]:
        """The kernel's result, and the pullback that differentiates it."""
        arrays = self._checked_arrays(args, kwargs)
        first = arrays[0]
        result, backward = _on_device_of(first, self._face)(True, *args, **kwargs)
        shapes = [each.shape for each in result] if type(result) is tuple else [result.shape]

        def run_backward(gradients: Sequence[Array | None], wanted: list[bool]) -> Sequence[Array]:
            return backward(completed(gradients, shapes[0], first), wanted)

        def pullback(
            *gradients: Array | None, needs: Sequence[bool] | None = None
        ) -> tuple[Array | None, ...]:
            wanted = self._wanted(arrays, needs)
            self._check_gradients(gradients, shapes, first)
            if not any(wanted):
                return (None,) * len(arrays)
            return tuple(_on_device_of(first, run_backward)(gradients, wanted)[: len(arrays)])

        return result, pullback

    def _checked_arrays(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Array]:
        """The array arguments up to the last one given: on one device, and of one float dtype."""
        names = self._array_names
        if len(args) > len(names) or not (args or names[0] in kwargs):
            raise TypeError(f"{self.__name__} takes {', '.join(names)}, then options as keywords")
        arrays = list(args)
        if not kwargs.keys().isdisjoint(names):
            last = max(n for n, name in enumerate(names) if name in kwargs)
            arrays += [kwargs.get(name) for name in names[len(args) : last + 1]]
        self._check_alike(arrays)
        return arrays

    def _check_alike(self, arrays: Sequence[Any]) -> None:
        names, first = self._array_names, arrays[0]
        usual = first.dtype if type(first) is np.ndarray and first.dtype in _FLOATS else False
        for n, array in enumerate(arrays):
            if (type(array) is np.ndarray and array.dtype is usual) or (
                array is None and self._optional[n]
            ):
                continue
            self._check_array(names[n], array, first)
            if array.dtype != first.dtype:
                raise TypeError(
                    f"{self.__name__}: {names[0]} is {first.dtype} but {names[n]} is "
                    f"{array.dtype}. Convert one of them with astype."
                )

    def _check_array(self, name: str, array: Any, first: Array) -> None:
        where = f"{self.__name__}: {name}"
        if not (isinstance(array, np.ndarray) or is_gpu_array(array)):
            raise TypeError(f"{where} must be a NumPy or CuPy array, got {type(array).__name__}")
        if array.dtype not in _FLOATS:
            raise TypeError(f"{where} must be float32 or float64, got {array.dtype}")
        if context_of(array) != context_of(first):
            raise ValueError(
                f"{where} is on {context_of(array)} but {self._array_names[0]} is on "
                f"{context_of(first)}. Move them to one device."
            )

    def _check_gradients(
        self, gradients: Sequence[Array | None], shapes: list[tuple[int, ...]], first: Array
    ) -> None:
        if len(gradients) != len(shapes):
            raise TypeError(
                f"{self.__name__}: the pullback takes one gradient or None per result, "
                f"{len(shapes)} in all, got {len(gradients)}"
            )
        for gradient, shape in zip(gradients, shapes, strict=True):
            if gradient is not None:
                self._check_array("the gradient", gradient, first)
                check_shape(self.__name__, "the gradient", gradient, shape)

    def _wanted(self, arrays: Sequence[Array | None], needs: Sequence[bool] | None) -> list[bool]:
        """A need for every array parameter, given or not."""
        needs = [True] * len(arrays) if needs is None else needs
        if len(needs) != len(arrays):
            raise ValueError(
                f"{self.__name__}: needs takes one bool per array argument, "
                f"{len(arrays)} in all, got {len(needs)}"
            )
        wanted = [bool(need) and a is not None for need, a in zip(needs, arrays, strict=True)]
        return wanted + [False] * (len(self._array_names) - len(arrays))


def unwrapped(
    kernel: Kernel[...],
    differentiable: bool,
    arrays: Sequence[Array | None],
    options: dict[str, Any],
) -> tuple[Any, Backward]:
    """The face's own answer, for a caller that has set the device and makes sound gradients.

    Small calls are bound by Python, and this spares them the pullback's checks.
    """
    kernel._check_alike(arrays)
    return kernel._face(differentiable, *arrays, **options)


def completed(
    gradients: Sequence[Array | None], first_shape: tuple[int, ...], like: Array
) -> list[Array | None]:
    """Gradients as a `Backward` takes them: of the dtype of `like`, and the first not None."""
    dtype = like.dtype
    given = [g if g is None or g.dtype is dtype else g.astype(dtype, copy=False) for g in gradients]
    if given[0] is None:
        given[0] = array_module(like).zeros(first_shape, dtype)
    return given


def only_needed(gradients: Iterable[Array | None], needs: Sequence[bool]) -> list[Array | None]:
    """What a `Backward` returns, for a body that works out all its gradients together."""
    return [g if need else None for g, need in zip(gradients, needs, strict=True)]


def _on_device_of(
    array: Array, function: Callable[Arguments, Result]
) -> Callable[Arguments, Result]:
    if isinstance(array, np.ndarray):
        return function

    def scoped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with array.device:
            return function(*args, **kwargs)

    return scoped


def check_shape(kernel: str, name: str, array: Array | None, shape: Sequence[int | str]) -> None:
    """Raise unless `array` is None or has `shape`, in which a name stands for any size."""
    if array is None or array.shape == shape:
        return
    pairs = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(not isinstance(n, str) and n != got for n, got in pairs):
        expected = ", ".join(map(str, shape)) + "," * (len(shape) == 1)
        raise ValueError(f"{kernel}: {name} must have shape ({expected}), got {array.shape}")
