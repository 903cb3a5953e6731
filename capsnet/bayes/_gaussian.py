"""The value that passes from one Bayesian layer to the next."""

from collections.abc import Sequence
from typing import TypeAlias

from capsnet import nd
from capsnet._devices import Array, array_module
from capsnet.nd import NDArray
from capsnet.nd._op import check_alike, not_an_array, op, track


class Gaussian:
    """A batch of Gaussian vectors or images, each independent of the others.

    As in the kernels, a `cov` of the mean's shape is diagonal: it holds the variances. For a mean
    `(B, H)` it may instead be full: symmetric matrices, `(B, H, H)`.
    """

    __slots__ = ("cov", "mean")
    # What an ordinary layer or op says when it is given one of these.
    _how_to_convert = "Take its .mean, or put a bayes.Mean() before an ordinary layer."

    def __init__(self, mean: NDArray, cov: NDArray) -> None:
        for array in (mean, cov):
            if not isinstance(array, NDArray):
                raise not_an_array(array)
        check_alike(mean, cov)
        shape = mean.shape
        if cov.shape != shape and not (len(shape) == 2 and cov.shape == (*shape, shape[1])):
            full = f" or {(*shape, shape[1])} (full)" if len(shape) == 2 else ""
            raise ValueError(
                f"expected a covariance of shape {shape} (diagonal){full}, got {cov.shape}"
            )
        self.mean, self.cov = mean, cov

    @property
    def shape(self) -> tuple[int, ...]:
        """The mean's shape."""
        return self.mean.shape

    @property
    def ndim(self) -> int:
        return self.mean.ndim

    @property
    def full(self) -> bool:
        """Whether `cov` holds whole matrices."""
        return self.cov.ndim > self.mean.ndim

    @property
    def var(self) -> NDArray:
        """Each element's variance, in the mean's shape."""
        return _diagonal_op(self.cov) if self.full else self.cov

    def __repr__(self) -> str:
        kind = "full" if self.full else "diagonal"
        return f"<Gaussian {'x'.join(map(str, self.shape))}, {kind} @{self.mean.context}>"


Value: TypeAlias = NDArray | Gaussian
"""What a layer takes. An array is a value that is known for certain."""


def moments_of(x: Value) -> tuple[NDArray, NDArray | None]:
    """The mean and the covariance, which is None for an array."""
    if isinstance(x, Gaussian):
        return x.mean, x.cov
    if not isinstance(x, NDArray):
        raise not_an_array(x)
    return x, None


def as_gaussian(x: Value) -> Gaussian:
    mean, cov = moments_of(x)
    return Gaussian(mean, nd.zeros_like(mean) if cov is None else cov)


def diagonal(matrices: Array, offset: int = 0) -> Array:
    """The entries (i, i + `offset`) of `(B, n, n)`: a writable view, if that is contiguous."""
    rows, n, _ = matrices.shape
    return matrices.reshape(rows, n * n)[:, offset : n * (n - offset) : n + 1]


def variances(cov: Array) -> Array:
    """The variances `(B, n)` in a raw covariance of either kind, as `diagonal` gives them."""
    return diagonal(cov) if cov.ndim == 3 else cov


@op
def _diagonal_op(cov: NDArray) -> NDArray:
    xp, shape = array_module(cov.raw), cov.shape
    # Rounding can leave a variance just below 0.
    var = xp.maximum(diagonal(cov.raw), 0)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        gcov = xp.zeros(shape, g.dtype)
        diagonal(gcov)[...] = g
        return (gcov,)

    return track(var, (cov,), pullback)
