"""The routing iterations and their reverse, for the array body and the C++ body alike.

The logits before iteration t are `votes . (v_0 + ... + v_{t-1})`. So the whole state is that sum,
here called `agreed`, which is as small as the result, and each iteration is one pass over the
inputs that needs only a few votes at a time.
"""

from collections.abc import Sequence
from typing import Protocol

from capsnet._devices import Array, array_module
from capsnet.kernels._routing.problem import Gradients, Needs, Problem, Routed

Term = tuple[Array, Array]
"""Factors for (b, i, j) and vectors (B, J, D), whose product is a part of the votes' gradient."""


class Passes(Protocol):
    """A body's passes over the votes. Arrays indexed by (b, i, j) are in the body's own layout."""

    def squash(self, s: Array) -> Array: ...

    def squash_gradient(self, s: Array, g: Array) -> Array: ...

    def plain_sum(self) -> Array:
        """The sum of the votes over I."""

    def coupled_sum(self, agreed: Array) -> tuple[Array, Array]:
        """The sum over I of `c * votes`, and the couplings `c = softmax(votes . agreed)`."""

    def coupled_sum_gradient(self, couplings: Array, gsum: Array) -> tuple[Array, Array]:
        """The gradients of `agreed` and of the logits."""

    def vote_gradients(
        self, shared: Array, terms: Sequence[Term], needs: Needs
    ) -> tuple[Array | None, Array | None]:
        """Those of the inputs and the weight, when the votes' is `shared` plus the terms."""

    def public_couplings(self, couplings: Array) -> Array:
        """A copy, as (B, I, J)."""


def iterate(problem: Problem, passes: Passes) -> Routed:
    """Route `problem` with a body's passes."""
    xp = array_module(problem.inputs)
    bias = 0 if problem.bias is None else problem.bias
    reversible = problem.differentiable and not problem.detach
    first_sum = s = passes.plain_sum() * problem.first_coupling + bias
    agreed, couplings = 0, None
    history = []
    for _ in range(problem.iterations - 1):
        agreed = agreed + passes.squash(s)
        s, couplings = passes.coupled_sum(agreed)
        s += bias
        if reversible:
            history.append((agreed, couplings, s))

    def pullback(gv: Array, needs: Needs) -> Gradients:
        gs = passes.squash_gradient(s, gv)
        gbias, gagreed = gs, 0
        terms: list[Term] = []
        for t, (agreed, step_couplings, _) in reversed(list(enumerate(history))):
            gradient, glogits = passes.coupled_sum_gradient(step_couplings, gs)
            terms += [(step_couplings, gs), (glogits, agreed)]
            gagreed = gagreed + gradient
            gs = passes.squash_gradient(history[t - 1][2] if t else first_sum, gagreed)
            gbias = gbias + gs
        if problem.detach and couplings is not None:
            shared, terms = xp.zeros_like(gs), [(couplings, gs)]
        else:
            shared = gs * problem.first_coupling
        wanted = needs.inputs or needs.weight
        ginputs, gweight = passes.vote_gradients(shared, terms, needs) if wanted else (None, None)
        return ginputs, gweight, gbias.sum(axis=0) if needs.bias else None

    public = None
    if problem.return_couplings and couplings is None:
        public = xp.full(problem.sizes[:3], problem.first_coupling, s.dtype)
    elif problem.return_couplings:
        public = passes.public_couplings(couplings)
    return Routed(passes.squash(s), public, pullback)
