import numpy as np
import pytest
from scipy.special import entr, log_softmax, softmax

from capsnet import autograd, bayes, nd
from tests.bayes.helpers import array, assert_close, check_gradients, random_gaussian

DRAWS = 100_000
KINDS = ["full", "diagonal", "array", "draws"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def outputs_and_draws(rng, kind, width, scale=0.5):
    """Three rows of a net's outputs in one of its modes, and draws `(S, 3, width)` of them."""
    if kind in ("array", "draws"):
        draws = rng.normal(size=(7 if kind == "draws" else 1, 3, width))
        return array(draws if kind == "draws" else draws[0]), draws
    outputs = random_gaussian(rng, 3, width, kind == "full", scale)
    cov = outputs.cov.asnumpy()
    root = np.linalg.cholesky(cov if kind == "full" else cov[:, None] * np.eye(width))
    unit = rng.normal(size=(3, DRAWS // 2, width))
    spread = np.concatenate([unit, -unit], axis=1) @ root.transpose(0, 2, 1)
    return outputs, outputs.mean.asnumpy() + spread.transpose(1, 0, 2)


def regression(noise):
    """A likelihood of two targets, its outputs' width, and their means and noise variances."""
    if noise == "heteroscedastic":
        return bayes.Heteroscedastic(), 4, lambda z: (z[..., :2], np.exp(z[..., 2:]))
    likelihood = bayes.Homoscedastic(2)
    likelihood.initialize()
    likelihood.cast("float64")
    likelihood.log_variance.set_data(np.log([0.3, 2]))
    return likelihood, 2, lambda z: (z, np.broadcast_to([0.3, 2], z.shape))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("noise", ["heteroscedastic", "homoscedastic"])
def test_regression_agrees_with_draws(rng, noise, kind):
    likelihood, width, split = regression(noise)
    outputs, draws = outputs_and_draws(rng, kind, width)
    (mean, var), y = split(draws), rng.normal(size=(3, 2))
    tolerance = 0.01 if len(draws) == DRAWS else 1e-7
    log_density = -0.5 * (np.log(2 * np.pi * var) + (y - mean) ** 2 / var).sum(axis=2)
    assert_close(likelihood(outputs, array(y)), log_density.mean(axis=0), tolerance)

    model = np.stack([np.cov(mean[:, row].T, ddof=0) for row in range(3)])
    if len(draws) == 1:
        model = np.zeros((3, 2, 2))
    total, noise = mean.var(axis=0) + var.mean(axis=0), np.exp(np.log(var).mean(axis=0))
    wanted = {
        "mean": mean.mean(axis=0),
        "std": np.sqrt(total),
        "model_std": np.sqrt(np.abs(total - noise)),
        "noise_std": np.sqrt(noise),
        "cov": model + var.mean(axis=0)[:, None] * np.eye(2),
    }
    got = likelihood.predictive(outputs)
    assert got.keys() == wanted.keys()
    for name in wanted:
        assert_close(got[name], wanted[name], tolerance, tolerance / 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["heteroscedastic", "homoscedastic", "bound", "taylor"])
def test_gradients(rng, name, kind):
    if name in ("bound", "taylor"):
        likelihood, width, y, arrays = bayes.Categorical(estimator=name), 5, array([4, 0, 2]), []
    else:
        (likelihood, width, _), y = regression(name), array(rng.normal(size=(3, 2)))
        arrays = [y, *(each.data() for each in likelihood.collect_params().values())]
    outputs = outputs_and_draws(rng, kind, width, scale=1.5)[0]
    arrays += [outputs.mean, outputs.cov] if kind in ("full", "diagonal") else [outputs]
    check_gradients(lambda: likelihood(outputs, y), arrays, arrays[-1:] * (kind == "full"))


@pytest.mark.parametrize("shape", [(2, 4), (1, 2, 4)])
def test_the_floor_is_a_share_of_the_noise_that_is_typical_in_training(shape):
    likelihood = bayes.Heteroscedastic(noise_floor=0.25)
    likelihood.initialize()
    variances = np.array([[1, 1e-4], [4, 100]])
    outputs, y = (
        nd.array(np.log([[1, 1, *row] for row in variances])).reshape(shape),
        nd.ones((2, 2)),
    )
    with autograd.train_mode():
        for _ in range(150):
            expected = likelihood(outputs, y)
    likelihood(5 * outputs, y)
    assert_close(expected, bayes.Heteroscedastic()(outputs, y))
    answers = likelihood.predictive(outputs)
    for name in ("noise_std", "std"):
        assert_close(answers[name] ** 2, variances + 0.25 * np.array([2, 0.1]), rtol=1e-5)


@pytest.mark.parametrize(("log_noise", "var"), [(-200, 0), (200, 0), (0, 1e4)])
def test_an_outlier_that_would_overflow_leaves_everything_finite(log_noise, var):
    outputs = bayes.Gaussian(nd.array([[0, log_noise]]), nd.array([[1, var]]))
    outputs.mean.attach_grad()
    outputs.cov.attach_grad()
    with autograd.record():
        expected = bayes.Heteroscedastic()(outputs, nd.array([30]))
    expected.backward()
    results = expected, outputs.mean.grad, outputs.cov.grad
    for each in (*results, *bayes.Heteroscedastic().predictive(outputs).values()):
        assert np.isfinite(each.asnumpy() ** 2).all()
    assert (outputs.mean.grad.asnumpy()[0, 1] > 0) == (log_noise <= 0)


def expected_log_softmax(draws, y):
    return log_softmax(draws, axis=2)[:, range(len(y)), y].mean(axis=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimator", ["bound", "taylor"])
def test_both_estimators_are_right_to_first_order(rng, estimator, kind):
    (outputs, draws), y = outputs_and_draws(rng, kind, 5, scale=0.15), [4, 0, 2]
    got = bayes.Categorical(estimator=estimator)(outputs, array(y))
    # Ignoring the variance would be off by 7e-3.
    assert_close(got, expected_log_softmax(draws, y), rtol=0, atol=4e-4)


@pytest.mark.parametrize("kind", ["full", "diagonal"])
@pytest.mark.parametrize("scale", [1, 3, 10])
def test_the_bound_is_a_bound(rng, kind, scale):
    (outputs, draws), y = outputs_and_draws(rng, kind, 4, scale), [3, 0, 2]
    assert (bayes.Categorical()(outputs, array(y)).asnumpy() < expected_log_softmax(draws, y)).all()


def test_the_taylor_estimate_is_no_bound(rng):
    outputs, y = bayes.Gaussian(array([[8, 0]]), array([[20, 20]])), array([0])
    truth = expected_log_softmax(rng.normal([8, 0], 20**0.5, (DRAWS, 1, 2)), [0])[0]
    bound, taylor = (
        bayes.Categorical(estimator=name)(outputs, y).asscalar() for name in ("bound", "taylor")
    )
    assert bound < truth < taylor - 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_class_probabilities_agree_with_draws(rng, kind):
    outputs, draws = outputs_and_draws(rng, kind, 4, scale=1.5)
    each = softmax(draws, axis=2)
    entropy = entr(each.mean(axis=0)).sum(axis=1)
    got, tolerance = bayes.Categorical().predictive(outputs), 0.025 if len(each) == DRAWS else 1e-9
    assert_close(got["scores"], each.mean(axis=0), atol=tolerance)
    assert_close(got["entropy"], entropy, atol=tolerance)
    wanted = entropy - entr(each).sum(axis=2).mean(axis=0)
    assert_close(got["mutual_information"], wanted, atol=tolerance)


@pytest.mark.parametrize("classes", [2, 7, 150])
@pytest.mark.parametrize("full", [False, True])
def test_probabilities_are_probabilities_at_any_extreme(rng, classes, full):
    sizes = np.array([(mean, std) for mean in (0, 1, 1e4) for std in (0, 1e-4, 1, 1e4)])
    mean, root = (rng.normal(size=(12, classes)) * size[:, None] for size in sizes.T)
    # Of rank 1, and then a little indefinite, as a propagated covariance can be.
    cov = root[:, :, None] * root[:, None] * (1 - 1e-3 * np.eye(classes)) if full else root**2
    outputs = bayes.Gaussian(nd.array(mean), nd.array(cov))
    scores, entropy, information = map(np.asarray, bayes.Categorical().predictive(outputs).values())
    assert (scores > 0).all()
    assert_close(scores.sum(axis=1), np.ones(12), rtol=1e-6)
    assert ((information >= 0) & (information <= entropy)).all()
    assert (entropy <= np.log(classes) + 1e-5).all()
    assert information[::4].max() < 1e-4
    assert information[3] > 0.5


@pytest.mark.parametrize("cov", [[[np.nan, 1], [1, 1]], [np.full((2, 2), np.nan), np.eye(2)]])
def test_a_covariance_of_nan_never_passes_for_certainty(cov):
    outputs = bayes.Gaussian(array([[5, 0], [5, 0]]), array(cov))
    for values in bayes.Categorical().predictive(outputs).values():
        assert np.isnan(values.asnumpy()[0]).all()
        assert np.isfinite(values.asnumpy()[1]).all()


def test_over_an_epoch_with_a_short_last_batch_the_shares_add_up_to_one_kl(rng):
    kl, expected = array([12.5]), array(rng.normal(size=7))
    losses = [bayes.ELBOLoss(7)(expected[start : start + 3], kl) for start in (0, 3, 6)]
    assert_close(sum(loss.sum() for loss in losses), kl - expected.sum())
    check_gradients(lambda: bayes.ELBOLoss(7, kl_weight=0.3)(expected, kl), [expected, kl])


@pytest.mark.parametrize(
    ("delay", "warmup", "wanted"),
    [(0, 0, [2] * 6), (2, 0, [0, 0, 2, 2, 2, 2]), (1, 4, [0, 0, 0.5, 1, 1.5, 2])],
)
def test_the_kl_waits_and_then_comes_in_evenly(delay, warmup, wanted):
    loss = bayes.ELBOLoss(10, kl_weight=2, delay_steps=delay, warmup_steps=warmup)
    assert [loss(nd.zeros(1), nd.array([10]), step).asscalar() for step in range(6)] == wanted


@pytest.mark.parametrize(
    ("likelihood", "outputs", "y", "message"),
    [
        (bayes.Heteroscedastic, (3, 1), [0, 0, 0], r"\(B, 2 T\), got \(3,\) and \(3, 1\)"),
        (bayes.Heteroscedastic, (3, 2), [0], r"got \(1,\) and \(3, 2\)"),
        (bayes.Homoscedastic, (1, 2), [[0, 0]], "each of 1 targets, got 2"),
        (bayes.Categorical, (2, 3), [[0], [1]], r"of shape \(2,\), got \(2, 1\)"),
        (bayes.Categorical, (2, 3), [0, 3], "from 0 to 2, got 3"),
        (bayes.Categorical, (3,), [0], r"outputs \(B, n\)"),
    ],
)
def test_targets_that_do_not_fit_are_refused(likelihood, outputs, y, message):
    likelihood = likelihood()
    likelihood.initialize()
    with pytest.raises(ValueError, match=message):
        likelihood(nd.zeros(outputs), nd.array(y))
