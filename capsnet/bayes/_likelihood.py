"""What all likelihoods offer, and the loss that joins one to the KL."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet import gluon
from capsnet._devices import Array
from capsnet.bayes._gaussian import Value, moments_of
from capsnet.gluon.nn._options import whole
from capsnet.nd import NDArray
from capsnet.nd._op import check_alike, op, track


class Likelihood(gluon.Block):
    """p(y | outputs). Calling it on `(outputs, y)` gives E log p(y), `(B,)`.

    The outputs are a net's in any mode: a Gaussian or an array `(B, n)`, or draws `(S, B, n)`.
    """

    def forward(self, outputs: Value, y: NDArray) -> NDArray:
        expected = self._expected(*outputs_of(outputs), y)
        return expected if expected.ndim == 1 else expected.mean(axis=0)

    def predictive(self, outputs: Value) -> dict[str, NDArray]:
        """The distribution of y with the weights averaged out. It carries no gradient."""
        raise NotImplementedError

    def _expected(self, mean: NDArray, cov: NDArray | None, y: NDArray) -> NDArray:
        """A number for each row, and for each draw if there are draws."""
        raise NotImplementedError


def outputs_of(outputs: Value) -> tuple[NDArray, NDArray | None]:
    mean, cov = moments_of(outputs)
    if not (mean.ndim == 2 or (mean.ndim == 3 and cov is None)):
        raise ValueError(f"expected outputs (B, n), or draws of them (S, B, n), got {mean.shape}")
    return mean, cov


class ELBOLoss(gluon.Block):
    """The negative evidence lower bound, row by row: λ · KL / `train_size` - E log p(y).

    Each row bears an equal share of the KL, so an epoch counts it once whatever the batch sizes.
    λ is 0 for `delay_steps`, then rises evenly to `kl_weight` over `warmup_steps`.
    """

    def __init__(
        self,
        train_size: int,
        *,
        kl_weight: float = 1.0,
        delay_steps: int = 0,
        warmup_steps: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        if not 0 <= kl_weight < math.inf:
            raise ValueError(f"kl_weight must be 0 or more, got {kl_weight}")
        self._train_size, self._kl_weight = whole("train_size", train_size, 1), float(kl_weight)
        self._delay = whole("delay_steps", delay_steps, 0)
        self._warmup = whole("warmup_steps", warmup_steps, 0)

    def _weight_at(self, step: int) -> float:
        """λ after so many updates."""
        if step >= self._delay + self._warmup:
            return self._kl_weight
        return self._kl_weight * max(0, step - self._delay) / max(1, self._warmup)

    def forward(self, expected: NDArray, kl: NDArray, step: int | None = None) -> NDArray:
        """`expected` is a likelihood's, `(B,)`. Without `step`, λ has its final value."""
        weight = self._kl_weight if step is None else self._weight_at(step)
        return _negative_elbo(expected, kl, weight / self._train_size)


@op
def _negative_elbo(expected: NDArray, kl: NDArray, share: float) -> NDArray:
    check_alike(expected, kl)
    if expected.ndim != 1 or kl.shape != (1,):
        raise ValueError(
            f"expected log-likelihoods (B,) and a KL (1,), got {expected.shape} and {kl.shape}"
        )

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        return -g, share * g.sum(keepdims=True)

    return track(share * kl.raw - expected.raw, (expected, kl), pullback)
