"""What CuPy accepts, read from the real package where it can be, and listed here where not."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import cupy

# They read a result, or the size of one, back from the device.
_SYNCING = frozenset(
    """argwhere bincount compress extract flatnonzero histogram item nanmax nanmin nonzero
    percentile quantile tobytes tolist trim_zeros unique""".split()  # noqa: SIM905
)

# They touch no data, so their argument's device need not be the current one.
VIEWS = frozenset(
    """as_strided atleast_1d atleast_2d atleast_3d broadcast_to diagonal expand_dims flip
    may_share_memory moveaxis ndim ravel reshape result_type shape shares_memory size
    sliding_window_view split squeeze swapaxes transpose view""".split()  # noqa: SIM905
)

# For callables whose signature is `**kwargs`, or cannot be inspected.
_UFUNC_KEYWORDS = {"out", "dtype", "casting"}
_KEYWORDS = {
    "einsum": {"dtype", "optimize"},
    "matmul": {"out", "dtype", "casting", "order", "axes"},
}


def is_ufunc(real: object) -> bool:
    return isinstance(real, cupy.ufunc)


def check_call(name: str, real: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Raise TypeError if CuPy's callable `real` would not take these arguments."""
    if is_ufunc(real) or name in _KEYWORDS:
        if unknown := kwargs.keys() - _KEYWORDS.get(name, _UFUNC_KEYWORDS):
            raise TypeError(f"cupy.{name} has no keyword {min(unknown)!r}")
        if name != "einsum" and any(isinstance(each, list | tuple) for each in args):
            raise TypeError(f"cupy.{name} takes arrays and scalars, not lists")
    elif signature := _signature(real):
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"cupy's {name}{signature}: {error}") from None


def syncs(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether this call makes the host wait."""
    if name == "where":
        return len(args) == 1
    if name == "repeat":
        return getattr(args[1] if len(args) > 1 else kwargs["repeats"], "ndim", 0) > 0
    if name == "average":
        return kwargs.get("weights") is not None
    return name in _SYNCING


@cache
def _signature(real: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(real)
    except ValueError:
        return _documented_signature(real.__doc__ or "")


def _documented_signature(doc: str) -> inspect.Signature | None:
    """Cython writes it as the docstring's first line: `sort(self, int axis=-1, kind=None)`."""
    listed = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", doc, re.MULTILINE)
    if not listed:
        return None
    Parameter = inspect.Parameter
    parameters, kind = [], Parameter.POSITIONAL_OR_KEYWORD
    for text in filter(None, re.split(r", (?![^()]*\))", listed[1])):
        declaration, has_default, _ = text.partition("=")
        name = declaration.split(":")[0].split()[-1]
        if name.startswith("**"):
            parameters.append(Parameter(name[2:], Parameter.VAR_KEYWORD))
        elif name.startswith("*"):
            parameters += [Parameter(name[1:], Parameter.VAR_POSITIONAL)] if name[1:] else []
            kind = Parameter.KEYWORD_ONLY
        else:
            default = Ellipsis if has_default else Parameter.empty
            parameters.append(Parameter(name, kind, default=default))
    return inspect.Signature(parameters)
