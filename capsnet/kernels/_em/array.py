"""The array body of `em_routing`, for NumPy and CuPy. It holds all the votes at once."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from capsnet._devices import Array, array_module
from capsnet.kernels._em.iterations import Quadratic, route
from capsnet.kernels._em.problem import Problem
from capsnet.kernels._kernel import Backward


def em_routing(problem: Problem, with_couplings: bool) -> tuple[tuple[Array, ...], Backward]:
    return route(problem, Steps(problem), with_couplings)


class Steps:
    """See `iterations.Steps`. A place in the padding is a child that gives its parents nothing."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._xp = problem, array_module(problem.poses)
        (*positions, K, J), n = problem.pairs_shape, problem.side
        weight = self._xp.broadcast_to(
            problem.weight, (*problem.window.size, *problem.weight.shape[2:])
        )
        self._weight = weight.reshape(K, J, n, n).transpose(0, 2, 1, 3).reshape(K, n, J * n)
        self._poses = self._gathered(problem.poses).reshape(*positions, K, n, n)
        self._activations = self._gathered(problem.activations)[..., None]
        self._inside = self._gathered(self._xp.ones_like(problem.activations))[..., None]
        votes = (self._poses @ self._weight).reshape(*positions, K, n, J, n)
        self._votes = votes.swapaxes(-3, -2).reshape(*positions, K, J, n * n)
        if problem.coordinates:
            self._add_coordinates()

    def moments(self, w: Array, centre: Array) -> tuple[Array, Array, Array]:
        d = self._votes - centre[:, :, :, None]
        weighted = w[..., None] * d
        return w.sum(axis=3), weighted.sum(axis=3), (weighted * d).sum(axis=3)

    def scores(self, f: Quadratic) -> Array:
        centre, constant, linear, square = (each[:, :, :, None] for each in f)
        d = self._votes - centre
        return (constant + (d * (linear + square * d)).sum(axis=-1)) * self._inside

    def share(self, scores: Array) -> tuple[Array, Array]:
        xp = self._xp
        most = self._per_child(scores.max(axis=-1), xp.maximum, -np.inf)
        powers = xp.exp((scores - self._gathered(most)[..., None]) * self._inside) * self._inside
        total = self._per_child(powers.sum(axis=-1), xp.add, 0)
        R = powers / (self._gathered(total)[..., None] + (1 - self._inside))
        return R, R * self._activations

    def share_gradient(self, R: Array, gr: Array) -> tuple[Array, Array]:
        ga = self._per_child((R * gr).sum(axis=-1), self._xp.add, 0)
        return R * self._activations * (gr - self._gathered(ga)[..., None]), ga

    def pull_back(self, terms: Sequence[tuple[Array, Quadratic]]) -> tuple[Array, Array]:
        problem, gvotes = self._problem, self._xp.zeros_like(self._votes)
        for w, f in terms:
            centre, _, linear, square = (each[:, :, :, None] for each in f)
            gvotes += w[..., None] * (linear + 2 * square * (self._votes - centre))
        (*positions, K, J), n = problem.pairs_shape, problem.side
        g = gvotes.reshape(*positions, K, J, n, n).swapaxes(-3, -2).reshape(*positions, K, n, J * n)
        gposes = (g @ self._weight.swapaxes(1, 2)).reshape(*positions, K, n * n)
        gweight = (self._poses.swapaxes(-2, -1) @ g).sum(axis=(0, 1, 2))
        gweight = gweight.reshape(K, n, J, n).swapaxes(1, 2).reshape(-1, *problem.weight.shape)
        return self._per_child(gposes, self._xp.add, 0), gweight.sum(axis=0)

    def _add_coordinates(self) -> None:
        (rows, columns), n = self._problem.window.size, self._problem.side
        K = self._votes.shape[3]
        tap = self._xp.arange(K)[:, None] // (K // (rows * columns))
        self._votes[..., n - 1] += ((tap // columns + 0.5) / rows).astype(self._votes.dtype)
        self._votes[..., 2 * n - 1] += ((tap % columns + 0.5) / columns).astype(self._votes.dtype)

    def _gathered(self, children: Array) -> Array:
        """(B, H, W, T, ...) → (B, H', W', K, ...), with 0 in the padding."""
        padded, inner = self._padded(children.shape[3:], 0)
        inner[...] = children
        return self._xp.concatenate(list(self._taps(padded)), axis=3)

    def _per_child(self, pairs: Array, combine: Callable[..., Array], start: float) -> Array:
        """(B, H', W', K, ...) → (B, H, W, T, ...), combining all the windows that hold a child."""
        T = self._problem.poses.shape[3]
        padded, inner = self._padded((T, *pairs.shape[4:]), start)
        for n, tap in enumerate(self._taps(padded)):
            tap[...] = combine(tap, pairs[:, :, :, n * T : (n + 1) * T])
        return inner.copy()

    def _padded(self, tail: tuple[int, ...], value: float) -> tuple[Array, Array]:
        """A filled grid with its padding, and the view of it without."""
        poses, (top, left) = self._problem.poses, self._problem.window.padding
        B, H, W = poses.shape[:3]
        padded = self._xp.full((B, H + 2 * top, W + 2 * left, *tail), value, poses.dtype)
        return padded, padded[:, top : top + H, left : left + W]

    def _taps(self, padded: Array) -> Iterator[Array]:
        """For each place in the window, a view (B, H', W', T, ...) of the children there."""
        size, (down, across), _ = self._problem.window
        _, rows, columns, _ = self._problem.parents_shape
        for y, x in itertools.product(*map(range, size)):
            yield padded[:, y : y + rows * down : down, x : x + columns * across : across]
