"""The C++ body of `em_routing`: allocates for kernels/em, which runs all the iterations."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from capsnet._devices import Array
from capsnet.kernels import _backend
from capsnet.kernels._em.problem import Problem
from capsnet.kernels._kernel import Backward, only_needed
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._threads import free_threads


def em_routing(problem: Problem, with_couplings: bool) -> tuple[tuple[Array, ...], Backward]:
    native, like = _backend.native(), problem.poses
    (B, *grid, K, J), D = problem.pairs_shape, problem.side**2
    lanes, iterations = native.vector_bytes // like.itemsize, len(problem.sharpness)
    groups, Q = -(-J // lanes), math.prod(grid)
    inputs = [contiguous(array) for array in problem.arrays]
    inputs[2] = inputs[2].reshape(-1, J, D)
    options = list(itertools.chain(*problem.window)), problem.coordinates, list(problem.sharpness)
    shares = empty((1 + B * (iterations - 1), groups, Q, K, lanes), like)
    fits = empty((B, iterations, groups, Q, 2 * D + 3, lanes), like)
    constants = [problem.cost_per_mass, problem.variance_floor, problem.temperature]
    arguments = *inputs, *options, constants, shares, fits
    results = empty((B, *grid, J, D), like), empty((B, *grid, J), like)

    def flat(array: Array | None) -> Array | None:
        return None if array is None else contiguous(array).reshape(B, Q, *array.shape[3:])

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        found = [empty(array.shape, like) for array in inputs]
        native.em_routing_gradient(*arguments, *map(flat, gradients[:2]), *found, free_threads())
        found[2] = found[2].reshape(problem.weight.shape)
        return only_needed(found, needs)

    native.em_routing(*arguments, *map(flat, results), free_threads())
    return (*results, _couplings(problem, shares)) if with_couplings else results, backward


def _couplings(problem: Problem, shares: Array) -> Array:
    """The last R, which ends `shares`. If it is also the first, all examples have the same."""
    B, *grid, K, J = problem.pairs_shape
    last = np.moveaxis(shares[-B:], 1, 3)
    return np.broadcast_to(
        last.reshape(len(last), *grid, K, -1)[..., :J], problem.pairs_shape
    ).copy()
