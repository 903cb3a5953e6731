"""The CUDA body of squash and routing: the launches. kernels/routing/layout.cuh has the method."""

from math import prod

from capsnet._devices import Array, array_module
from capsnet.kernels._launcher import WARP, CudaKernel, ceil_div, ceil_power_of_two, dense
from capsnet.kernels._routing.cuda_plan import padded_dim, plan_gradient, plan_sweep
from capsnet.kernels._routing.problem import Gradients, Needs, Problem, Routed
from capsnet.kernels._sums import cuda_sum_rows

_SQUASH = CudaKernel("routing/squash.cu", "squash")
_SQUASH_GRADIENT = CudaKernel("routing/squash.cu", "squash_gradient")
_PACK_WEIGHT = CudaKernel("routing/weights.cu", "pack_weight")
_UNPACK_WEIGHT = CudaKernel("routing/weights.cu", "unpack_weight")
_SWEEP = CudaKernel("routing/sweep.cu", "sweep")
_FINISH_ROUND = CudaKernel("routing/finish.cu", "finish_round")
_FINISH_ROUND_GRADIENT = CudaKernel("routing/finish.cu", "finish_round_gradient")
_VOTES_GRADIENT = CudaKernel("routing/gradient.cu", "votes_gradient")
_LAYER_GRADIENT = CudaKernel("routing/gradient.cu", "layer_gradient")

_THREADS = 256
_FINISH_THREADS = 64  # (B, J, P) is small, and small blocks spread it over more multiprocessors
_VOTES_SPAN = 4


def squash(s: Array, axis: int) -> Array:
    return _along_axis(_SQUASH, axis, s)


def squash_gradient(s: Array, g: Array, axis: int) -> Array:
    return _along_axis(_SQUASH_GRADIENT, axis, s, g)


def _along_axis(kernel: CudaKernel, axis: int, *inputs: Array) -> Array:
    shape = inputs[0].shape
    outer, length, inner = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    width = 4 if inner == 1 and length % 4 == 0 else 1
    # Eight capsules side by side fill a 32-byte sector, so one lane can have a capsule to itself.
    team = 1 if inner >= 8 else min(WARP, ceil_power_of_two(ceil_div(length, 4)))
    result = array_module(inputs[0]).empty(shape, inputs[0].dtype)
    kernel.launch(
        team,
        width,
        blocks=ceil_div(outer * inner * team, _THREADS),
        threads=_THREADS,
        inputs=inputs,
        outputs=(result,),
        scalars=(outer, length, inner),
    )
    return result


def route(problem: Problem) -> Routed:
    routing = _Routing(problem)
    capsules = routing.forward()
    couplings = routing.last_couplings() if problem.return_couplings else None
    return Routed(capsules, couplings, routing.pullback)


class _Routing:
    """One call, and what its pullback needs. After `forward`, nothing held here is written to."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.xp = array_module(problem.inputs)
        self.sizes = B, I, J, D, _ = problem.sizes
        self.padded = (B, J, padded_dim(D))
        self.inputs = dense(problem.inputs)
        self.weight = None if problem.weight is None else self._pack(problem.weight)
        self.plan = plan_sweep(*self.sizes, self.inputs.itemsize)

        later_rounds = problem.iterations - 1
        self.detached = problem.detach and later_rounds > 0
        if problem.differentiable and not problem.detach:
            kept_rounds = later_rounds
        else:
            kept_rounds = min(later_rounds, int(problem.differentiable or problem.return_couplings))
        self.s = self._empty(problem.iterations, *self.padded)
        self.probes = self._empty(later_rounds, *self.padded)
        # Those of the last `kept_rounds` rounds, each padded so that the next one is aligned.
        self.couplings = self._empty(kept_rounds, 4 * ceil_div(I * B * J, 4))

    def forward(self) -> Array:
        B, _, J, D, _ = self.sizes
        rounds, bias = self.problem.iterations, self.problem.bias
        bias = None if bias is None else dense(bias)
        capsules = self._empty(B, J, D)
        partial = self._empty(self.plan.parts, *self.padded)
        probe = None
        for t in range(rounds):
            last = t == rounds - 1
            kept = self.couplings[t - rounds] if rounds - t <= len(self.couplings) else None
            self._sweep("Pass::kSoftmax" if t else "Pass::kUniform", probe, None, partial, kept)
            next_probe = None if last else self.probes[t]
            outputs = (self.s[t], next_probe, capsules if last else None)
            self._finish(_FINISH_ROUND, (partial, bias, probe), outputs, len(partial))
            probe = next_probe
        return capsules

    def last_couplings(self) -> Array:
        B, I, J, _, _ = self.sizes
        if self.problem.iterations == 1:
            return self.xp.full((B, I, J), self.problem.first_coupling, self.inputs.dtype)
        return self.couplings[-1, : I * B * J].reshape(I, B, J).transpose(1, 0, 2).copy(order="C")

    def pullback(self, gradient: Array, needs: Needs) -> Gradients:
        if not any(needs):
            return None, None, None
        gs, glogits = self._back_through_rounds(gradient)
        terms = (gs, self.probes, self.couplings, glogits)
        ginputs = gweight = gbias = None
        if self.weight is None:
            ginputs = self._votes_gradient(terms) if needs.inputs else None
        elif needs.inputs or needs.weight:
            ginputs, gweight = self._layer_gradient(terms, needs)
        if needs.bias:
            padded = self._sum_rows(gs.reshape(-1, *self.padded[1:]))
            gbias = dense(padded[:, : self.sizes[3]])
        return ginputs, gweight, gbias

    def _back_through_rounds(self, gradient: Array) -> tuple[Array, Array]:
        """gs for each round that the gradient reaches, and gl for all of them but the first."""
        rounds = 1 if self.detached else self.problem.iterations
        gs = self._empty(rounds, *self.padded)
        glogits = self._empty(rounds - 1, self.couplings.shape[1])
        self._finish(_FINISH_ROUND_GRADIENT, (self.s[-1], gradient, None, None), (gs[-1], None), 0)
        if rounds == 1:
            return gs, glogits
        partial = self._empty(self.plan.parts, *self.padded)
        later_gv = None
        for t in reversed(range(rounds - 1)):
            self._sweep("Pass::kGradient", gs[t + 1], self.couplings[t], partial, glogits[t])
            gv = self._empty(*self.padded) if t else None
            inputs = (self.s[t], None, partial, later_gv)
            self._finish(_FINISH_ROUND_GRADIENT, inputs, (gs[t], gv), len(partial))
            later_gv = gv
        return gs, glogits

    def _empty(self, *shape: int) -> Array:
        return self.xp.empty(shape, self.inputs.dtype)

    def _pack(self, weight: Array) -> Array:
        _, I, J, D, K = self.sizes
        packed = self._empty(I, K, J, padded_dim(D))
        _PACK_WEIGHT.launch(
            D,
            K,
            blocks=ceil_div(I * J * padded_dim(D), _THREADS),
            threads=_THREADS,
            inputs=(weight,),
            outputs=(packed,),
            scalars=(I, J),
        )
        return packed

    def _unpack(self, parts: Array) -> Array:
        _, I, J, D, K = self.sizes
        weight = self._empty(I, J, D, K)
        _UNPACK_WEIGHT.launch(
            D,
            K,
            blocks=ceil_div(I * J * padded_dim(D), _THREADS),
            threads=_THREADS,
            inputs=(parts,),
            outputs=(weight,),
            scalars=(len(parts), I, J),
        )
        return weight

    def _sweep(
        self, kind: str, probe: Array, couplings: Array, partial: Array, factors: Array
    ) -> None:
        B, I, J, D, K = self.sizes
        plan = self.plan
        _SWEEP.launch(
            *(kind, J, D, K),
            *(plan.lanes, plan.examples, plan.groups, plan.threads, plan.blocks_per_sm),
            blocks=plan.blocks,
            threads=plan.threads,
            inputs=(self.inputs, self.weight, probe, couplings),
            outputs=(partial, factors),
            scalars=(B, I, plan.span, self.problem.first_coupling, bool(self.problem.leaky)),
        )

    def _finish(
        self, kernel: CudaKernel, inputs: tuple[Array, ...], outputs: tuple[Array, ...], parts: int
    ) -> None:
        B, _, J, D, _ = self.sizes
        kernel.launch(
            D,
            blocks=ceil_div(prod(self.padded), _FINISH_THREADS),
            threads=_FINISH_THREADS,
            inputs=inputs,
            outputs=outputs,
            scalars=(parts, B, J),
        )

    def _votes_gradient(self, terms: tuple[Array, ...]) -> Array:
        B, I, J, D, _ = self.sizes
        gvotes = self._empty(B, I, J, D)
        _VOTES_GRADIENT.launch(
            *(J, D, len(terms[-1]), self.detached, _VOTES_SPAN),
            blocks=ceil_div(ceil_div(I, _VOTES_SPAN) * prod(self.padded) // 4, _THREADS),
            threads=_THREADS,
            inputs=terms,
            outputs=(gvotes,),
            scalars=(B, I, self.couplings.shape[1], self.problem.first_coupling),
        )
        return gvotes

    def _layer_gradient(self, terms: tuple[Array, ...], needs: Needs) -> tuple[Array, Array]:
        B, I, J, D, K = self.sizes
        plan = plan_gradient(*self.sizes, self.inputs.itemsize)
        gu = self._empty(plan.stripes, B, I, K) if needs.inputs else None
        gweight = self._empty(plan.parts, I, K, J, padded_dim(D)) if needs.weight else None
        _LAYER_GRADIENT.launch(
            *(J, D, len(terms[-1]), self.detached, K, plan.warps),
            *(gu is not None, gweight is not None, plan.blocks_per_sm),
            blocks=plan.blocks,
            threads=plan.warps * WARP,
            inputs=(*terms, self.inputs, self.weight),
            outputs=(gu, gweight),
            scalars=(B, I, self.couplings.shape[1], self.problem.first_coupling, plan.span),
        )
        return (
            None if gu is None else self._sum_rows(gu),
            None if gweight is None else self._unpack(gweight),
        )

    def _sum_rows(self, rows: Array) -> Array:
        """The sum over the first axis, which may share memory with `rows`."""
        if len(rows) == 1:
            return rows[0]
        total = self._empty(*rows.shape[1:])
        threads = WARP * min(16, ceil_div(len(rows), 4))
        cuda_sum_rows(rows, total, threads=threads)
        return total
