"""The importance-sampled NLL, on models whose likelihood is known."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

from capsnet import nd
from capsnet.vae import ConvVAE, _autoencoder, _bounds
from capsnet.vae._latent import balanced_noise
from tests.vae.helpers import assert_close, f64, make


def linear_gaussian(rng, shift=0.0, log_widening=0.0, **options):
    """x = W z + b + noise, with its exact posterior moved and widened; rows; their exact NLL."""
    std, bias = rng.uniform(0.3, 1, 6), rng.normal(size=6)
    # Columns that are orthogonal in units of the noise make the exact posterior diagonal.
    lengths = np.array([3, 1.5, 0.5])
    weight = std[:, None] * np.linalg.qr(rng.normal(size=(6, 3)))[0] * lengths
    variance = 1 / (1 + lengths**2)
    gain = variance[:, None] * weight.T / std**2
    model = make((6,), hidden=(), likelihood="gaussian", **options)
    model.set_parameters(
        {
            "latent.dense.weight": np.vstack([gain, np.zeros((3, 6))]),
            "latent.dense.bias": np.hstack(
                [shift * np.sqrt(variance) - gain @ bias, np.log(variance) / 2 + log_widening]
            ),
            "decoder.0.weight": weight,
            "decoder.0.bias": bias,
            "likelihood.log_std": np.log(std),
        }
    )
    marginal = stats.multivariate_normal(bias, weight @ weight.T + np.diag(std**2))
    x = marginal.rvs(200, rng)
    return model, f64(x), -marginal.logpdf(x)


def nll_of(model, x):
    return model.slow_terms(x, None)["nll"].asnumpy()


@pytest.mark.parametrize("samples", [1, 7])
def test_with_the_exact_posterior_any_number_of_samples_gives_the_closed_form(rng, samples):
    model, x, exact = linear_gaussian(rng, nll_samples=samples)
    assert_close(nll_of(model, x), exact)


def test_with_a_wrong_posterior_the_estimate_falls_to_the_closed_form():
    excess = []
    for samples in (1, 10, 1000):
        model, x, exact = linear_gaussian(np.random.default_rng(0), 1, 0.3, nll_samples=samples)
        excess.append(nll_of(model, x) - exact)
    assert excess[0].mean() > 1.5 > excess[1].mean() > 0.05
    assert abs(excess[2].mean()) < 0.012
    assert np.abs(excess[2]).max() < 0.2


def test_the_elbo_falls_short_by_the_kl_to_the_exact_posterior(rng):
    model, x, exact = linear_gaussian(rng, 1, 0.3, samples=200)
    gap = 3 * (1 + np.exp(0.6) - 1 - 0.6) / 2
    assert model.loss(x, None, 0)["elbo"].asnumpy().mean() == pytest.approx(
        -exact.mean() - gap, abs=0.05
    )
    assert_close(model.predict(x[:5])["elbo"], -exact[:5] - gap)


@pytest.mark.parametrize(("count", "latents"), [(2, 1), (2, 5), (32, 32), (32, 128)])
def test_the_noise_of_predict_has_a_normals_mean_and_variance(count, latents):
    noise = balanced_noise(count, latents)
    assert_close([noise.mean(axis=0), noise.var(axis=0)], [[0] * latents, [1] * latents])


def test_the_probabilities_of_all_binary_images_sum_to_one():
    images = np.reshape(list(itertools.product([0, 1], repeat=6)), (64, 1, 2, 3))
    model = make((1, 2, 3), binarize="dynamic", latents=2)
    assert np.exp(-nll_of(model, f64(images))).sum() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("at_once", [1, 4, 10, 25, 1000])
def test_pieces_of_any_size_give_the_estimate_of_the_whole(rng, at_once):
    table, used = rng.normal(-5000, 30, (10, 7)), Counter()

    def log_weights(part, count):
        used[part.start] += count
        piece = table[used[part.start] - count : used[part.start], part]
        assert piece.size <= at_once
        return f64(piece)

    got = _bounds.log_likelihood(log_weights, 7, 10, at_once)
    assert_close(got, special.logsumexp(table, axis=0, b=0.1), 1e-12)


@pytest.mark.parametrize(("side", "most"), [(4, 25), (16, 2), (40, 1)])
def test_the_decoder_gets_fewer_codes_at_once_as_images_grow(monkeypatch, side, most):
    monkeypatch.setitem(_autoencoder._FLOATS_AT_ONCE, "cpu", 700)
    model = make((1, side, side), ConvVAE, "float32", channels=(2,), hidden=(), nll_samples=12)
    decoder, counts = model.decoder, []
    model.decoder = lambda z: counts.append(len(z)) or decoder(z)
    assert np.isfinite(nll_of(model, nd.ones((5, 1, side, side)))).all()
    assert sum(counts) == 5 * 12
    assert most / 2 <= max(counts) <= most
