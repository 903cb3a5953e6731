"""Deferred shapes that a HybridBlock's first pass supplies, as MXNet's symbols would."""

import math
from collections.abc import Callable
from inspect import signature
from typing import Any

from capsnet import nd
from capsnet.gluon._parameter import Parameter
from capsnet.nd import NDArray
from capsnet.nd._op import as_tuple

# For each layer operator, from its arguments, the shapes of those that are parameters.
_Shapes = dict[str, tuple[int, ...]]


class Pending(NDArray):
    """A parameter's array before there is one. Using it raises until the shape is known."""

    __slots__ = ("parameter",)

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter

    def __getattr__(self, name: str) -> Any:
        return getattr(self.parameter.data(), name)


def _dense(a: dict[str, Any]) -> _Shapes:
    shape, units = a["data"].shape, a["num_hidden"] or 0
    return {
        "weight": (units, math.prod(shape[1:]) if a["flatten"] else shape[-1]),
        "bias": (units,),
    }


def _convolution(a: dict[str, Any]) -> _Shapes:
    inputs, filters = a["data"].shape[1], a["num_filter"] or 0
    return {"weight": (filters, inputs // a["num_group"], *_kernel(a)), "bias": (filters,)}


def _deconvolution(a: dict[str, Any]) -> _Shapes:
    inputs, filters = a["data"].shape[1], a["num_filter"] or 0
    return {"weight": (inputs, filters // a["num_group"], *_kernel(a)), "bias": (filters,)}


def _kernel(a: dict[str, Any]) -> tuple[int, ...]:
    return as_tuple(a["kernel"] or (0,) * (a["data"].ndim - 2))


def _norm(a: dict[str, Any]) -> _Shapes:
    channels = a["data"].shape[a.get("axis", 1)]
    return dict.fromkeys(["gamma", "beta", "moving_mean", "moving_var"], (channels,))


_RULES: dict[str, Callable[[dict[str, Any]], _Shapes]] = {
    "FullyConnected": _dense,
    "Convolution": _convolution,
    "Deconvolution": _deconvolution,
    **dict.fromkeys(["BatchNorm", "InstanceNorm", "LayerNorm"], _norm),
}


class InferringOps:
    """`nd`, with layer operators that first give each `Pending` argument its shape."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(nd, name)
        if name not in _RULES:
            return function

        def inferring(*args: Any, **kwargs: Any) -> Any:
            own = {key: value for key, value in kwargs.items() if key not in ("name", "out")}
            call = signature(function).bind(*args, **own)
            call.apply_defaults()
            for key, shape in _RULES[name](call.arguments).items():
                if isinstance(argument := call.arguments.get(key), Pending):
                    argument.parameter.shape = shape
            return function(*args, **kwargs)

        return inferring
