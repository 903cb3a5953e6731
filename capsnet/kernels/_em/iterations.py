"""The iterations of `em_routing` and their gradient: the specification, for NumPy and CuPy.

All work on the votes is left to `Steps`. What remains here has the size of the parents. Arrays of
parents are (B, H', W', J) or (B, H', W', J, n * n), and those of pairs (B, H', W', K, J).
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from capsnet._devices import Array, array_module
from capsnet.kernels._em.problem import TINY, Problem
from capsnet.kernels._kernel import Backward, only_needed


class Quadratic(NamedTuple):
    """Each parent's function of a vote V: constant + Σ_h d_h (linear_h + square_h d_h).

    d is V - centre. The E step's log-density has this form, and so has the gradient of r_ij.
    """

    centre: Array
    constant: Array
    linear: Array
    square: Array


class Steps(Protocol):
    """The passes over all pairs of a child and a parent."""

    def moments(self, w: Array, centre: Array) -> tuple[Array, Array, Array]:
        """Σ_i w_ij, Σ_i w_ij d_ij and Σ_i w_ij d_ij², where d_ij = V_ij - centre_j."""

    def scores(self, f: Quadratic) -> Array:
        """f_j(V_ij)."""

    def share(self, scores: Array) -> tuple[Array, Array]:
        """R, the softmax over all the parents that see a child, and r = R a."""

    def share_gradient(self, R: Array, gr: Array) -> tuple[Array, Array]:
        """The gradients of the scores and of the children's activations."""

    def pull_back(self, terms: Sequence[tuple[Array, Quadratic]]) -> tuple[Array, Array]:
        """The gradients of Σ w_ij f_j(V_ij), over all terms, for the poses and the weight."""


class _Fit(NamedTuple):
    """The result of an M step."""

    mass: Array
    mean: Array
    spread: Array  # the variance, without its floor
    precision: Array
    log_deviation: Array  # Σ_h log σ
    activation: Array


def route(
    problem: Problem, steps: Steps, with_couplings: bool
) -> tuple[tuple[Array, ...], Backward]:
    """The parents' poses and activations and perhaps the last R; and the gradient."""
    scores = array_module(problem.poses).zeros(problem.pairs_shape, problem.poses.dtype)
    shares: list[tuple[Array, Array]] = []
    fits: list[_Fit] = []
    for sharpness in problem.sharpness:
        if fits:
            scores = steps.scores(_density(problem, fits[-1]))
        shares.append(steps.share(scores))
        fits.append(_fit(problem, steps, shares[-1][1], sharpness))

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        found = _gradients(problem, steps, shares, fits, *gradients[:2])
        return only_needed(found, needs)

    results = fits[-1].mean, fits[-1].activation, shares[-1][0]
    return tuple(each.copy() for each in results[: 2 + with_couplings]), backward


def _fit(problem: Problem, steps: Steps, r: Array, sharpness: float) -> _Fit:
    """The M step. The variance takes a second pass, since votes that agree would cancel in one."""
    xp = array_module(r)
    total, first, _ = steps.moments(r, xp.zeros((*problem.parents_shape, problem.side**2), r.dtype))
    mass = total + TINY
    mean = first / mass[..., None]
    spread = steps.moments(r, mean)[2] / mass[..., None]
    variance = spread + problem.variance_floor
    log_deviation = 0.5 * xp.log(variance).sum(axis=-1)
    cost = problem.cost_per_mass * mass * (problem.side**2 * problem.beta_u + log_deviation)
    activation = _sigmoid(sharpness * (problem.beta_a - cost))
    return _Fit(mass, mean, spread, 1 / variance, log_deviation, activation)


def _density(problem: Problem, fit: _Fit) -> Quadratic:
    """The E step's scores: the logarithm of a parent's activation times its Gaussian, tempered."""
    xp, cold = array_module(fit.mean), 1 / problem.temperature
    constant = cold * (xp.log(fit.activation + TINY) - fit.log_deviation)
    return Quadratic(fit.mean, constant, xp.zeros_like(fit.mean), -0.5 * cold * fit.precision)


def _sigmoid(x: Array) -> Array:
    """Unlike the form with tanh it stays accurate near 0, where the E step takes its logarithm."""
    xp = array_module(x)
    return xp.exp(xp.minimum(x, 0)) / (1 + xp.exp(-xp.abs(x)))


def _gradients(
    problem: Problem,
    steps: Steps,
    shares: Sequence[tuple[Array, Array]],
    fits: Sequence[_Fit],
    gmean: Array,
    gactivation: Array | None,
) -> tuple[Array, ...]:
    xp = array_module(gmean)
    none = xp.zeros_like(fits[-1].mass)
    gfit = _Gradient(
        gmean, xp.zeros_like(gmean), none, none if gactivation is None else gactivation
    )
    terms, gactivations, gbeta_a, gbeta_u = [], 0, 0, 0
    for t in reversed(range(len(fits))):
        R, r = shares[t]
        gr, ga, gu = _fit_gradient(problem, fits[t], gfit, problem.sharpness[t])
        gscores, gchildren = steps.share_gradient(R, steps.scores(gr))
        gactivations, gbeta_a, gbeta_u = gactivations + gchildren, gbeta_a + ga, gbeta_u + gu
        terms.append((r, gr))
        if t > 0:
            terms.append((gscores, _density(problem, fits[t - 1])))
            gfit = _density_gradient(problem, fits[t - 1], steps.moments(gscores, fits[t - 1].mean))
    gposes, gweight = steps.pull_back(terms)
    return gposes, gactivations, gweight, gbeta_a, gbeta_u


class _Gradient(NamedTuple):
    """Of a `_Fit`, from what follows it."""

    mean: Array
    variance: Array
    log_deviation: Array
    activation: Array


def _density_gradient(problem: Problem, fit: _Fit, moments: Sequence[Array]) -> _Gradient:
    """From the moments of the scores' gradient."""
    total, first, second = (each / problem.temperature for each in moments)
    gvariance = 0.5 * second * fit.precision * fit.precision
    return _Gradient(first * fit.precision, gvariance, -total, total / (fit.activation + TINY))


def _fit_gradient(
    problem: Problem, fit: _Fit, g: _Gradient, sharpness: float
) -> tuple[Quadratic, Array, Array]:
    """The gradient of r_ij as a function of V_ij, and those of β_a and β_u."""
    D, mass = problem.side**2, fit.mass[..., None]
    gbeta_a = sharpness * g.activation * fit.activation * (1 - fit.activation)
    gcost = -problem.cost_per_mass * gbeta_a
    gmass = gcost * (D * problem.beta_u + fit.log_deviation)
    glog_deviation = g.log_deviation + gcost * fit.mass
    square = (g.variance + 0.5 * glog_deviation[..., None] * fit.precision) / mass
    # Σ_i r_ij (V_ij - μ_j) is TINY μ_j and not 0, which shows where the mass is tiny too.
    linear = (g.mean - 2 * TINY * square * fit.mean) / mass
    gr = Quadratic(fit.mean, gmass - (square * fit.spread).sum(axis=-1), linear, square)
    return gr, gbeta_a.sum(axis=(0, 1, 2)), D * (gcost * fit.mass).sum(axis=(0, 1, 2))
