import numpy as np
import pytest
from scipy import stats

from capsnet import InputError
from capsnet.training._feeding import _scoring
from capsnet.training._feeding._targets import Targets, conformal_rank


def test_the_figures_of_probabilities():
    scores = np.array([[0.9, 0.1], [0.88, 0.12], [0.3, 0.7]], np.float32)
    assert _scoring.probabilities(scores, np.array([0, 1, 1])) == pytest.approx(
        {
            "nll": -np.log([0.9, 0.12, 0.7]).mean(),
            "brier": 2 * (0.1**2 + 0.88**2 + 0.3**2) / 3,
            "ece": (2 * (0.89 - 0.5) + (1 - 0.7)) / 3,
        }
    )


def test_a_certain_mistake_costs_much_but_is_finite():
    figures = _scoring.probabilities(np.array([[1.0, 0.0]], np.float32), np.array([1]))
    assert figures == pytest.approx({"nll": 87.3365, "brier": 2, "ece": 1}, rel=1e-5)


def test_the_log_likelihood_is_joint_and_in_the_targets_units():
    rng = np.random.default_rng(0)
    root, mean = rng.normal(size=(5, 3, 3)), rng.normal(size=(5, 3))
    cov = root @ root.transpose(0, 2, 1)
    targets = Targets(np.array([1e9, 0, -3]), np.array([1e3, 1e-4, 1]))
    y = targets.mean + targets.std * rng.normal(size=(5, 3))
    outputs = {"mean": mean, "cov": cov, "std": np.sqrt(np.einsum("ntt->nt", cov))}
    figures = _scoring.regression(targets.in_units(outputs), y, "abc")

    z = targets.standardize(y)
    joint = np.mean([stats.multivariate_normal(mean[n], cov[n]).logpdf(z[n]) for n in range(5)])
    assert figures["log_likelihood"] == pytest.approx(joint - np.log(0.1))
    own = stats.norm(1e-4 * mean[:, 1], 1e-4 * outputs["std"][:, 1]).logpdf(y[:, 1]).mean()
    error = np.sqrt(np.mean((y[:, 1] - 1e-4 * mean[:, 1]) ** 2))
    assert figures["per_target"]["b"] == pytest.approx({"log_likelihood": own, "rmse": error})


def test_a_covariance_that_is_not_finite_gives_nan():
    answers = {"mean": np.zeros((1, 2)), "std": np.ones((1, 2)), "cov": np.full((1, 2, 2), np.nan)}
    assert np.isnan(_scoring.regression(answers, np.zeros((1, 2)), "ab")["log_likelihood"])


@pytest.mark.parametrize(("rows", "level", "rank"), [(9, 0.9, 9), (99, 0.55, 55), (10, 0.5, 6)])
def test_the_conformal_rank(rows, level, rank):
    assert conformal_rank(rows, level) == rank


def test_too_few_rows_for_a_level_are_refused():
    with pytest.raises(InputError, match="needs at least 9 held-out rows, and there are 8"):
        conformal_rank(8, 0.9)


def test_conformal_intervals_cover_whatever_the_errors_are_like():
    """Each of 4,000 targets is an experiment of its own, with 19 held-out rows."""
    rng = np.random.default_rng(0)
    held_out, new = rng.standard_cauchy((2, 19, 4000))
    plain = Targets(np.zeros(4000), np.ones(4000))
    answers = {"mean": np.zeros((19, 4000)), "std": np.full((19, 4000), 0.01)}
    calibrated = Targets(plain.mean, plain.std, plain.errors_of(answers, held_out))
    assert _scoring.coverage(calibrated.interval(answers, 0.9), new) == pytest.approx(
        0.9, abs=0.005
    )
    assert _scoring.coverage(plain.interval(answers, 0.9), new) < 0.02
