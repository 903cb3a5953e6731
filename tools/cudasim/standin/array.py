"""The stand-in's `ndarray`, and the one path by which calls reach NumPy."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import cupy as real_cupy
import numpy as np

from tools.cudasim.standin import rules, transfers
from tools.cudasim.standin.state import (
    Device,
    allocate,
    current_device,
    queue_of,
    synchronise,
    wait_for,
)

DLPACK_CUDA = 2


class Capsule(NamedTuple):
    """What `__dlpack__` gives. No other library can open it, since it is not a GPU's memory."""

    memory: np.ndarray


class ndarray:
    """Wraps a NumPy array. A subclass would slip through `np.asarray` unnoticed."""

    __slots__ = ("__weakref__", "_host", "device")
    __array_ufunc__ = None  # CuPy would dispatch np.exp(x); code written against `xp` never asks
    __hash__ = None

    def __init__(self, host: np.ndarray, device: Device) -> None:
        if host.dtype.char not in "?bhilqBHILQefdFD" or not host.dtype.isnative:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        if host.flags.owndata:
            allocate(host.nbytes)
        self._host = host
        self.device = device

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __repr__(self) -> str:
        return f"<stand-in array {self.shape} of {self.dtype} on device {self.device.id}>"

    def __len__(self) -> int:
        return len(self._host)

    def __iter__(self) -> Iterator["ndarray"]:
        return (self[n] for n in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self.get(), spec)

    def __copy__(self) -> "ndarray":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "ndarray":
        with self.device:
            return self.copy()

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.device.id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None) -> "Capsule":
        _require_current(self)
        return Capsule(self._host.view())

    @property
    def data(self) -> SimpleNamespace:
        return SimpleNamespace(ptr=self._host.ctypes.data, device=self.device)

    @property
    def flags(self) -> SimpleNamespace:
        names = ("c_contiguous", "f_contiguous", "owndata", "fnc", "forc")
        return SimpleNamespace(**{name: getattr(self._host.flags, name) for name in names})

    def get(self, stream=None, order="C", out=None, blocking=True) -> np.ndarray:
        wait_for("a download", queue_of(stream, self.device.id))
        if out is None:
            return self._host.copy(order)
        np.copyto(out, self._host, casting="no")
        return out

    def set(self, arr: np.ndarray, stream=None) -> None:
        if not isinstance(arr, np.ndarray) or (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise TypeError("set takes a NumPy array of the same shape and dtype")
        if not self._host.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        if self._host.flags.c_contiguous and transfers.pinned_memory_of(arr) is not None:
            _require_current(self)
            transfers.start(arr, queue_of(stream))
        else:
            synchronise("an upload from pageable memory")
        self._host[...] = arr

    def __getitem__(self, key: Any) -> "ndarray":
        result = self._host[_index(key)]
        if result.size and not np.may_share_memory(result, self._host):
            _require_current(self)
        return ndarray(result, self.device)

    def __setitem__(self, key: Any, value: Any) -> None:
        _require_current(self)
        with np.errstate(all="ignore"):
            self._host[_index(key)] = _unwrap(value, [], any_device=False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        real = getattr(real_cupy.ndarray, name)
        if callable(real):
            return imitate(name, real, getattr(np.ndarray, name)).__get__(self)
        return _wrap(getattr(self._host, name), self.device, [])


def host_view(array: ndarray) -> np.ndarray:
    """The memory behind `array`."""
    return array._host


def imitate(name: str, real: Any, implementation: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's `implementation`, held to the rules of CuPy's `real`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        rules.check_call(name, real, args, kwargs)
        if rules.syncs(name, args, kwargs):
            synchronise(name)
        if rules.is_ufunc(real) and isinstance(implementation, np.ufunc):
            kwargs["order"] = "C"  # NumPy would keep the operands' layout, and CuPy does not
        given: list[ndarray] = []
        is_view = name in rules.VIEWS
        args = _unwrap(args, given, any_device=is_view)
        kwargs = {key: _unwrap(value, given, any_device=is_view) for key, value in kwargs.items()}
        with np.errstate(all="ignore"):  # a GPU never warns
            result = implementation(*args, **kwargs)
        return _wrap(result, given[0].device if is_view and given else Device(), given)

    return call


def _unwrap(value: Any, given: list[ndarray], *, any_device: bool) -> Any:
    """`value` with NumPy arrays in place of the stand-in's, which are added to `given`."""
    if isinstance(value, ndarray):
        if not any_device:
            _require_current(value)
        given.append(value)
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError(
            "Unsupported type <class 'numpy.ndarray'>: a host array among device arrays"
        )
    if isinstance(value, list | tuple):
        items = [_unwrap(each, given, any_device=any_device) for each in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _wrap(value: Any, device: Device, given: list[ndarray]) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        # `out=`, and calls that have nothing to do, return the very array that they were given.
        same = next((each for each in given if each._host is value), None)
        return ndarray(np.asarray(value), device) if same is None else same
    if isinstance(value, list | tuple):
        items = [_wrap(each, device, given) for each in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _require_current(array: ndarray) -> None:
    if array.device.id != current_device():
        raise ValueError(
            f"the array is on device {array.device.id}, "
            f"but the current device is {current_device()}"
        )


def _index(key: Any) -> tuple[Any, ...]:
    """With a closing Ellipsis, so that one element is a 0-d view as in CuPy."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, ndarray):
            _require_current(part)
            part = part._host
            if part.dtype == bool:
                synchronise("a boolean mask")
        elif isinstance(part, list | tuple | np.ndarray):
            synchronise("the upload of an index")
        parts.append(part)
    return tuple(parts) if any(part is Ellipsis for part in parts) else (*parts, Ellipsis)


_BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_OTHERS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
    "neg": "negative",
    "pos": "positive",
    "abs": "absolute",
    "invert": "invert",
}


def _handles_operators_itself(value: Any) -> bool:
    return not isinstance(value, ndarray) and getattr(value, "__array_ufunc__", True) is None


def _define_operators() -> None:
    def define(method: str, ufunc: str, call: Callable[..., Any]) -> None:
        function = imitate(ufunc, getattr(real_cupy, ufunc), getattr(np, ufunc))

        def operator(self: ndarray, *others: Any) -> Any:
            if any(_handles_operators_itself(other) for other in others):
                return NotImplemented
            return call(function, self, *others)

        setattr(ndarray, f"__{method}__", operator)

    for method, ufunc in (_BINARY | _OTHERS).items():
        define(method, ufunc, lambda function, *operands: function(*operands))
    for method, ufunc in _BINARY.items():
        define(f"r{method}", ufunc, lambda function, self, other: function(other, self))
        define(f"i{method}", ufunc, lambda function, self, other: function(self, other, out=self))
    for kind in (bool, int, float, complex):
        setattr(ndarray, f"__{kind.__name__}__", lambda self, kind=kind: kind(self.get()))


_define_operators()
