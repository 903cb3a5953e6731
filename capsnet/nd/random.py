"""Arrays of random numbers, drawn on their device. `capsnet.random.seed` makes them repeat."""

from collections.abc import Callable

from capsnet.context import Array, Context, using
from capsnet.nd import _draws
from capsnet.nd._array import DType, NDArray, Shape
from capsnet.nd._creation import checked_context, checked_dtype
from capsnet.nd._op import as_tuple
from capsnet.nd._streams import noise

__all__ = ["normal", "randint", "uniform"]


def _draw(
    standard: Callable[..., Array],
    shape: Shape,
    dtype: DType,
    ctx: Context | None,
    a: float,
    b: float,
) -> Array:
    """a + b · (a standard draw)."""
    ctx, dtype = checked_context(ctx), checked_dtype(dtype)
    if dtype not in ("float32", "float64"):
        raise TypeError(f"expected dtype float32 or float64, got {dtype}")
    if isinstance(a, NDArray) or isinstance(b, NDArray):
        raise TypeError("expected numbers as parameters. Scale and shift a standard draw instead.")
    with using(ctx):
        values = standard(noise(ctx), as_tuple(shape), dtype)
        if b != 1:
            values *= float(b)
        if a != 0:
            values += float(a)
    return values


def uniform(
    low: float = 0,
    high: float = 1,
    shape: Shape = 1,
    dtype: DType = None,
    ctx: Context | None = None,
) -> NDArray:
    """Samples spread evenly between `low` and `high`."""
    return NDArray(_draw(_draws.uniform, shape, dtype, ctx, low, high - low))


def normal(
    loc: float = 0,
    scale: float = 1,
    shape: Shape = 1,
    dtype: DType = None,
    ctx: Context | None = None,
) -> NDArray:
    """Gaussian samples with mean `loc` and standard deviation `scale`."""
    return NDArray(_draw(_draws.normal, shape, dtype, ctx, loc, scale))


def randint(
    low: int, high: int, shape: Shape = 1, dtype: DType = "int32", ctx: Context | None = None
) -> NDArray:
    """Whole numbers from `low` up to but not including `high`."""
    if low >= high:
        raise ValueError(f"expected low < high, got {low} and {high}")
    ctx = checked_context(ctx)
    with using(ctx):
        return NDArray(noise(ctx).integers(low, high, as_tuple(shape), dtype=checked_dtype(dtype)))
