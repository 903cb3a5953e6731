"""The softmax likelihood for classes."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from capsnet._devices import Array, array_module, context_of, is_gpu_array, to_context, using
from capsnet.bayes._gaussian import Value, variances
from capsnet.bayes._likelihood import Likelihood, outputs_of
from capsnet.nd import NDArray
from capsnet.nd._op import check_device, op, track

Estimator: TypeAlias = Literal["bound", "taylor"]

POINTS = 256
"""So many points stand for Gaussian logits in the predictive."""


class Categorical(Likelihood):
    """A softmax over the outputs, for class indices `(B,)`.

    E log p(y) has no closed form for Gaussian logits N(m, Σ). With p = softmax(m), d = diag Σ:

        "bound"   m_y - logsumexp(m + ½ d - Σp) - ½ pᵀΣp
        "taylor"  m_y - logsumexp(m) - ½ (pᵀd - pᵀΣp)

    The first is a true lower bound, by Jensen's inequality on the logits less their p-weighted
    mean. The second, of Wu et al., agrees with it to first order in Σ but is no bound.
    Draws of the logits need neither: their mean is unbiased.
    """

    def __init__(self, *, estimator: Estimator = "bound", **block: Any) -> None:
        super().__init__(**block)
        if estimator not in get_args(Estimator):
            raise ValueError(f"estimator must be 'bound' or 'taylor', got {estimator!r}")
        self._estimator = estimator

    def _expected(self, mean: NDArray, cov: NDArray | None, y: NDArray) -> NDArray:
        _check_labels(mean, y)
        return _expected(mean, cov, y, self._estimator)

    def predictive(self, outputs: Value) -> dict[str, NDArray]:
        """The mean softmax, "scores", with its "entropy" and "mutual_information" in nats.

        The latter is the part of the entropy that is due to the weights. Gaussian logits are
        averaged over a fixed set of points, so the answer is the same at each call.
        """
        mean, cov = outputs_of(outputs)
        xp = array_module(mean.raw)
        with using(mean.context):
            logits = mean.raw if cov is None else _spread(mean.raw, cov.raw)
            each = _softmax(logits if logits.ndim == 3 else logits[None])[0]
            each = xp.maximum(each, float(np.finfo(each.dtype).tiny))
            # In float32 a long sum of equal terms would drift.
            scores = each.mean(axis=0, dtype=np.float64).astype(each.dtype)
            entropy = _entropy(scores)
            information = xp.maximum(entropy - _entropy(each).mean(axis=0), 0)
        named = {"scores": scores, "entropy": entropy, "mutual_information": information}
        return {name: NDArray(values) for name, values in named.items()}

    def _settings(self) -> str:
        return self._estimator


def _check_labels(mean: NDArray, y: NDArray) -> None:
    check_device(mean, y)
    *_, rows, classes = mean.shape
    if y.shape != (rows,):
        raise ValueError(f"expected class indices of shape {(rows,)}, got {y.shape}")
    # Looking at them on a GPU would make the host wait.
    if not is_gpu_array(y.raw) and not (known := np.isin(y.raw, range(classes))).all():
        raise ValueError(f"expected class indices from 0 to {classes - 1}, got {y.raw[~known][0]}")


def _softmax(logits: Array) -> tuple[Array, Array]:
    """The softmax and the logsumexp along the last axis."""
    xp, largest = array_module(logits), logits.max(axis=-1, keepdims=True)
    p = xp.exp(logits - largest)
    total = p.sum(axis=-1, keepdims=True)
    p /= total
    return p, (largest + xp.log(total))[..., 0]


def _entropy(p: Array) -> Array:
    return (p * -array_module(p).log(p)).sum(axis=-1)


def _times(cov: Array, vectors: Array) -> Array:
    return cov * vectors if cov.ndim == 2 else (cov * vectors[:, None]).sum(axis=2)


@op
def _expected(mean: NDArray, cov: NDArray | None, y: NDArray, estimator: Estimator) -> NDArray:
    xp, m = array_module(mean.raw), mean.raw
    chosen = (y.raw[:, None] == xp.arange(m.shape[-1])).astype(m.dtype)
    p, normalizer = _softmax(m)
    true_logit = (m * chosen).sum(axis=-1)
    if cov is None:
        return track(true_logit - normalizer, (mean,), lambda g, _: (g[..., None] * (chosen - p),))

    c, full = cov.raw, cov.ndim == 3
    half_var, cp = 0.5 * variances(c), _times(c, p)
    pcp = (p * cp).sum(axis=1)
    if estimator == "bound":
        q, normalizer = _softmax(m + half_var - cp)
        normalizer += 0.5 * pcp
    else:
        q = p
        normalizer += (p * half_var).sum(axis=1) - 0.5 * pcp

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        # The normaliser's slope in Σ is ½ diag q + (½ p - q) pᵀ; in m, q and the way through p.
        gp = cp - _times(c, q) if estimator == "bound" else half_var - cp
        gm = q + p * (gp - (gp * p).sum(axis=1, keepdims=True))
        g = g[:, None]
        left = g * (q - 0.5 * p)
        gcov = left[:, :, None] * p[:, None] if full else left * p
        variances(gcov)[...] -= 0.5 * g * q
        return g * (chosen - gm), gcov

    return track(true_logit - normalizer, (mean, cov), pullback)


def _spread(mean: Array, cov: Array) -> Array:
    """Points `(S, B, K)` that stand for N(`mean`, `cov`)."""
    xp = array_module(mean)
    points = to_context(_standard_points(mean.shape[1]).astype(mean.dtype), context_of(mean))
    if cov.ndim == 2:
        return mean + points[:, None] * xp.sqrt(xp.maximum(cov, 0))
    # A propagated covariance is only nearly positive definite, which rules out Cholesky's root.
    # This one is symmetric, so it does not depend on the signs that the eigenvectors come with.
    finite = xp.isfinite(cov).all(axis=(1, 2))[:, None]
    values, vectors = xp.linalg.eigh(xp.where(finite[:, None], cov, 0))
    values = xp.where(finite, values, np.nan)
    root = (vectors * xp.sqrt(xp.maximum(values, 0))[:, None]) @ vectors.transpose(0, 2, 1)
    return mean + (points @ root).transpose(1, 0, 2)


@cache
def _standard_points(classes: int) -> Array:
    """Mirrored draws of N(0, I), whitened: up to 128 classes, their first 3 moments are exact."""
    draws = np.random.default_rng(classes).standard_normal((POINTS // 2, classes))
    left, _, right = np.linalg.svd(draws, full_matrices=False)
    half = left @ right * max(draws.shape) ** 0.5
    return np.concatenate([half, -half])
