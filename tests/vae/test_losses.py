"""The latent layer and the three losses, against SciPy."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import capsnet as mx
from capsnet import autograd, nd
from capsnet.vae import BernoulliLoss, GaussianLatent, GaussianLoss, KLLoss
from tests.vae.helpers import assert_close, check_gradients, f64, leaves

SHAPES = pytest.mark.parametrize(
    ("samples", "shape"), [((), (3, 7)), ((), (1, 1)), ((4,), (3, 2, 5, 7)), ((1,), (1, 1, 1, 1))]
)


def summed(values, shape):
    return values.sum(axis=tuple(range(1 - len(shape), 0)))


def latent_layer(units):
    layer = GaussianLatent(units)
    layer.initialize()
    layer.cast("float64")
    return layer


def test_the_layer_shifts_and_scales_supplied_noise(rng):
    layer = latent_layer(3)
    features, noise = leaves(rng.normal(size=(4, 2, 5)), rng.normal(size=(6, 4, 3)))
    z, mean, log_std = (each.asnumpy() for each in layer(features, noise))
    heads = features.asnumpy().reshape(4, 10) @ layer.dense.weight.data().asnumpy().T
    assert_close(np.hstack([mean, log_std]), heads)
    assert_close(z, mean + np.exp(log_std) * noise.asnumpy())
    check_gradients(lambda: layer(features, noise)[0], [features, noise, layer.dense.weight.data()])


def test_the_layers_own_noise_is_standard_normal_and_new_at_each_call():
    mx.random.seed(0)
    layer, features = latent_layer(2), f64(np.full((2000, 3), 2.0))
    z, mean, log_std = (each.asnumpy() for each in layer(features))
    assert stats.kstest(((z - mean) / np.exp(log_std)).ravel(), "norm").pvalue > 0.01
    assert (layer(features)[0].asnumpy() != z).all()


@pytest.mark.parametrize("shape", [(3,), (1, 3), (4, 2), (2, 2, 4, 3)])
def test_noise_of_another_shape_is_refused_and_not_broadcast(shape):
    with pytest.raises(ValueError, match=r"noise of shape \(4, 3\)"):
        latent_layer(3)(f64(np.ones((4, 5))), f64(np.ones(shape)))


@pytest.mark.parametrize(("upstream", "wanted"), [(1, 1), (-1, 0)])
def test_a_log_std_above_the_cap_counts_as_the_cap_and_can_only_fall(upstream, wanted):
    layer = latent_layer(1)
    layer.set_parameters({"dense.weight": np.ones((2, 1)), "dense.bias": np.zeros(2)})
    with autograd.record():
        _, log_std = layer.posterior(f64([[40]]))
    log_std.backward(f64([[upstream]]))
    assert log_std.asscalar() == 5
    assert_close(layer.dense.bias.grad(), [0, wanted])


def test_the_kl_is_the_integral_summed_over_latents(rng):
    def integral(mean, log_std):
        q = stats.norm(mean, np.exp(log_std))
        z = np.linspace(*q.ppf([1e-14, 1 - 1e-14]), 2001)
        return integrate.simpson(q.pdf(z) * (q.logpdf(z) - stats.norm.logpdf(z)), x=z)

    values = rng.normal(size=(2, 2, 3))
    mean, log_std = leaves(*values)
    assert_close(KLLoss()(mean, log_std), np.vectorize(integral)(*values).sum(axis=1), 1e-8)
    check_gradients(lambda: KLLoss()(mean, log_std), [mean, log_std])
    with pytest.raises(ValueError, match=r"log_std of shape \(2, 3\), got \(2, 1\)"):
        KLLoss()(mean, log_std[:, :1])


def test_the_kl_is_never_negative_and_keeps_its_digits_near_the_prior():
    log_std = np.outer([-1, 1], np.logspace(-12, -3, 500)).reshape(-1, 1)
    kl = KLLoss()(nd.zeros(log_std.shape), nd.array(log_std)).asnumpy()
    assert (kl >= 0).all()
    assert kl[-1] == pytest.approx(1e-6, rel=2e-3)


@SHAPES
def test_the_bernoulli_loss_is_summed_over_pixels(rng, samples, shape):
    values, bits = rng.normal(0, 3, samples + shape), rng.integers(0, 2, shape)
    wanted = -summed(stats.bernoulli.logpmf(bits, special.expit(values)), shape)
    assert_close(BernoulliLoss()(f64(values), f64(bits)), wanted)
    logits, x = leaves(values, rng.uniform(0.1, 0.9, shape))
    check_gradients(lambda: BernoulliLoss()(logits, x), [logits, x])


@pytest.mark.parametrize("x", [0, 0.25, 1])
def test_the_bernoulli_loss_is_right_at_extreme_logits(x):
    values = np.array([-1e30, -200, -41, -17, 0, 17, 41, 200, 1e30])
    logits = nd.array(values[:, None])
    logits.attach_grad()
    with autograd.record():
        loss = BernoulliLoss()(logits, nd.full(logits.shape, x))
    loss.backward()
    assert_close(loss, -x * special.log_expit(values) - (1 - x) * special.log_expit(-values), 1e-6)
    assert (loss.asnumpy() >= 0).all()
    assert_close(logits.grad[:, 0], special.expit(values) - x, 1e-6)


def test_a_logit_that_is_not_a_number_shows_in_its_row_alone():
    loss = BernoulliLoss()(nd.array([[0, np.nan], [0, 0]]), nd.ones((2, 2)))
    assert np.isnan(loss.asnumpy()).tolist() == [True, False]


@pytest.mark.parametrize(
    ("bad", "words"),
    [(-0.5, "-0.5 to 0.5. Scale"), (1.0000001, "1.0000001. Scale"), (np.nan, "NaN")],
)
def test_the_bernoulli_loss_refuses_values_outside_the_unit_range(bad, words):
    with pytest.raises(ValueError, match=f"from 0 to 1, got .*{words}"):
        BernoulliLoss()(nd.zeros((1, 2)), nd.array([[0.5, bad]]))


@SHAPES
def test_the_gaussian_loss_learns_a_deviation_for_each_channel(rng, samples, shape):
    mean, x = leaves(rng.normal(size=samples + shape), rng.normal(size=shape))
    loss = GaussianLoss(initial_log_std=-1.0)
    loss.initialize()
    loss.cast("float64")
    assert_close(loss(mean, x), -summed(stats.norm.logpdf(x, mean, np.exp(-1)), shape))
    loss.log_std.set_data(rng.normal(size=shape[1]))
    std = np.exp(loss.log_std.data().asnumpy()).reshape((-1,) + (1,) * (len(shape) - 2))
    assert_close(loss(mean, x), -summed(stats.norm.logpdf(x, mean, std), shape))
    check_gradients(lambda: loss(mean, x), [mean, x, loss.log_std.data()])


def test_the_gaussian_loss_takes_a_decoders_deviations(rng):
    mean, log_std, x = leaves(*rng.normal(size=(2, 2, 3, 4)), rng.normal(size=(3, 4)))
    loss = GaussianLoss(initial_log_std=None)
    wanted = -stats.norm.logpdf(x, mean, np.exp(log_std.asnumpy())).sum(axis=2)
    assert_close(loss(mean, x, log_std), wanted)
    check_gradients(lambda: loss(mean, x, log_std), [mean, x, log_std])
    assert not loss.params_by_path()
    with pytest.raises(ValueError, match=r"log_std of shape \(2, 3, 4\), got None"):
        loss(mean, x)
    with pytest.raises(TypeError, match="initial_log_std=None"):
        GaussianLoss()(mean, x, log_std)


def test_a_deviation_under_the_floor_counts_as_the_floor_and_can_only_rise():
    mean, log_std = leaves([[0], [1]], [[-1000], [-1000]])
    with autograd.record():
        loss = GaussianLoss(initial_log_std=None, min_log_std=-2)(mean, f64([[0], [0]]), log_std)
    loss.backward()
    assert_close(loss, -stats.norm.logpdf([0, 1], 0, np.exp(-2)))
    assert_close(log_std.grad, [[0], [1 - np.exp(4)]])


@pytest.mark.parametrize("loss", [BernoulliLoss(), GaussianLoss()])
@pytest.mark.parametrize("shape", [(4, 6), (8, 2, 3), (1, 2, 3), (4, 3, 2)])
def test_an_output_of_another_shape_is_refused_and_not_broadcast(loss, shape):
    with pytest.raises(ValueError, match=r"of shape \(4, 2, 3\), or with an axis of samples"):
        loss(nd.zeros(shape), nd.zeros((4, 2, 3)))


def test_the_losses_leave_their_inputs_alone_and_take_an_empty_batch(rng):
    gaussian = GaussianLoss()
    gaussian.initialize()
    values = rng.random((2, 3, 4)).astype(np.float32)
    for loss in (BernoulliLoss(), gaussian, KLLoss()):
        first, second = nd.array(values[0]), nd.array(values[1])
        assert loss(first, second).dtype == np.float32
        assert np.array_equal(nd.stack(first, second), values)
        assert loss(first[:0], second[:0]).shape == (0,)
