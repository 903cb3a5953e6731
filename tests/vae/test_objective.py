"""What the models minimise and report, against the formulas written out."""

import numpy as np
import pytest
from scipy import special, stats

from capsnet import autograd, nd
from capsnet.vae import VAE, ConvVAE
from tests.vae.helpers import assert_close, check_gradients, f64, make

ROWS = 5
OBJECTIVES = [
    {},
    {"samples": 3},
    {"kl_weight": 4.0, "kl_warmup_steps": 10},
    {"free_bits": 0.4},
    {"importance_samples": 4, "samples": 2, "kl_weight": 0.5},
]


def inputs(rng, model):
    options = model.options
    draws = options.samples * options.importance_samples
    return rng.random((ROWS, *model.spec.shape)), rng.normal(size=(draws, ROWS, options.latents))


def trained_terms(model, x, noise, step=0):
    with autograd.train_mode():
        terms = model.loss(f64(x), None, step, noise=f64(noise))
    return {name: term.asnumpy() for name, term in terms.items()}


def by_hand(model, x, noise):
    """Of a dense model: log p(x | z) and log q(z | x) - log p(z) by sample, the KL by latent."""
    p = {path: each.data().asnumpy() for path, each in model.params_by_path().items()}

    def dense(name, values):
        return values @ p[f"{name}.weight"].T + p[f"{name}.bias"]

    x = x.reshape(ROWS, -1)
    mean, log_std = np.split(dense("latent.dense", np.tanh(dense("encoder.0", x))), 2, axis=1)
    std = np.exp(log_std)
    z = mean + std * noise
    drawn = special.expit(dense("decoder.1", np.tanh(dense("decoder.0", z))))
    if model.options.likelihood == "bernoulli":
        log_p = x * np.log(drawn) + (1 - x) * np.log(1 - drawn)
    else:
        spread = np.exp(p["likelihood.log_std"]).repeat(x.shape[1] // model.spec.shape[0])
        log_p = stats.norm.logpdf(x, drawn, spread)
    ratio = stats.norm.logpdf(z, mean, std) - stats.norm.logpdf(z)
    return log_p.sum(axis=2), ratio.sum(axis=2), (mean**2 + std**2 - 1) / 2 - log_std


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
@pytest.mark.parametrize(("shape", "samples"), [((1, 3, 5), 1), ((3, 7, 6), 4)])
def test_the_loss_is_the_nll_summed_over_pixels_plus_the_kl(rng, likelihood, shape, samples):
    model = make(shape, likelihood=likelihood, samples=samples)
    x, noise = inputs(rng, model)
    log_p, _, kl = by_hand(model, x, noise)
    terms = trained_terms(model, x, noise)
    assert terms.keys() == {"loss", "elbo", "reconstruction", "kl"}
    assert_close(terms["reconstruction"], -log_p.mean(axis=0))
    assert_close(terms["kl"], kl.sum(axis=1))
    assert_close(terms["loss"], kl.sum(axis=1) - log_p.mean(axis=0))


@pytest.mark.parametrize(("step", "factor"), [(0, 0), (5, 2), (10, 4), (99, 4)])
def test_the_factor_on_the_kl_rises_to_beta(rng, step, factor):
    model = make(kl_weight=4.0, kl_warmup_steps=10)
    x, noise = inputs(rng, model)
    log_p, _, kl = by_hand(model, x, noise)
    assert_close(trained_terms(model, x, noise, step)["loss"], factor * kl.sum(axis=1) - log_p[0])


def test_free_bits_floor_each_latents_mean_kl(rng):
    x, noise = inputs(rng, make())
    log_p, _, kl = by_hand(make(), x, noise)
    free = np.sort(kl.mean(axis=0))[:2].mean()
    loss = trained_terms(make(free_bits=free), x, noise)["loss"]
    assert_close(loss.mean(), np.maximum(kl.mean(axis=0), free).sum() - log_p.mean())


@pytest.mark.parametrize("beta", [1.0, 0.5])
def test_the_importance_weighted_bound_averages_weights_and_then_logarithms(rng, beta):
    model = make(importance_samples=4, samples=2, kl_weight=beta)
    x, noise = inputs(rng, model)
    log_p, ratio, _ = by_hand(model, x, noise)
    bounds = special.logsumexp((log_p - beta * ratio).reshape(4, 2, ROWS), axis=0, b=1 / 4)
    assert_close(trained_terms(model, x, noise)["loss"], -bounds.mean(axis=0))


@pytest.mark.parametrize("options", OBJECTIVES)
def test_the_logged_terms_add_up(rng, options):
    model = make(**options)
    terms = trained_terms(model, *inputs(rng, model), step=3)
    assert (terms["kl"] >= 0).all()
    assert_close(terms["elbo"], -terms["reconstruction"] - terms["kl"])
    assert_close(terms["loss"], terms["reconstruction"] + terms["kl"] + terms.get("adjustment", 0))


@pytest.mark.parametrize("options", OBJECTIVES)
def test_evaluation_gives_the_plain_elbo_whatever_training_minimises(rng, options):
    x, terms = f64(rng.random((ROWS, 1, 3, 5))), []
    for chosen in (options, {"samples": options.get("samples", 1)}):
        terms.append(make(binarize="dynamic", **chosen).loss_and_predictions(x, None, 0)[0])
    assert terms[0].keys() == terms[1].keys()
    for name in terms[0]:
        assert_close(terms[0][name], terms[1][name].asnumpy())


@pytest.mark.parametrize("options", OBJECTIVES)
@pytest.mark.parametrize(
    ("kind", "own"), [(VAE, {}), (ConvVAE, {"channels": (2, 3), "likelihood": "gaussian"})]
)
def test_every_parameter_gets_the_objectives_gradient(rng, kind, own, options):
    model = make((2, 5, 6), kind, **own, **options)
    x, noise = map(f64, inputs(rng, model))
    weights = [each.data() for each in model.params_by_path().values()]
    check_gradients(lambda: model.loss(x, None, 3, noise=noise)["loss"], weights)


def seen_by(model, x):
    """The images that the encoder and the likelihood get in one call of `loss`."""
    seen, encoder, likelihood = [], model.encoder, model.likelihood
    model.encoder = lambda x: seen.append(x.asnumpy()) or encoder(x)
    model.likelihood = lambda logits, x: seen.append(x.asnumpy()) or likelihood(logits, x)
    model.loss(x, None, 0)
    model.encoder, model.likelihood = encoder, likelihood
    assert np.array_equal(*seen)
    return seen[0].reshape(len(x), -1)


def test_the_three_binarisations():
    levels = np.array([0, 0.1, 127 / 255, 0.5, 0.9, 1])
    x = f64(np.tile(levels, (4000, 1, 1, 1)))
    assert (seen_by(make((1, 1, 6), binarize="none"), x) == levels).all()
    assert (seen_by(make((1, 1, 6), binarize="fixed"), x) == [0, 0, 0, 1, 1, 1]).all()
    dynamic = make((1, 1, 6), binarize="dynamic")
    first, second = seen_by(dynamic, x), seen_by(dynamic, x)
    assert set(first.ravel()) == {0, 1}
    assert first.mean(axis=0) == pytest.approx(levels, abs=0.03)
    assert (first[:, [0, -1]] == [0, 1]).all()
    assert (first != second).any()


def test_noise_for_another_number_of_samples_is_refused():
    with pytest.raises(ValueError, match=r"noise of shape \(2, 4, 3\), got \(4, 3\)"):
        make(samples=2).loss(f64(np.zeros((4, 1, 3, 5))), None, 0, noise=nd.zeros((4, 3)))


def test_a_unit_is_active_if_its_mean_varies_over_the_data(rng):
    codes = rng.normal([0, 9, 0, 0], [1, 0.05, 0.12, 0], (2000, 4))
    assert make().summarize({"code": codes}) == {"active_units": 2}
