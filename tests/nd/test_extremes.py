"""Values and gradients far from the origin. NumPy's warnings are errors here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from capsnet import autograd, gluon, nd

FAR = [-1e4, -100, 0, 100, 1e4]


def value_and_gradient(function, values, dtype="float32"):
    x = nd.array(values, dtype=dtype)
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()
    assert y.dtype == x.dtype
    return y.asnumpy(), x.grad.asnumpy()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "values", "gradients"),
    [
        (nd.relu, [0, 0, 0, 100, 1e4], [0, 0, 0, 1, 1]),
        (nd.leaky_relu, [-2500, -25, 0, 100, 1e4], [0.25, 0.25, 0.25, 1, 1]),
        (nd.softplus, [0, 0, np.log(2), 100, 1e4], [0, 0, 0.5, 1, 1]),
        (nd.sigmoid, [0, 0, 0.5, 1, 1], [0, 0, 0.25, 0, 0]),
        (nd.tanh, [-1, -1, 0, 1, 1], [0, 0, 1, 0, 0]),
        (nd.softmax, [0, 0, 0, 0, 1], [0, 0, 0, 0, 0]),
        (nd.log_softmax, np.subtract(FAR, 1e4), [1, 1, 1, 1, -4]),
    ],
)
def test_activations_are_stable(function, values, gradients, dtype):
    y, gx = value_and_gradient(function, FAR, dtype)
    assert_allclose(y, values, rtol=1e-6, atol=1e-30)
    assert_allclose(gx, gradients, rtol=1e-6, atol=1e-30)


@pytest.mark.parametrize("function", [nd.sigmoid, nd.softplus])
def test_the_small_tail_keeps_its_digits(function):
    assert_allclose(value_and_gradient(function, [-60]), [[np.exp(-60)]] * 2, rtol=1e-5)


@pytest.mark.parametrize("size", [1e-42, 1e-30, 1, 1e18, 1e30])
def test_norm_is_exact_at_any_scale(size):
    y, gx = value_and_gradient(lambda x: nd.norm(x, axis=1), [[3 * size, -4 * size], [0, 0]])
    tolerance = 1e-3 if size < 1e-38 else 1e-6
    assert_allclose(y, [5 * size, 0], rtol=tolerance)
    assert_allclose(gx, [[0.6, -0.8], [0, 0]], rtol=tolerance)


@pytest.mark.parametrize("size", [0, 1e-30, 1e18])
def test_the_length_of_a_squashed_vector_is_finite(size):
    y, gx = value_and_gradient(lambda x: nd.norm(nd.squash(x), axis=-1), np.full((2, 16), size))
    assert_allclose(y, [size > 1] * 2, atol=1e-6)
    assert np.isfinite(gx).all()


def test_poles_give_inf_and_nan_in_silence():
    assert_array_equal(value_and_gradient(nd.sqrt, [0, -1]), [[0, np.nan], [np.inf, np.nan]])
    assert_array_equal(value_and_gradient(nd.log, [0]), [[-np.inf], [np.inf]])
    assert_array_equal(value_and_gradient(nd.exp, [1e4]), [[np.inf], [np.inf]])
    assert_array_equal(value_and_gradient(lambda x: 1 / x, [0]), [[np.inf], [-np.inf]])


def test_powers_at_zero_have_finite_gradients():
    assert_array_equal(value_and_gradient(lambda x: x**0 + x**1 + x**2, [0]), [[1], [1]])
    assert_array_equal(value_and_gradient(lambda x: 0**x, [2]), [[0], [0]])


@pytest.mark.parametrize(
    "function", [nd.relu, nd.leaky_relu, nd.softplus, nd.sigmoid, nd.norm, lambda x: x.clip(0, 1)]
)
def test_nan_is_passed_on(function):
    assert np.isnan(function(nd.array([np.nan])).asscalar())


def test_losses_on_logits_are_stable():
    labels = nd.array([0, 1])
    y, gx = value_and_gradient(lambda x: gluon.loss.SoftmaxCELoss()(x, labels), [[-1e4, 1e4]] * 2)
    assert (y.tolist(), gx.tolist()) == ([2e4, 0], [[-1, 1], [0, 0]])
    y, gx = value_and_gradient(lambda x: gluon.loss.SigmoidBCELoss()(x, labels), [1e4, 1e4])
    assert (y.tolist(), gx.tolist()) == ([1e4, 0], [1, 0])


def test_sums_do_not_drift_when_the_channels_lie_last():
    x = nd.NDArray(np.full((512, 512, 1, 3), 0.7, np.float32).transpose(2, 3, 0, 1))
    for got in x.mean((2, 3)), x.sum((0, 2, 3)) / 512**2, x.norm(axis=(2, 3)) / 512:
        np.testing.assert_allclose(got.asnumpy(), 0.7, rtol=2e-5)
