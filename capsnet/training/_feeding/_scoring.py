"""How good a part's predictions are, on the host."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from capsnet._devices import Array

COVERAGE_LEVEL = 0.9
_CONFIDENCE_BINS = 15


def classification(predicted: Array, labels: Array, classes: Sequence[str]) -> dict[str, Any]:
    """Accuracy, its mean over the classes that occur, and each class's recall and precision.

    A ratio with nothing to count, such as the precision of a class never predicted, is None.
    A multi-hot row is right only as a whole, and counts for each of its classes.
    """
    if labels.ndim == 2:
        is_right = (predicted == labels).all(axis=1)
        counted = [each.nonzero()[1] for each in (predicted & labels, labels, predicted)]
    else:
        is_right = predicted == labels
        counted = [labels[is_right], labels, predicted]
    hits, rows, claims = (np.bincount(each, minlength=len(classes)).tolist() for each in counted)
    per_class = {
        name: {"recall": _ratio(hit, count), "precision": _ratio(hit, claimed), "count": count}
        for name, hit, count, claimed in zip(classes, hits, rows, claims, strict=True)
    }
    recalls = [hit / count for hit, count in zip(hits, rows, strict=True) if count]
    return {
        "accuracy": int(is_right.sum()) / len(labels),
        "balanced_accuracy": sum(recalls) / len(recalls) if recalls else None,
        "per_class": per_class,
    }


def probabilities(scores: Array, labels: Array) -> dict[str, float]:
    """The negative log-likelihood, the Brier score and the expected calibration error."""
    scores = scores.astype(np.float64)
    of_label = scores[np.arange(len(labels)), labels]
    # A probability that underflowed is a very bad answer, but no reason to stop a run.
    nll = -np.log(np.maximum(of_label, np.finfo(np.float32).tiny))
    rows, confidence, accuracy = reliability(scores, labels)
    return {
        "nll": float(nll.mean()),
        "brier": float((np.square(scores).sum(axis=1) - 2 * of_label + 1).mean()),
        "ece": float(rows @ np.abs(confidence - accuracy) / len(labels)),
    }


def reliability(scores: Array, labels: Array) -> tuple[Array, Array, Array]:
    """For each band of confidence that occurs: its rows, their mean confidence, their accuracy."""
    confidence, right = scores.max(axis=1), scores.argmax(axis=1) == labels
    band = np.searchsorted(np.arange(1, _CONFIDENCE_BINS) / _CONFIDENCE_BINS, confidence)
    rows, *sums = (np.bincount(band, weights) for weights in (None, confidence, right))
    used = rows > 0
    return rows[used], sums[0][used] / rows[used], sums[1][used] / rows[used]


def regression(answers: Mapping[str, Array], y: Array, targets: Sequence[str]) -> dict[str, Any]:
    """The figures that `answers` allow, in the targets' units, and each target's own if several.

    "lower" and "upper" must be those of `COVERAGE_LEVEL`.
    """
    error = y - answers["mean"]
    figures: dict[str, Any] = {}
    if "std" in answers:
        figures["log_likelihood"] = float(_log_density(error, answers).mean())
    figures["rmse"] = float(np.sqrt(np.square(error).mean()))
    if "lower" in answers:
        figures["coverage90"] = coverage(answers, y)
    if len(targets) > 1:
        by_target = {k: answers[k] for k in ("mean", "std", "lower", "upper") if k in answers}
        figures["per_target"] = {
            name: regression({k: v[:, [t]] for k, v in by_target.items()}, y[:, [t]], [name])
            for t, name in enumerate(targets)
        }
    return figures


def coverage(interval: Mapping[str, Array], y: Array) -> float:
    return float(((interval["lower"] <= y) & (y <= interval["upper"])).mean())


def _log_density(error: Array, answers: Mapping[str, Array]) -> Array:
    """Each row's, under a Gaussian. Without "cov" the targets count as independent."""
    std, targets = answers["std"], error.shape[1]
    z, log_volume = error / std, np.log(std).sum(axis=1)
    if targets > 1 and "cov" in answers:
        correlation = answers["cov"] / (std[:, :, None] * std[:, None, :])
        if not np.isfinite(correlation).all():
            return np.full(len(error), np.nan)
        # A float32 covariance of targets that nearly agree is only nearly positive definite.
        variances, axes = np.linalg.eigh(correlation)
        variances = np.maximum(variances, np.finfo(np.float32).eps)
        z = np.einsum("nt,nta->na", z, axes) / np.sqrt(variances)
        log_volume += np.log(variances).sum(axis=1) / 2
    return -(np.square(z).sum(axis=1) + targets * np.log(2 * np.pi)) / 2 - log_volume


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
