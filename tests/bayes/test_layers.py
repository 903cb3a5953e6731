import copy

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import capsnet as mx
from capsnet import autograd, bayes, gluon, nd
from capsnet.gluon import nn
from capsnet.nd._streams import keyed
from tests.bayes.helpers import (
    array,
    assert_close,
    check_gradients,
    drawn,
    posterior,
    random_gaussian,
    randomized,
    stacked,
    trained_arrays,
)

DRAWS = 40_000


@pytest.fixture
def rng():
    mx.random.seed(0)
    return np.random.default_rng(0)


def assert_moments_of(draws, gaussian):
    """`draws` is `(S, B, ...)`. The tolerances are about five standard errors."""
    std = draws.std(axis=0)
    assert std.min() > 0.01
    assert_close(gaussian.mean.asnumpy() / std, draws.mean(axis=0) / std, atol=0.025)
    assert_close(gaussian.var.asnumpy(), std**2, rtol=0.06)
    if gaussian.full:
        z = (draws - draws.mean(axis=0)) / std
        correlation = gaussian.cov.asnumpy() / (std[:, :, None] * std[:, None])
        assert_close(correlation, np.einsum("sbi,sbj->bij", z, z) / len(z), atol=0.04)


def dense_by_weights(layer, x, rng):
    weights, biases = (drawn(layer, name, rng, DRAWS) for name in ("weight", "bias"))
    return x @ weights.transpose(0, 2, 1) + biases[:, None]


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("activation", "function"),
    [(bayes.ReLU, lambda x: np.maximum(x, 0)), (bayes.Heaviside, lambda x: 1.0 * (x > 0))],
)
def test_one_hidden_layer_has_the_moments_of_drawn_weights(rng, full, activation, function):
    x = rng.normal(size=(2, 3))
    net = randomized(stacked(bayes.Dense(5), activation(), bayes.Dense(3, full)), array(x))
    draws = dense_by_weights(net[2], function(dense_by_weights(net[0], x, rng)), rng)
    output = net(array(x))
    assert output.cov.shape == ((2, 3, 3) if full else (2, 3))
    assert_moments_of(draws, output)


def test_a_full_covariance_passes_through_a_relu_and_a_dense_layer(rng):
    x = random_gaussian(rng, 2, 4, full=True, scale=2)
    net = randomized(stacked(bayes.ReLU(), bayes.Dense(3, full=True)), x)
    rows = zip(x.mean.asnumpy(), x.cov.asnumpy(), strict=True)
    inputs = np.stack([rng.multivariate_normal(*row, DRAWS) for row in rows], axis=1)
    assert_moments_of(dense_by_weights(net[1], np.maximum(inputs, 0), rng), net(x))


@pytest.mark.parametrize("certain", [True, False])
def test_a_convolution_has_the_moments_of_drawn_weights(rng, certain):
    mean = rng.normal(size=(1, 2, 3, 3))
    std = np.zeros_like(mean) if certain else rng.uniform(0.2, 1, mean.shape)
    x = array(mean) if certain else bayes.Gaussian(array(mean), array(std**2))
    layer = randomized(bayes.Conv2D(3, (3, 2), strides=(2, 1), padding=(1, 0)), x)
    images = np.pad(rng.normal(mean, std, (DRAWS, *mean.shape)), [(0, 0)] * 3 + [(1, 1), (0, 0)])
    patches = sliding_window_view(images, (3, 2), axis=(3, 4))[:, :, :, ::2]
    weights = drawn(layer, "weight", rng, DRAWS).reshape(DRAWS, 3, 12)
    columns = patches.transpose(0, 1, 2, 5, 6, 3, 4).reshape(DRAWS, 12, 4)
    draws = (weights @ columns).reshape(DRAWS, 1, 3, 2, 2)
    assert_moments_of(draws + drawn(layer, "bias", rng, DRAWS)[:, None, :, None, None], layer(x))


def test_relu_pooling_and_flatten_have_the_moments_of_independent_pixels(rng):
    mean, std = rng.uniform(0, 1, (2, 3, 2, 4)), rng.uniform(0.5, 1, (2, 3, 2, 4))
    net = stacked(bayes.ReLU(), bayes.AvgPool2D(2), bayes.Flatten())
    pixels = np.maximum(rng.normal(mean, std, (DRAWS, *mean.shape)), 0)
    draws = pixels.reshape(DRAWS, 2, 3, 2, 2, 2).mean(axis=(3, 5)).reshape(DRAWS, 2, 6)
    assert_moments_of(draws, net(bayes.Gaussian(array(mean), array(std**2))))


@pytest.mark.parametrize("shape", [(5,), (2, 3), (2, 3, 4), (2, 3, 4, 5), (0, 3, 4, 5)])
def test_relu_takes_any_shape(shape):
    output = bayes.ReLU()(bayes.Gaussian(nd.zeros(shape), nd.ones(shape)))
    assert_close(output.mean, np.full(shape, 0.398942), rtol=1e-5)
    assert_close(output.var, np.full(shape, 0.340845), rtol=1e-5)


@pytest.mark.parametrize(
    ("layer", "wanted"), [(bayes.ReLU, [0, 0, 2]), (bayes.Heaviside, [0, 0, 1])]
)
def test_an_array_is_a_gaussian_without_variance(layer, wanted):
    x = nd.array([[-1, 0, 2]])
    for output in (layer()(x), layer()(bayes.Gaussian(x, nd.zeros_like(x)))):
        assert output.mean.asnumpy().tolist() == [wanted]
        assert not output.var.asnumpy().any()


def test_the_variance_survives_a_large_mean():
    output = bayes.ReLU()(bayes.Gaussian(nd.array([[100, 10]]), nd.array([[1e-4, 1e-6]])))
    assert_close(output.var, [[1e-4, 1e-6]], rtol=1e-5, atol=0)


def deep_net():
    return stacked(
        bayes.Conv2D(2, 2),
        bayes.ReLU(),
        bayes.Conv2D(3, 2, padding=1, use_bias=False),
        bayes.AvgPool2D(2),
        bayes.Dense(4, full=True),
        bayes.ReLU(),
        bayes.Dense(3, full=True),
    )


@pytest.mark.parametrize("part", ["mean", "var", "cov", "draws"])
def test_gradients_reach_the_input_and_every_parameter(rng, part):
    x = array(rng.normal(size=(3, 2, 4, 5)))
    net = randomized(deep_net(), x)

    def output():
        with keyed(0):
            return (
                bayes.sample(net, x, train_samples=9) if part == "draws" else getattr(net(x), part)
            )

    arrays = trained_arrays(net)
    # The last biases move only the mean, and the last variances only the covariance.
    idle = {"mean": (-3, -1), "var": (-2,), "cov": (-2,), "draws": ()}[part]
    check_gradients(output, [x] + [a for i, a in enumerate(arrays, -len(arrays)) if i not in idle])


@pytest.mark.parametrize("training", [False, True])
def test_sampling_agrees_with_the_moments(rng, training):
    x = array(rng.normal(size=(2, 3)))
    net = randomized(stacked(bayes.Dense(5), bayes.ReLU(), bayes.Dense(3, full=True)), x)
    with autograd.pause(train_mode=training), pytest.MonkeyPatch.context() as patch:
        patch.setattr("capsnet.bayes._modes.DRAWS_PER_PASS", 30_000)
        draws = bayes.sample(net, x, train_samples=DRAWS, eval_samples=DRAWS)
    assert_moments_of(draws.asnumpy(), net(x))


def test_training_and_evaluation_each_have_their_sample_count_and_noise(rng):
    x = array(np.ones((4, 3)))
    net = randomized(bayes.Dense(2), x)
    with autograd.train_mode():
        training = bayes.sample(net, x, train_samples=3, eval_samples=11).asnumpy()
    evaluation = bayes.sample(net, x, train_samples=3, eval_samples=11).asnumpy()
    assert (training.shape, evaluation.shape) == ((3, 4, 2), (11, 4, 2))
    assert len(np.unique(training)) == training.size
    assert len(np.unique(evaluation.round(9))) == 11 * 2


def test_a_draw_without_variance_has_finite_gradients():
    layer = bayes.Dense(2, use_bias=False)
    layer.initialize()
    with autograd.record():
        draws = bayes.sample(layer, nd.zeros((3, 4)))
    draws.backward()
    assert not layer.weight_log_std.grad().asnumpy().any()


def test_a_failure_in_one_mode_leaves_the_usual_one():
    layer = bayes.Dense(2, in_units=3)
    layer.initialize()
    with pytest.raises(ValueError, match="3"):
        bayes.at_mean(layer, nd.ones((1, 4)))
    assert isinstance(layer(nd.ones((1, 3))), bayes.Gaussian)


def ordinary_net(x):
    net = stacked(
        nn.Conv2D(2, 3, activation="relu"), nn.AvgPool2D(), nn.Dense(4), nn.BatchNorm(), nn.Dense(3)
    )
    net.initialize(mx.init.Normal(1))
    net(x)
    for parameter in net.collect_params().values():
        parameter.set_data(nd.random.uniform(0.1, 1, parameter.shape))
    return net


def test_a_net_that_starts_from_an_ordinary_one_is_that_net_at_its_means(rng):
    x = nd.random.normal(shape=(2, 3, 6, 7))
    trained = ordinary_net(x)
    first = bayes.Conv2D(2, 3), bayes.ReLU(), bayes.AvgPool2D(), bayes.Flatten(), bayes.Dense(4)
    net = stacked(*first, bayes.Mean(), nn.BatchNorm(), bayes.Dense(3))
    net.initialize()
    bayes.start_from(net, trained)
    assert bayes.kl(net).asscalar() > 0
    assert_close(bayes.at_mean(net, x), trained(x), rtol=1e-5)
    assert_close(net(x).mean, trained(x), rtol=1e-3)
    assert_close(bayes.sample(net, x).mean(axis=0), trained(x), rtol=1e-2)


def test_starting_from_another_shape_changes_nothing(rng):
    net = stacked(bayes.Dense(4, in_units=2), bayes.Dense(3, in_units=4))
    other = stacked(nn.Dense(4, in_units=2), nn.Dense(5, in_units=4))
    net.initialize()
    other.initialize()
    before = posterior(net[0], "weight")[0]
    with pytest.raises(ValueError, match=r"\(3, 4\).*got .*\(5, 4\)"):
        bayes.start_from(net, other)
    assert_close(posterior(net[0], "weight")[0], before)


def test_the_first_values_follow_the_fan_in(rng):
    layer = bayes.Conv2D(50, (5, 2), initial_variance=0.01)
    layer.initialize(mx.init.Zero())
    layer(nd.ones((1, 20, 5, 5)))
    (weight, weight_std), (bias, bias_std) = (posterior(layer, n) for n in ("weight", "bias"))
    assert weight.var() == pytest.approx(2 / 200, rel=0.05)
    assert not bias.any()
    assert_close(np.unique(np.append(weight_std, bias_std)) ** 2, [0.01 * 2 / 200], rtol=1e-5)


def test_weight_decay_leaves_the_variances_alone(rng):
    x = array(np.ones((1, 3)))
    net = stacked(randomized(bayes.Dense(2), x), bayes.Homoscedastic(2, noise_std=0.1))
    net[1].initialize()
    before = copy.deepcopy(net).params_by_path()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5, "wd": 1})
    with autograd.record():
        nothing = [0 * each for each in trained_arrays(net)]
    autograd.backward(nothing)
    trainer.step(1)
    for path, parameter in net.params_by_path().items():
        factor = 0.5 if path.endswith("mean") else 1
        assert_close(parameter.data(), factor * before[path].data().asnumpy())


def test_a_saved_net_loads_into_one_that_has_seen_no_input(rng, tmp_path):
    x = nd.random.normal(shape=(2, 2, 4, 5))
    net, fresh = deep_net(), deep_net()
    net.initialize()
    wanted = net(x)
    net.save_parameters(tmp_path / "net.npz")
    fresh.load_parameters(tmp_path / "net.npz")
    assert_close(fresh(x).cov, wanted.cov)
    assert fresh(x).cov.dtype == np.float32


@pytest.mark.parametrize(
    ("mean", "cov"), [((2, 3), (2, 4)), ((2, 3), (2, 3, 4)), ((2, 3), (3, 3)), ((2, 3, 1), (2, 3))]
)
def test_a_covariance_of_the_wrong_shape_is_refused(mean, cov):
    with pytest.raises(ValueError, match="expected a covariance of shape") as caught:
        bayes.Gaussian(nd.zeros(mean), nd.ones(cov))
    assert str(mean) in str(caught.value)
    assert str(caught.value).endswith(f"got {cov}")


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: bayes.Dense(0), "units must be an integer of 1 or more, got 0"),
        (lambda: bayes.Dense(5, "relu"), "True or False, got 'relu'.*bayes.ReLU"),
        (lambda: bayes.Conv2D(5, 3, activation="relu"), "no option activation.*bayes.ReLU"),
        (lambda: bayes.Homoscedastic(noise_std=1e7), "Standardise the targets"),
        (lambda: bayes.Dense(1, prior="cauchy"), "empirical, gaussian, laplace, got 'cauchy'"),
        (lambda: bayes.Dense(1, prior_variance="huge"), "wider_he, got 'huge'"),
        (lambda: bayes.Dense(1, prior_variance=0), "positive number"),
        (lambda: bayes.Conv2D(1, 3, initial_variance=-1), "initial_variance must be positive"),
        (lambda: bayes.Conv2D(1, 3)(nd.ones((2, 3))), r"\(N, C, H, W\), got \(2, 3\)"),
        (lambda: bayes.Dense(1)(nd.ones((2, 3))), "Call initialize"),
        (lambda: bayes.Dense(1)(np.ones((2, 3))), "expected an NDArray, got numpy.ndarray"),
        (
            lambda: bayes.sample(bayes.ReLU(), nd.ones((2, 3)), train_samples=0),
            "train_samples must be",
        ),
        (lambda: bayes.kl(nn.Dense(2)), "got a Dense with neither"),
    ],
)
def test_a_slip_is_named(slip, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        slip()
