"""The array body of squash and routing: the specification, and the fallback on either device."""

from collections.abc import Callable, Sequence

import numpy as np

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels._memory import contiguous, empty, zeros
from capsnet.kernels._routing.iterations import Term, iterate
from capsnet.kernels._routing.problem import Needs, Problem, Routed
from capsnet.kernels._threads import cut, each, one_blas_thread

# How many votes exist at a time: what a core's cache holds, or what keeps a GPU busy.
_CPU_VOTES, _GPU_VOTES = 1 << 18, 1 << 25
_MOST_TASKS = 16


def squash(s: Array, axis: int) -> Array:
    s = s.swapaxes(axis, -1)
    direction, length, gain = _measure(s)
    direction *= length * gain
    return direction.swapaxes(axis, -1)


def squash_gradient(s: Array, g: Array, axis: int) -> Array:
    s, g = s.swapaxes(axis, -1), g.swapaxes(axis, -1)
    direction, length, gain = _measure(s)
    gs = direction * ((1 - 2 * (length * gain)) * _dot(direction, g))
    gs += g
    gs *= gain
    return gs.swapaxes(axis, -1)


def _measure(s: Array) -> tuple[Array, Array, Array]:
    """Directions, lengths n and gains n / (1 + n²), without a square that could overflow."""
    xp, tiny = array_module(s), float(np.finfo(s.dtype).tiny)
    scale = xp.einsum("...d->...", xp.abs(s))[..., None].clip(tiny, 1 / tiny)
    direction = s / scale
    norm = xp.maximum(xp.sqrt(_dot(direction, direction)), 1e-15)
    direction /= norm
    # A norm above 1 means that the scale was capped, and that the length would overflow.
    length = scale * xp.minimum(norm, 1)
    # The gain is the same for n and 1 / n.
    n = xp.minimum(length, 1 / xp.maximum(length, 1))
    return direction, length, n / (1 + n * n)


def _dot(a: Array, b: Array) -> Array:
    return array_module(a).einsum("...d,...d->...", a, b)[..., None]


def route(problem: Problem) -> Routed:
    return iterate(problem, _Passes(problem))


class _Passes:
    """The batch axis comes last in here, so that NumPy's inner loops are long."""

    def __init__(self, problem: Problem) -> None:
        self.xp = array_module(problem.inputs)
        self.B, self.I, self.J, self.D, self.K = problem.sizes
        self.leaky = problem.leaky
        self.inputs = self.xp.moveaxis(problem.inputs, 0, -1)
        self.weight = None
        if problem.weight is not None:
            self.inputs = contiguous(self.inputs)
            self.weight = contiguous(problem.weight).reshape(self.I, self.J * self.D, self.K)

    def squash(self, s: Array) -> Array:
        return squash(s, 2)

    def squash_gradient(self, s: Array, g: Array) -> Array:
        return squash_gradient(s, g, 2)

    def plain_sum(self) -> Array:
        return self._sum_over_blocks(lambda block: self._votes(block).sum(axis=0))

    def coupled_sum(self, agreed: Array) -> tuple[Array, Array]:
        xp, agreed = self.xp, _batch_last(agreed)
        couplings = empty((self.I, self.J, self.B), agreed)

        def block_sum(block: slice) -> Array:
            votes = self._votes(block)
            couplings[block] = self._softmax(xp.einsum("ijdb,jdb->ijb", votes, agreed))
            return xp.einsum("ijdb,ijb->jdb", votes, couplings[block])

        return self._sum_over_blocks(block_sum), couplings

    def coupled_sum_gradient(self, couplings: Array, gsum: Array) -> tuple[Array, Array]:
        xp, gsum = self.xp, _batch_last(gsum)
        glogits = empty(couplings.shape, couplings)

        def block_sum(block: slice) -> Array:
            votes, c = self._votes(block), couplings[block]
            weighted = c * xp.einsum("ijdb,jdb->ijb", votes, gsum)
            glogits[block] = weighted - c * weighted.sum(axis=1, keepdims=True)
            return xp.einsum("ijdb,ijb->jdb", votes, glogits[block])

        return self._sum_over_blocks(block_sum), glogits

    def vote_gradients(
        self, shared: Array, terms: Sequence[Term], needs: Needs
    ) -> tuple[Array | None, Array | None]:
        xp, (B, I, J, D, K) = self.xp, (self.B, self.I, self.J, self.D, self.K)
        shared = _batch_last(shared)
        vectors = xp.stack([_batch_last(vector) for _, vector in terms]) if terms else None
        ginputs = empty(self.inputs.shape, shared)
        gweight = empty((I, J * D, K), shared) if needs.weight else None

        def block_gradients(block: slice) -> None:
            count = block.stop - block.start
            if terms:
                factors = xp.stack([factor[block] for factor, _ in terms])
                gvotes = xp.einsum("tijb,tjdb->ijdb", factors, vectors)
                gvotes += shared
            else:
                gvotes = xp.broadcast_to(shared, (count, J, D, B))
            if self.weight is None:
                ginputs[block] = gvotes
                return
            gvotes = gvotes.reshape(count, J * D, B)
            if needs.inputs:
                ginputs[block] = self.weight[block].swapaxes(1, 2) @ gvotes
            if gweight is not None:
                gweight[block] = gvotes @ self.inputs[block].swapaxes(1, 2)

        self._each_block(lambda _, block: block_gradients(block))
        return (
            contiguous(xp.moveaxis(ginputs, -1, 0)) if needs.inputs else None,
            None if gweight is None else gweight.reshape(I, J, D, K),
        )

    def public_couplings(self, couplings: Array) -> Array:
        return couplings.transpose(2, 0, 1).copy()

    def _votes(self, block: slice) -> Array:
        """(inputs of the block, J, D, B)."""
        inputs = self.inputs[block]
        if self.weight is None:
            return contiguous(inputs)
        return (self.weight[block] @ inputs).reshape(len(inputs), self.J, self.D, self.B)

    def _softmax(self, logits: Array) -> Array:
        xp = self.xp
        top = logits.max(axis=1, keepdims=True)
        if self.leaky:
            top = xp.maximum(top, 0)
        shares = xp.exp(logits - top)
        return shares / (shares.sum(axis=1, keepdims=True) + (xp.exp(-top) if self.leaky else 0))

    def _sum_over_blocks(self, block_sum: Callable[[slice], Array]) -> Array:
        """Each task adds up its own blocks, which fixes the order of the sum."""
        sums = zeros((_MOST_TASKS, self.J, self.D, self.B), self.inputs)

        def add(task: int, block: slice) -> None:
            sums[task] += block_sum(block)

        self._each_block(add)
        return contiguous(sums.sum(axis=0).transpose(2, 0, 1))

    def _each_block(self, visit: Callable[[int, slice], None]) -> None:
        on_gpu = is_gpu_array(self.inputs)
        votes_per_input = max(1, self.J * self.D * self.B)
        blocks = cut(self.I, (_GPU_VOTES if on_gpu else _CPU_VOTES) // votes_per_input)
        tasks = 1 if on_gpu else min(_MOST_TASKS, len(blocks))

        def run(task: int) -> None:
            for block in blocks[task::tasks]:
                visit(task, block)

        with one_blas_thread():
            each(run, range(tasks))


def _batch_last(vectors: Array) -> Array:
    return contiguous(vectors.transpose(1, 2, 0))
