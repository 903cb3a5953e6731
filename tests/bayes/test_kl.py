import numpy as np
import pytest
from scipy import integrate, optimize

import capsnet as mx
from capsnet import autograd, bayes, gluon, nd
from tests.bayes.helpers import (
    array,
    assert_close,
    check_gradients,
    posterior,
    randomized,
    stacked,
    trained_arrays,
)

PRIORS = ["empirical", "gaussian", "laplace"]
X = array(np.linspace(-1, 2, 6).reshape(2, 3))


def normal_log_density(w, mean, var):
    return -0.5 * (np.log(2 * np.pi * var) + (w - mean) ** 2 / var)


def integrated_kl(means, stds, log_prior):
    def integrand(w, mean, std):
        log_q = normal_log_density(w, mean, std**2)
        return np.exp(log_q) * (log_q - log_prior(w))

    pairs = zip(means.ravel(), stds.ravel(), strict=True)
    return sum(integrate.quad(integrand, -9, 9, pair, points=[0, pair[0]])[0] for pair in pairs)


def between_gaussians(mean, std, prior_mean, prior_std):
    spread = (std**2 + (mean - prior_mean) ** 2) / prior_std**2
    return (np.log(prior_std / std) + (spread - 1) / 2).sum()


def fitted_variance(mean, std, mode, alpha=4.4798):
    """The most probable prior variance under the inverse-gamma hyperprior, by search."""

    def cost(s):
        return between_gaussians(mean, std, 0, s**0.5) + (alpha + 1) * (np.log(s) + mode / s)

    return optimize.minimize_scalar(cost, bounds=(0.01, 10), options={"xatol": 1e-10}).x


@pytest.mark.parametrize("prior", PRIORS)
def test_the_kl_is_the_integral(prior):
    layer, wanted = randomized(bayes.Dense(2, prior=prior, prior_variance=0.7), X), 0
    for mean, std in (posterior(layer, "weight"), posterior(layer, "bias")):
        s, b = fitted_variance(mean, std, 0.7) if prior == "empirical" else 0.7, 0.35**0.5
        if prior == "laplace":
            wanted += integrated_kl(mean, std, lambda w, b=b: -abs(w) / b - np.log(2 * b))
        else:
            wanted += integrated_kl(mean, std, lambda w, s=s: normal_log_density(w, 0, s))
    assert_close(bayes.kl(layer), [wanted], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "variance"),
    [
        ("standard", 1),
        ("wide", 100),
        ("narrow", 0.01),
        ("glorot", 2 / (18 + 30)),
        ("xavier", 1 / 18),
        ("he", 2 / 18),
        ("wider_he", 5 / 18),
    ],
)
def test_a_named_scale_is_its_variance(name, variance):
    layer = bayes.Conv2D(5, (2, 3), prior="gaussian", prior_variance=name)
    randomized(layer, array(np.ones((1, 3, 4, 4))))
    parts = [between_gaussians(*posterior(layer, n), 0, variance**0.5) for n in ("weight", "bias")]
    assert_close(bayes.kl(layer), [sum(parts)])


def moved_off_a_stored_prior(net):
    bayes.posterior_to_prior(net)
    rng = np.random.default_rng(2)
    for each in trained_arrays(net):
        each[:] = each.asnumpy() + rng.normal(0, 0.3, each.shape)
    return net


@pytest.mark.parametrize("prior", [*PRIORS, "stored"])
def test_the_gradient_of_the_kl(prior):
    options = {} if prior == "stored" else {"prior": prior}
    net = randomized(stacked(bayes.Dense(4, **options), bayes.Dense(2, **options)), X)
    if prior == "stored":
        moved_off_a_stored_prior(net)
    check_gradients(lambda: bayes.kl(net), trained_arrays(net))


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
def test_twice_the_weights_give_twice_the_kl(prior):
    def kl_of(units):
        layer = bayes.Dense(units, in_units=3, prior=prior, weight_initializer="ones")
        layer.initialize()
        return bayes.kl(layer).asscalar()

    assert kl_of(10) == pytest.approx(2 * kl_of(5), rel=1e-6)


def test_each_layer_of_a_nested_net_counts_once_even_if_shared():
    conv, dense = bayes.Conv2D(3, 2), bayes.Dense(3)
    twin = bayes.Dense(3, params=dense.params)
    x = array(np.ones((2, 1, 2, 2)))
    net = randomized(stacked(stacked(conv, bayes.ReLU()), dense, stacked(stacked(dense), twin)), x)
    assert_close(bayes.kl(net), bayes.kl(conv) + bayes.kl(dense))

    def reached(function):
        net.collect_params().zero_grad()
        with autograd.record():
            result = function()
        result.backward()
        return [each.grad.asnumpy().any() for each in trained_arrays(net)]

    assert reached(lambda: bayes.kl(net)) == [True] * 8
    assert reached(lambda: net(x).mean + net(x).var) == [True] * 8
    bayes.posterior_to_prior(twin)
    assert bayes.kl(dense).asscalar() == 0


@pytest.mark.parametrize("prior", [*PRIORS, "stored"])
@pytest.mark.parametrize("log_std", [-100, 100])
@pytest.mark.parametrize("mean", [0, 50])
def test_extreme_weights_give_a_finite_kl_and_a_gradient_that_leads_back(prior, log_std, mean):
    layer = bayes.Dense(2, in_units=3, **({} if prior == "stored" else {"prior": prior}))
    layer.initialize()
    if prior == "stored":
        bayes.posterior_to_prior(layer)
    layer.weight_mean.set_data(np.full((2, 3), mean))
    layer.weight_log_std.set_data(np.full((2, 3), log_std))
    with autograd.record():
        kl = bayes.kl(layer)
    kl.backward()
    assert 0 < kl.asscalar() < np.inf
    assert all(np.isfinite(each.grad.asnumpy()).all() for each in trained_arrays(layer))
    if (prior, log_std) != ("empirical", 100):  # that prior widens with the posterior
        assert (layer.weight_log_std.grad().asnumpy() * log_std > 0).all()
    assert np.isfinite(layer(nd.ones((1, 3))).var.asnumpy()).all()


@pytest.mark.parametrize("prior", PRIORS)
def test_the_posterior_replaces_any_prior(prior):
    layer = randomized(bayes.Dense(2, prior=prior), X)
    old = {name: posterior(layer, name) for name in ("weight", "bias")}
    bayes.posterior_to_prior(layer)
    assert bayes.kl(layer).asscalar() == 0
    moved_off_a_stored_prior(layer)
    wanted = sum(between_gaussians(*posterior(layer, name), *old[name]) for name in old)
    assert_close(bayes.kl(layer), [wanted])


def test_a_stored_prior_is_saved_and_loaded_and_so_is_its_absence(tmp_path):
    def make():
        return stacked(bayes.Conv2D(2, 2), bayes.Dense(2))

    net, kls = make(), {}
    net.initialize()
    net(nd.ones((1, 1, 3, 3)))
    for name in ("before", "after"):
        kls[name] = bayes.kl(net).asscalar()
        net.save_parameters(tmp_path / name)
        moved_off_a_stored_prior(net)
    other = make()
    for name in ("after", "before", "after"):
        other.load_parameters(tmp_path / name)
        assert bayes.kl(other).asscalar() == pytest.approx(kls[name], rel=1e-6)
    other.initialize(force_reinit=True)
    assert other[0].weight_prior.shape == (1,)
    with pytest.raises(ValueError, match=r"Misshapen: 1.bias_prior is \(2, 3\)"):
        other.set_parameters({"1.bias_prior": np.ones((2, 3))}, allow_missing=True)


def test_learning_task_after_task_gives_the_exact_posterior_of_both():
    mx.random.seed(0)
    layer = bayes.Dense(1, use_bias=False, prior="gaussian", prior_variance=1, initial_variance=0.1)
    likelihood = bayes.Homoscedastic(noise_std=0.5, learn=False)
    layer.initialize()
    likelihood.initialize()
    x, y = np.array([[[1], [-2]], [[0.5], [1]]]), np.array([[1, -1], [2, 3]])
    for rows, targets in zip(nd.array(x), nd.array(y), strict=True):
        trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.06})
        for _ in range(150):
            with autograd.record():
                loss = bayes.ELBOLoss(2)(likelihood(layer(rows), targets), bayes.kl(layer))
            loss.backward()
            trainer.step(2)
        bayes.posterior_to_prior(layer)
    precision = 1 + (x**2).sum() / 0.25
    wanted = (x[..., 0] * y).sum() / 0.25 / precision, precision**-0.5
    assert_close(np.ravel(posterior(layer, "weight")), wanted, rtol=1e-3)
