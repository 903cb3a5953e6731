"""The C++ body of squash and routing: cuts the passes of kernels/routing into tasks."""

import math
from collections.abc import Callable, Sequence

from capsnet._devices import Array
from capsnet.kernels import _backend
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._routing.iterations import Term, iterate
from capsnet.kernels._routing.problem import Needs, Problem, Routed
from capsnet.kernels._threads import cut, each, even_tasks, free_threads

_SQUASH_TASK = 1 << 17  # elements
_SMALLEST_TASK = 1 << 20  # multiply-adds
_FEWEST_INPUTS = 16  # a task first transposes (B, J, D) arrays, which takes as long as one input
_MOST_TASKS = 16


def squash(s: Array, axis: int) -> Array:
    return _by_capsule(_backend.native().squash, axis, s)


def squash_gradient(s: Array, g: Array, axis: int) -> Array:
    return _by_capsule(_backend.native().squash_gradient, axis, s, g)


def _by_capsule(function: Callable[..., None], axis: int, *arrays: Array) -> Array:
    shape = arrays[0].shape
    out = empty(shape, arrays[0])
    outer, dim, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    views = [contiguous(array).reshape(outer, dim, inner) for array in (*arrays, out)]
    parts = cut(outer, _SQUASH_TASK // (dim * inner))
    each(lambda part: function(*(view[part] for view in views)), parts)
    return out


def _in_one_piece(function: Callable[..., None], *capsules: Array) -> Array:
    """For the small arrays (B, J, D) between passes."""
    out = empty(capsules[0].shape, capsules[0])
    function(*(array.reshape(-1, out.shape[2], 1) for array in (*capsules, out)))
    return out


def route(problem: Problem) -> Routed:
    return iterate(problem, _Passes(problem))


class _Passes:
    """Arrays indexed by (b, i, j) are stored as (B / lanes, I, J, lanes), as the C++ reads them."""

    def __init__(self, problem: Problem) -> None:
        self.native = _backend.native()
        self.problem = problem
        B, I, J, D, K = problem.sizes
        self.inputs = contiguous(problem.inputs).reshape(B, I, -1)
        self.weight = None if problem.weight is None else contiguous(problem.weight)
        lanes = self.native.vector_bytes // self.inputs.itemsize
        self.factor_shape = (-(-B // lanes), I, J, lanes)
        work_per_input = self.factor_shape[0] * lanes * J * D * (K + 4)
        most = min(_MOST_TASKS, I // _FEWEST_INPUTS, I * work_per_input // _SMALLEST_TASK)
        self.tasks = even_tasks(most)

    def squash(self, s: Array) -> Array:
        return _in_one_piece(self.native.squash, s)

    def squash_gradient(self, s: Array, g: Array) -> Array:
        return _in_one_piece(self.native.squash_gradient, s, contiguous(g))

    def plain_sum(self) -> Array:
        return self._sum_over_tasks(self.native.plain_sum)

    def coupled_sum(self, agreed: Array) -> tuple[Array, Array]:
        couplings = empty(self.factor_shape, agreed)
        arguments = agreed, self.problem.leaky, couplings
        return self._sum_over_tasks(self.native.coupled_sum, *arguments), couplings

    def coupled_sum_gradient(self, couplings: Array, gsum: Array) -> tuple[Array, Array]:
        glogits = empty(self.factor_shape, gsum)
        arguments = gsum, couplings, glogits
        return self._sum_over_tasks(self.native.coupled_sum_gradient, *arguments), glogits

    def vote_gradients(
        self, shared: Array, terms: Sequence[Term], needs: Needs
    ) -> tuple[Array | None, Array | None]:
        ginputs = empty(self.inputs.shape, shared) if needs.inputs else None
        gweight = empty(self.problem.sizes[1:], shared) if needs.weight else None
        factors, vectors = [factor for factor, _ in terms], [vector for _, vector in terms]
        arguments = shared, factors, vectors, ginputs, gweight
        self.native.vote_gradients(self.inputs, self.weight, *arguments, self.tasks, free_threads())
        return None if ginputs is None else ginputs.reshape(self.problem.inputs.shape), gweight

    def public_couplings(self, couplings: Array) -> Array:
        B, I, J, _, _ = self.problem.sizes
        return couplings.transpose(0, 3, 1, 2).reshape(-1, I, J)[:B].copy()

    def _sum_over_tasks(self, function: Callable[..., None], *arguments: object) -> Array:
        B, _, J, D, _ = self.problem.sizes
        sums = empty((self.tasks, B, J, D), self.inputs)
        function(self.inputs, self.weight, *arguments, sums, free_threads())
        return sums.sum(axis=0)
