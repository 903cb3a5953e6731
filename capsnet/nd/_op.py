"""What every op is built from: `op`, `track`, and the checks on its arguments.

An op computes its value from `.raw` arrays and gives `track` a closure for the gradient.
The closure keeps raw arrays, and only those it needs, so that the rest can be freed.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

import numpy as np

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet._tape import Node, Pullback, fork, state
from capsnet.nd._array import NDArray, Shape

_P = ParamSpec("_P")
_R = TypeVar("_R")
_F = TypeVar("_F", bound=Callable[..., Any])

_NUMBERS = (int, float, np.number)


def op(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make `function` run on the device of its first NDArray, and refuse raw arrays for one.

    It also takes the keywords that all of MXNet's operators have: `out`, an array to write the
    result into, and `name`, which has no effect.
    """

    @wraps(function)
    def on_device(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if kwargs and ("out" in kwargs or "name" in kwargs):
            kwargs.pop("name", None)
            out = kwargs.pop("out", None)
            return stored(on_device(*args, **kwargs), out)
        if args and type(args[0]) is NDArray and type(args[0].raw) is np.ndarray:
            return function(*args, **kwargs)
        raw = _first_array(function, args, kwargs).raw
        if not is_gpu_array(raw):
            return function(*args, **kwargs)
        with raw.device:
            return function(*args, **kwargs)

    return on_device


def _first_array(
    function: Callable[..., Any], args: Iterable[object], kwargs: Mapping[str, object]
) -> NDArray:
    if kwargs:
        args = (*args, *[kwargs[name] for name in _parameters(function) if name in kwargs])
    for argument in args:
        if isinstance(argument, NDArray):
            return argument
        if not isinstance(argument, _NUMBERS):
            raise not_an_array(argument)
    raise TypeError(
        f"{function.__name__} needs an NDArray as its argument {_parameters(function)[0]}. "
        "Make one with nd.array()."
    )


@cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(signature(function).parameters)


def stored(result: Any, out: Any) -> Any:
    """`result`, or if there is an `out`, that array with the result written into it."""
    if out is None:
        return result
    if not isinstance(result, NDArray):
        raise TypeError("out= takes one result, and this op gives several. Leave it out.")
    check_alike(result, out)
    check_fits(result, out)
    if is_tracked(result):
        raise RuntimeError("out= would lose the gradient of a recorded op. Use the op's result.")
    out[:] = result
    return out


def quiet(function: _F) -> _F:
    """Let an op with a pole or an overflow give inf or NaN in silence, as it does on a GPU."""
    return np.errstate(all="ignore")(function)


def track(value: Array, inputs: Sequence[Any], pullback: Pullback) -> NDArray:
    """Wrap an op's value, and record it if an input is in the graph. Non-arrays are constants."""
    result = NDArray(value)
    if state.recording and (parents := _parents(inputs)):
        result._node = Node(result.raw, parents, pullback)
    return result


def track_many(values: Sequence[Array], inputs: Sequence[Any], pullback: Pullback) -> list[NDArray]:
    """As `track`, for several values. `pullback` gets a list, with None for unused results."""
    results = list(map(NDArray, values))
    if state.recording and (parents := _parents(inputs)):
        for n, node in enumerate(fork([result.raw for result in results], parents, pullback)):
            results[n]._node = node
    return results


def _parents(inputs: Sequence[Any]) -> list[Node | None] | None:
    """The inputs' nodes, or None if all are constants. Marks constants for `check_writable`."""
    parents: list[Node | None] = []
    constants = []
    for x in inputs:
        if isinstance(x, NDArray):
            node = x._node
            # As in MXNet, what an earlier backward pass has freed is a constant from then on.
            if node is not None and node.pullback is None and node.released:
                node = None
            parents.append(node)
            if node is None:
                constants.append(x)
        else:
            parents.append(None)
    if not any(parents):
        return None
    for x in constants:
        x._take = state.take
    return parents


def is_tracked(*inputs: object) -> bool:
    """Whether an op on these inputs would be recorded."""
    return state.recording and any(isinstance(x, NDArray) and x._node for x in inputs)


def check_writable(x: NDArray) -> None:
    """Refuse to overwrite what a pullback may still read."""
    if state.recording and (x._node is not None or x._take == state.take):
        raise RuntimeError(
            "cannot change a recorded array in place while recording. "
            "Write x = x + y for x += y, and use nd.where or nd.concat for item assignment."
        )


def check_fits(result: NDArray, target: NDArray) -> None:
    if result.shape != target.shape:
        raise ValueError(f"cannot store a result of shape {result.shape} in one of {target.shape}")


def snapshot(view: Array, source: NDArray) -> Array:
    """`view` of `source` as a result that later writes to either cannot change.

    Writes to a recorded intermediate are refused, so that case needs no copy.
    """
    if state.recording and type(source._node) is Node:
        return view
    return view.copy(order="K")


def not_an_array(value: object) -> TypeError:
    kind = type(value)
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"
    remedy = getattr(kind, "_how_to_convert", "Convert it with nd.array().")
    return TypeError(f"expected an NDArray, got {name}. {remedy}")


def check_device(first: NDArray, other: object) -> None:
    """Require `other` to be an NDArray on the device of `first`."""
    if not isinstance(other, NDArray):
        raise not_an_array(other)
    if type(first.raw) is type(other.raw) is np.ndarray:
        return
    if first.context != other.context:
        raise ValueError(
            f"the arrays are on different devices, {first.context} and {other.context}. "
            "Move one with as_in_context()."
        )


def check_alike(first: NDArray, *others: NDArray | None) -> None:
    """Require the arrays to share one device and one dtype. None stands for an omitted one."""
    dtype = first.raw.dtype if type(first.raw) is np.ndarray else None
    for other in others:
        if type(other) is NDArray and type(other.raw) is np.ndarray and other.raw.dtype is dtype:
            continue
        if other is not None:
            check_device(first, other)
            if first.raw.dtype != other.raw.dtype:
                raise TypeError(
                    f"the arrays have different dtypes, {first.raw.dtype} and {other.raw.dtype}. "
                    "Convert one with astype()."
                )


def floats(x: NDArray) -> tuple[Any, Array]:
    """The array module and the raw array, for an op that makes no sense on integers."""
    raw = x.raw
    if raw.dtype.kind != "f":
        raise TypeError(
            f"expected a floating-point array, got {raw.dtype}. Convert it with astype('float32')."
        )
    return np if type(raw) is np.ndarray else array_module(raw), raw


def checked_axis(axis: int, ndim: int) -> int:
    """`axis` counted from the front."""
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for an array of {ndim} dimensions")
    return operator.index(axis) % ndim


def as_tuple(sizes: Shape) -> tuple[int, ...]:
    return (int(sizes),) if isinstance(sizes, (int, np.integer)) else tuple(sizes)


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to `axis`, which is not negative."""
    return (*[slice(None)] * axis, key)
