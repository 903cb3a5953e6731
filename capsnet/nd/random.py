"""Arrays of random numbers, drawn on their device. `capsnet.random.seed` makes them repeat."""

import math
from collections.abc import Callable
from typing import Any

from capsnet._devices import Array, Context, to_context, using
from capsnet.nd import _draws
from capsnet.nd._array import DType, NDArray, Operand, Shape
from capsnet.nd._creation import checked_context, checked_dtype
from capsnet.nd._indexing import take
from capsnet.nd._op import as_tuple, check_alike, floats, not_an_array, op, quiet, stored
from capsnet.nd._streams import host, noise

__all__ = [
    "multinomial",
    "normal",
    "normal_like",
    "randint",
    "randn",
    "shuffle",
    "uniform",
    "uniform_like",
]


def _layout(
    shape: Shape | None, dtype: DType, ctx: Context | None, like: NDArray | None
) -> tuple[tuple[int, ...], DType, Context]:
    """The shape, dtype and device of a draw. What is not given comes from `like`, if any."""
    if like is None:
        return as_tuple(1 if shape is None else shape), dtype, checked_context(ctx)
    if not isinstance(like, NDArray):
        raise not_an_array(like)
    return (
        like.shape if shape is None else as_tuple(shape),
        like.dtype if dtype is None else dtype,
        checked_context(ctx or like.context),
    )


def _check_parameters(a: Operand, b: Operand) -> None:
    if isinstance(a, NDArray) and isinstance(b, NDArray):
        check_alike(a, b)
        if a.shape != b.shape:
            raise ValueError(f"expected parameters of one shape, got {a.shape} and {b.shape}")
    elif isinstance(a, NDArray) or isinstance(b, NDArray):
        raise TypeError("expected two numbers or two NDArrays as parameters, got one of each")


def _draw(
    standard: Callable[..., Array],
    a: Operand,
    b: Operand,
    shape: Shape | None,
    dtype: DType,
    ctx: Context | None,
    out: NDArray | None,
) -> NDArray:
    """a + b · (a standard draw)."""
    if isinstance(a, NDArray) and isinstance(b, NDArray):
        each = () if shape is None else as_tuple(shape)
        unit = _draw(standard, 0, 1, *_layout(a.shape + each, dtype, ctx, a), None)
        a, b = (NDArray(x.raw.reshape(x.shape + (1,) * len(each))) for x in (a, b))
        return stored(a + b * unit, out)
    shape, dtype, ctx = _layout(shape, dtype, ctx, out)
    dtype = checked_dtype(dtype)
    if dtype not in ("float32", "float64"):
        raise TypeError(f"expected dtype float32 or float64, got {dtype}")
    with using(ctx):
        values = standard(noise(ctx), shape, dtype)
        if b != 1:
            values *= float(b)
        if a != 0:
            values += float(a)
    return stored(NDArray(values), out)


def uniform(
    low: Operand = 0,
    high: Operand = 1,
    shape: Shape | None = None,
    dtype: DType = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    *,
    name: str | None = None,
) -> NDArray:
    """Samples spread evenly between `low` and `high`, which may be arrays as for `normal`."""
    _check_parameters(low, high)
    return _draw(_draws.uniform, low, high - low, shape, dtype, ctx, out)


def normal(
    loc: Operand = 0,
    scale: Operand = 1,
    shape: Shape | None = None,
    dtype: DType = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    *,
    name: str | None = None,
) -> NDArray:
    """Gaussian samples with mean `loc` and standard deviation `scale`.

    If those are arrays, each pair gets samples of `shape`. No gradient reaches them: for one,
    write `loc + scale * normal_like(loc)`.
    """
    _check_parameters(loc, scale)
    return _draw(_draws.normal, loc, scale, shape, dtype, ctx, out)


def randn(
    *shape: int,
    loc: float = 0,
    scale: float = 1,
    dtype: DType = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """`normal`, with the sizes given one by one."""
    return normal(loc, scale, shape or None, dtype, ctx, out)


@op
def uniform_like(data: NDArray, low: float = 0, high: float = 1) -> NDArray:
    """`uniform`, with the shape, dtype and device of `data`."""
    return uniform(low, high, data.shape, data.dtype, data.context)


@op
def normal_like(data: NDArray, loc: float = 0, scale: float = 1) -> NDArray:
    """`normal`, with the shape, dtype and device of `data`."""
    return normal(loc, scale, data.shape, data.dtype, data.context)


def randint(
    low: int,
    high: int,
    shape: Shape | None = None,
    dtype: DType = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Whole numbers from `low` up to but not including `high`, by default as int32."""
    if low >= high:
        raise ValueError(f"expected low < high, got {low} and {high}")
    shape, dtype, ctx = _layout(shape, dtype, ctx, out)
    dtype = checked_dtype("int32" if dtype is None else dtype)
    with using(ctx):
        return stored(NDArray(noise(ctx).integers(low, high, shape, dtype=dtype)), out)


@op
def shuffle(data: NDArray) -> NDArray:
    """A copy in random order along the first axis."""
    return take(data, NDArray(to_context(host().permutation(len(data)), data.context)))


@op
@quiet
def multinomial(
    data: NDArray, shape: Shape = (), get_prob: bool = False, *, dtype: DType = "int32"
) -> Any:
    """For each row of probabilities along the last axis, indices of `shape` drawn from it.

    With `get_prob`, a list of those and their log-probabilities, which carry a gradient.
    """
    (xp, x), each = floats(data), as_tuple(shape)
    count, shape = x.shape[-1], x.shape[:-1] + each
    ends = x.reshape(-1, count).cumsum(axis=1, dtype="float64")
    if data.context.device_type == "cpu":  # a GPU is not waited for
        _check_probabilities(x, ends[:, -1])
    # Row r covers the interval [r, r + 1), so that one search serves all rows.
    rows = xp.arange(len(ends))[:, None]
    draws = _draws.uniform(noise(data.context), (len(ends), math.prod(each)), "float64")
    places = xp.searchsorted((ends / ends[:, -1:] + rows).ravel(), draws + rows, side="right")
    chosen = (places - rows * count).clip(0, count - 1)
    indices = NDArray(chosen.reshape(shape).astype(checked_dtype(dtype)))
    if not get_prob:
        return indices
    flat = NDArray((chosen + rows * count).reshape(shape))
    return [indices, take(data.reshape(-1), flat).log()]


def _check_probabilities(x: Array, totals: Array) -> None:
    if not ((x >= 0).all() and ((totals > 0) & (totals < math.inf)).all()):
        raise ValueError(
            "expected probabilities: finite, none negative, and in each row one above 0. "
            "Apply softmax to scores."
        )
