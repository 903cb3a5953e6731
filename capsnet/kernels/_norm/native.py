"""The C++ body of `batch_norm`. kernels/norm/batch_norm.h describes the arrays."""

from collections.abc import Sequence

from capsnet._devices import Array
from capsnet.kernels import _backend
from capsnet.kernels._memory import empty
from capsnet.kernels._threads import free_threads


def statistics(x: Array) -> Array:
    found = empty((3, x.shape[1]), x)
    _backend.native().batch_statistics(x, found, free_threads())
    return found


def normalise(inputs: Sequence[Array], y: Array, epsilon: float, activation: int) -> None:
    _backend.native().batch_norm(*inputs, y, epsilon, activation, free_threads())


def gradient(
    inputs: Sequence[Array],
    sums: Array,
    gx: Array | None,
    epsilon: float,
    activation: int,
    *,
    own: bool,
) -> None:
    options = epsilon, activation, own
    _backend.native().batch_norm_gradient(*inputs, sums, gx, *options, free_threads())
