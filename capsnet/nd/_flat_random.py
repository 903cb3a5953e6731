"""MXNet's older forms of the draws in `nd.random`, whose arguments differ in name or order."""

from capsnet._devices import Context
from capsnet.nd import random
from capsnet.nd._array import DType, NDArray, Shape
from capsnet.nd._op import op


def random_normal(
    loc: float = 0,
    scale: float = 1,
    shape: Shape | None = None,
    ctx: Context | None = None,
    dtype: DType = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`random.normal`, with `ctx` before `dtype`."""
    return random.normal(loc, scale, shape, dtype, ctx, out)


def random_uniform(
    low: float = 0,
    high: float = 1,
    shape: Shape | None = None,
    ctx: Context | None = None,
    dtype: DType = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`random.uniform`, with `ctx` before `dtype`."""
    return random.uniform(low, high, shape, dtype, ctx, out)


@op
def sample_normal(mu: NDArray, sigma: NDArray, shape: Shape = (), dtype: DType = None) -> NDArray:
    """`random.normal` for arrays of means and standard deviations."""
    return random.normal(mu, sigma, shape, dtype)


@op
def sample_uniform(low: NDArray, high: NDArray, shape: Shape = (), dtype: DType = None) -> NDArray:
    """`random.uniform` for arrays of bounds."""
    return random.uniform(low, high, shape, dtype)
