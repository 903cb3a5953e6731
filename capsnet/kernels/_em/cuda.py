"""The CUDA body of `em_routing`: the passes over all pairs are kernels/em/*.cu."""

import itertools
from collections.abc import Sequence

from capsnet._devices import Array
from capsnet.kernels._em.iterations import Quadratic, route
from capsnet.kernels._em.problem import Problem
from capsnet.kernels._kernel import Backward
from capsnet.kernels._launcher import CudaKernel, ceil_div, dense
from capsnet.kernels._memory import empty, zeros
from capsnet.kernels._sums import cuda_sum_rows

_MOMENTS = CudaKernel("em/steps.cu", "em_moments")
_SCORES = CudaKernel("em/steps.cu", "em_scores")
_SHARE = CudaKernel("em/steps.cu", "em_share")
_SHARE_GRADIENT = CudaKernel("em/steps.cu", "em_share_gradient")
_POSE_GRADIENT = CudaKernel("em/gradients.cu", "em_pose_gradient")
_WEIGHT_GRADIENT = CudaKernel("em/gradients.cu", "em_weight_gradient")

_THREADS = 128


def em_routing(problem: Problem, with_couplings: bool) -> tuple[tuple[Array, ...], Backward]:
    return route(problem, Steps(problem), with_couplings)


class Steps:
    """See `iterations.Steps`."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._activations = problem, dense(problem.activations)
        self._voters = dense(problem.poses), dense(problem.weight)
        _, rows, columns, J = problem.parents_shape
        sizes = *problem.activations.shape, J, rows, columns, *itertools.chain(*problem.window)
        self._wiring = *sizes, problem.weight.shape[:2] == (1, 1), problem.coordinates

    def moments(self, w: Array, centre: Array) -> tuple[Array, Array, Array]:
        sums = empty(centre.shape[:-1], w), empty(centre.shape, w), empty(centre.shape, w)
        self._launch(_MOMENTS, centre.size, (*self._voters, w, centre), sums)
        return sums

    def scores(self, f: Quadratic) -> Array:
        scores = empty(self._problem.pairs_shape, f.centre)
        self._launch(_SCORES, scores.size, (*self._voters, *f), (scores,))
        return scores

    def share(self, scores: Array) -> tuple[Array, Array]:
        shares = self._new_pairs(), self._new_pairs()
        self._launch(_SHARE, self._activations.size, (self._activations, scores), shares)
        return shares

    def share_gradient(self, R: Array, gr: Array) -> tuple[Array, Array]:
        found = self._new_pairs(), empty(self._activations.shape, R)
        self._launch(_SHARE_GRADIENT, self._activations.size, (self._activations, R, gr), found)
        return found

    def pull_back(self, terms: Sequence[tuple[Array, Quadratic]]) -> tuple[Array, Array]:
        (B, _, _, K, J), n = self._problem.pairs_shape, self._problem.side
        poses, weight = self._voters
        gposes, parts = empty(poses.shape, poses), empty((B, K, J, n, n), poses)
        for number, (w, f) in enumerate(terms):
            inputs = poses, weight, w, f.centre, f.linear, f.square
            self._launch(_POSE_GRADIENT, gposes.size // n, inputs, (gposes,), number > 0)
            self._launch(_WEIGHT_GRADIENT, parts.size // n, inputs, (parts,), number > 0)
        gweight = empty(weight.shape, weight)
        cuda_sum_rows(parts, gweight, threads=_THREADS)
        return gposes, gweight

    def _new_pairs(self) -> Array:
        """For a kernel that goes by child, and so never reaches the pairs in the padding."""
        make = zeros if any(self._problem.window.padding) else empty
        return make(self._problem.pairs_shape, self._activations)

    def _launch(
        self,
        kernel: CudaKernel,
        count: int,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        *scalars: bool,
    ) -> None:
        """On `count` threads. The kernels that make votes take the poses' side."""
        kernel.launch(
            *(() if kernel in (_SHARE, _SHARE_GRADIENT) else (self._problem.side,)),
            blocks=ceil_div(count, _THREADS),
            threads=_THREADS,
            inputs=inputs,
            outputs=outputs,
            scalars=(*scalars, *self._wiring),
        )
