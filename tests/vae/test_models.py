"""The two models on inputs of every shape: what they give, draw and refuse."""

import numpy as np
import pytest

import capsnet as mx
from capsnet import InputError, autograd, nd
from capsnet.model import Spec
from capsnet.vae import VAE, ConvVAE
from tests.vae.helpers import assert_close, f64, make

BOTH = pytest.mark.parametrize("kind", [VAE, ConvVAE])


@BOTH
@pytest.mark.parametrize(
    "shape", [(1, 28, 28), (3, 30, 45), (1, 7, 7), (4, 1, 1), (2, 1, 301), (1, 3, 2)]
)
def test_the_output_has_the_inputs_shape_and_every_pixel_counts(kind, shape):
    mx.random.seed(0)
    model = kind(Spec(shape, (), 100))
    model.initialize()
    x = nd.random.uniform(shape=(3, *shape))
    x.attach_grad()
    with autograd.record():
        drawn = model.decode(model.latent(model.encoder(x))[0])
    drawn.backward()
    assert drawn.shape == model.reconstruct(x).shape == x.shape
    assert ((drawn.asnumpy() > 0) & (drawn.asnumpy() < 1)).all()
    assert x.grad.asnumpy().any(axis=0).all()
    assert np.ptp(model.sample(4).asnumpy(), axis=0).all()
    assert np.isfinite(model.loss(x, None, 0)["loss"].asnumpy()).all()


def test_the_dense_model_is_784_400_20():
    model = VAE(Spec((1, 28, 28), (), 54_000))
    shapes = [each.shape for path, each in model.params_by_path().items() if "weight" in path]
    assert shapes == [(400, 784), (40, 400), (400, 20), (784, 400)]
    assert model.describe() == "dense 784-400-20, Bernoulli likelihood, dynamic binarisation"


def test_a_large_image_gets_more_convolutions_and_not_more_weights():
    def weights(side):
        parameters = ConvVAE(Spec((3, side, side), (), 100)).params_by_path()
        return sum(np.prod(each.shape) for each in parameters.values())

    assert weights(32) < weights(2048) < 2 * weights(32)


@pytest.mark.parametrize(
    ("shape", "given", "wanted"),
    [
        ((1, 8, 8), {}, ("bernoulli", "dynamic")),
        ((3, 8, 8), {}, ("gaussian", "none")),
        ((1,), {}, ("gaussian", "none")),
        ((1, 8, 8), {"likelihood": "gaussian"}, ("gaussian", "none")),
        ((1, 8, 8), {"binarize": "none"}, ("bernoulli", "none")),
        ((3, 8, 8), {"likelihood": "bernoulli"}, ("bernoulli", "dynamic")),
        ((3, 8, 8), {"binarize": "fixed"}, ("bernoulli", "fixed")),
    ],
)
def test_the_likelihood_follows_the_data_and_the_given_settings(shape, given, wanted):
    chosen = {**VAE.defaults_for(Spec(shape, (), 100), given), **given}
    assert (chosen["likelihood"], chosen["binarize"]) == wanted


def test_grey_levels_under_a_bernoulli_are_called_no_likelihood():
    assert "no true likelihood" in make(binarize="none").describe()
    assert "no true likelihood" not in make(likelihood="gaussian").describe()


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        (Spec((1, 4, 4), (), 9, value_range=(0, 300)), {}, "0 to 300.*likelihood=gaussian"),
        (Spec((1, 4, 4), (), 9, value_range=(-1, 1)), {}, "-1 to 1.*likelihood=gaussian"),
        (Spec((4,), (), 9), {}, "standardised. Set likelihood=gaussian"),
        (Spec((1, 4, 4), (), 9), {"likelihood": "gaussian"}, "Set binarize=none"),
        (Spec((1, 4, 4), (), 9), {"free_bits": 1, "importance_samples": 2}, "Set free_bits=0"),
    ],
)
def test_settings_that_do_not_fit_are_refused_with_a_remedy(spec, options, message):
    with pytest.raises(InputError, match=message):
        VAE(spec, VAE.Options(**options))


@pytest.mark.parametrize("binarize", ["none", "fixed", "dynamic"])
@pytest.mark.parametrize("bad", [255, np.nan])
def test_binarising_does_not_hide_pixels_that_are_out_of_range(binarize, bad):
    model, x = make(binarize=binarize), f64(np.full((2, 1, 3, 5), bad))
    for call in (lambda: model.loss(x, None, 0), lambda: model.predict(x)):
        with pytest.raises(ValueError, match="expected x from 0 to 1"):
            call()


def test_the_convolutional_model_needs_images_and_a_convolution():
    with pytest.raises(InputError, match="For a table, use --model vae"):
        ConvVAE(Spec((4,), (), 9))
    with pytest.raises(InputError, match="needs a convolution"):
        make(kind=ConvVAE, channels=())


@BOTH
@pytest.mark.parametrize("binarize", ["none", "fixed", "dynamic"])
def test_a_rows_answers_repeat_and_do_not_depend_on_its_batch(rng, kind, binarize):
    model = make(kind=kind, binarize=binarize, predict_samples=3)
    x = rng.random((5, 1, 3, 5))

    def answers(rows):
        rows = f64(rows)
        named = model.predict(rows) | {"code": model.embed(rows), "drawn": model.reconstruct(rows)}
        return {name: values.asnumpy() for name, values in named.items()}

    whole, again, alone, turned = map(answers, (x, x, x[3:4], x[::-1]))
    assert len(set(whole["elbo"])) == 5
    assert_close(whole["elbo"], -whole["reconstruction"] - whole["kl"])
    for name, values in whole.items():
        assert np.array_equal(again[name], values)
        assert_close(alone[name], values[3:4])
        assert_close(turned[name], values[::-1])


def test_predict_averages_over_binarisations_as_evaluation_does(rng):
    model = make(binarize="dynamic", predict_samples=32)
    x = rng.random((1, 1, 3, 5))
    terms = model.loss(f64(x.repeat(5000, axis=0)), None, 0)
    for name, value in model.predict(f64(x)).items():
        assert value.asscalar() == pytest.approx(terms[name].asnumpy().mean(), abs=0.25)


def test_the_embedding_is_the_posterior_mean_of_binary_images_and_not_of_grey_ones(rng):
    dynamic, plain = make(binarize="dynamic"), make(binarize="none")
    x = rng.random((1, 1, 3, 5))
    bits = f64(x > rng.random((5000, 1, 3, 5)))
    assert_close(plain.embed(bits), plain.latent(plain.encoder(bits))[1].asnumpy())
    assert_close(dynamic.embed(bits), plain.embed(bits).asnumpy())
    encoder, seen = dynamic.encoder, []
    dynamic.encoder = lambda x: seen.append(x.asnumpy()) or encoder(x)
    assert_close(dynamic.embed(f64(x))[0], plain.embed(bits).asnumpy().mean(axis=0), 0.15)
    assert set(np.ravel(seen)) == {0, 1}
    assert np.abs(np.mean(seen, axis=0) - x).max() < 1 / 8


def test_a_wild_outlier_gets_a_finite_and_very_low_elbo():
    model = make((4,), dtype="float32", likelihood="gaussian", activation="relu")
    x = nd.array(np.vstack([np.zeros(4), 1e8 * np.eye(4), -1e8 * np.eye(4)]))
    elbo = model.predict(x)["elbo"].asnumpy()
    assert np.isfinite(elbo).all()
    assert elbo[1:].max() < -1e12 < elbo[0]


@BOTH
def test_an_interpolation_is_a_straight_line_of_codes_between_two_reconstructions(rng, kind):
    model, (start, end) = make(kind=kind), map(f64, rng.random((2, 3, 1, 3, 5)))
    way = model.interpolate(start, end, 5).asnumpy()
    assert_close(model.reconstruct(start), way[:, 0])
    assert_close(model.decode(0.75 * model.embed(start) + 0.25 * model.embed(end)), way[:, 1])
    assert_close(model.reconstruct(end), way[:, -1])


def test_the_figures_show_what_their_names_say(rng):
    model, x = make(dtype="float32"), nd.array(rng.random((4, 1, 3, 5)))
    bias = model.latent.dense.bias.data()
    bias[0], bias[2] = 5, 5
    figures = {name: each.asnumpy() for name, each in model.figures(x, None).items()}
    assert_close(nd.stack(x, model.reconstruct(x)), figures["reconstructions"], 1e-6)
    assert_close(model.interpolate(x[:-1], x[1:], 9), figures["interpolations"], 1e-6)
    code = model.embed(x[:1])
    code[0, 1] = -3
    assert len(figures["traversals"]) == 3
    assert_close(model.decode(code)[0], figures["traversals"][1, 0], 1e-6)
    top_right = model.decode(nd.array([[1.768825, 0, 1.768825]]))
    assert_close(top_right[0], figures["manifold"][0, -1], 1e-6)
    assert len(np.unique(figures["samples"].reshape(64, -1), axis=0)) == 64


def test_figures_of_one_large_image_and_one_latent():
    model = make((1, 2, 301), ConvVAE, "float32", latents=1, channels=(2,))
    figures = model.figures(nd.ones((1, 1, 2, 301)), None)
    assert {name: each.shape for name, each in figures.items()} == {
        "reconstructions": (2, 1, 1, 2, 301),
        "samples": (8, 8, 1, 1, 100),
        "interpolations": (1, 9, 1, 1, 100),
        "traversals": (1, 9, 1, 1, 100),
    }
