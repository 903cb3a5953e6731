"""`squash`, `dynamic_routing` and `route_votes`: check the arguments and pick the body."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from capsnet._devices import Array
from capsnet.kernels._backend import load_body, pick_body
from capsnet.kernels._kernel import Backward, Kernel, check_shape
from capsnet.kernels._routing.problem import Needs, Problem


@Kernel
def squash(differentiable: bool, /, s: Array, *, axis: int = -1) -> tuple[Array, Backward]:
    """`s |s| / (1 + |s|²)`, with lengths taken along `axis` (Sabour et al., 2017).

    There is no epsilon: a zero capsule gives zero, with a zero gradient.
    """
    axis = normalize_axis_index(axis, s.ndim, "squash")
    if s.size == 0:
        return s.copy(), lambda gradients, needs: [s.copy()]
    body = _body("squash", s)
    return body.squash(s, axis), lambda gradients, _: [body.squash_gradient(s, *gradients, axis)]


@Kernel
def dynamic_routing(
    differentiable: bool,
    /,
    u: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    iterations: int = 3,
    leaky: bool = False,
    detach: bool = False,
    return_couplings: bool = False,
) -> tuple[Any, Backward]:
    """Routing by agreement (Sabour et al., 2017), fused with the votes' computation.

    `u` (B, I, K), `weight` (I, J, D, K) and `bias` (J, D) give capsules (B, J, D). With
    `votes[b, i, j] = weight[i, j] @ u[b, i]` and logits that start at 0, each iteration is

        c = softmax(logits) over J
        v = squash(sum over I of c * votes, plus bias)
        logits += votes . v

    `leaky` adds one more output to the softmax, with a logit of 0. Gradients flow through every
    iteration, unless `detach` holds the last couplings constant. `return_couplings` gives
    `(v, c)`, with `c` (B, I, J) from the last iteration; it carries no gradient.
    """
    check_shape("dynamic_routing", "u", u, ("B", "I", "K"))
    check_shape("dynamic_routing", "weight", weight, (u.shape[1], "J", "D", u.shape[2]))
    options = iterations, bool(leaky), bool(detach), bool(return_couplings)
    return _route("dynamic_routing", Problem(u, weight, bias, *options, differentiable))


@Kernel
def route_votes(
    differentiable: bool,
    /,
    votes: Array,
    bias: Array | None = None,
    *,
    iterations: int = 3,
    leaky: bool = False,
    detach: bool = False,
    return_couplings: bool = False,
) -> tuple[Any, Backward]:
    """`dynamic_routing` on given `votes` (B, I, J, D), with the same options and results."""
    check_shape("route_votes", "votes", votes, ("B", "I", "J", "D"))
    options = iterations, bool(leaky), bool(detach), bool(return_couplings)
    return _route("route_votes", Problem(votes, None, bias, *options, differentiable))


def _route(kernel: str, problem: Problem) -> tuple[Any, Backward]:
    _, _, J, D, _ = problem.sizes
    check_shape(kernel, "bias", problem.bias, (J, D))
    if not isinstance(problem.iterations, Integral):
        raise TypeError(f"{kernel}: iterations must be an integer, got {problem.iterations!r}")
    if problem.iterations < 1:
        raise ValueError(f"{kernel}: iterations must be at least 1, got {problem.iterations}")
    if J == 0 or D == 0:
        raise ValueError(f"{kernel}: J and D must be at least 1, got J = {J} and D = {D}")
    body = _body(kernel, problem.inputs, tuned=problem.in_tuned_range and problem.inputs.size > 0)
    capsules, couplings, pullback = body.route(problem)
    fused = problem.weight is not None

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        ginputs, gweight, gbias = pullback(
            gradients[0], Needs(needs[0], fused and needs[1], needs[-1])
        )
        return (ginputs, gweight, gbias) if fused else (ginputs, gbias)

    return ((capsules, couplings) if problem.return_couplings else capsules), backward


def _body(kernel: str, like: Array, *, tuned: bool = True) -> Any:
    return load_body(__package__, pick_body(kernel, like, tuned=tuned))
