"""What holds for every routing, and attention and sliding windows against literal loops."""

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, capsules, gluon, nd
from capsnet.capsules._attention import exponential_squash
from tests.capsules.helpers import attended, capsules_of, lengths, ready, routed, squashed

ROUTINGS = ["dynamic", "attention", "em"]


@pytest.fixture(autouse=True)
def _seeded():
    mx.random.seed(0)


def assert_gradients(layer, u):
    """Against central differences in a random direction, for the input and each parameter."""
    rng = np.random.default_rng(1)
    u.attach_grad()
    with autograd.record():
        v = layer(u)
    upstream = nd.array(rng.normal(size=v.shape), dtype="float64")
    v.backward(upstream)
    learned = [p.data() for p in layer.collect_params().values() if p.grad_req != "null"]
    for array in (u, *learned):
        start, direction, values = array.asnumpy(), rng.normal(size=array.shape), []
        for step in (1e-6, -1e-6, 0):
            array[:] = start + step * direction
            with autograd.train_mode():
                values.append(float((layer(u) * upstream).sum()))
        slope = (values[0] - values[1]) / 2e-6
        assert (array.grad.asnumpy() * direction).sum() == pytest.approx(slope, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("sizes", [(2, 5, 3, 6, 4), (1, 1, 1, 1, 1), (3, 7, 2, 3, 9)])
def test_attention_follows_the_formulas(sizes):
    B, I, J, D, K = sizes
    layer = ready(
        capsules.DenseCaps(J, D, routing="attention", weight_initializer=mx.init.Normal())
    )
    u, rng = capsules_of(B, I, K), np.random.default_rng(2)
    layer(u)
    assert not layer.prior.data().asnumpy().any()
    weight, prior = rng.normal(size=(I, J, D, K)), rng.normal(size=(I, J)) / 4
    layer.weight.set_data(weight)
    layer.prior.set_data(prior)
    for got, wanted in zip(
        (layer(u), layer.couplings(u)), attended(u.asnumpy(), weight, prior), strict=True
    ):
        np.testing.assert_allclose(got.asnumpy(), wanted, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize(("size", "length", "slope"), [(0, 0, 1), (1e-30, 2e-30, 1), (1e30, 1, 0)])
def test_the_exponential_squash_at_the_extremes(size, length, slope):
    s = nd.full((1, 4), size)
    s.attach_grad()
    with autograd.record():
        v = exponential_squash(s)
    v.backward(nd.array([[1, -2, 3, 4]]))
    assert float(nd.norm(v)) == pytest.approx(length, rel=1e-6, abs=0)
    assert s.grad.asnumpy()[0] == pytest.approx(np.array([1, -2, 3, 4]) * slope, abs=1e-6)


@pytest.mark.parametrize("routing", ["dynamic", "attention"])
@pytest.mark.parametrize(("strides", "padding"), [((1, 1), (0, 0)), ((2, 3), (1, 2))])
def test_conv_caps_routes_each_window_with_the_same_weights(routing, strides, padding):
    layer = ready(capsules.ConvCaps(3, 5, (3, 2), strides, routing=routing, padding=padding))
    u = capsules_of(2, 5, 6, 2, 4)
    v, couplings = layer(u).asnumpy(), layer.couplings(u).asnumpy()
    weight = layer.weight.data().asnumpy()
    padded = np.pad(u.asnumpy(), [(0, 0), *((each, each) for each in padding), (0, 0), (0, 0)])
    tops = range(0, padded.shape[1] - 2, strides[0])
    lefts = range(0, padded.shape[2] - 1, strides[1])
    assert v.shape == (2, len(tops), len(lefts), 3, 5)
    for row, column in np.ndindex(len(tops), len(lefts)):
        window = padded[:, tops[row] :, lefts[column] :][:, :3, :2].reshape(2, 12, 4)
        if not window.any():
            assert not v[:, row, column].any()
            continue
        prior = np.zeros((12, 3))
        wanted = routed(window, weight) if routing == "dynamic" else attended(window, weight, prior)
        np.testing.assert_allclose(v[:, row, column], wanted[0], atol=1e-5, equal_nan=False)
        np.testing.assert_allclose(couplings[:, row, column], wanted[1], atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("routing", ROUTINGS)
def test_gradients_through_a_sliding_and_a_dense_layer(routing):
    net = gluon.nn.Sequential()
    net.add(capsules.ConvCaps(3, 4, (2, 3), (2, 1), routing=routing, padding=(1, 0)))
    net.add(capsules.DenseCaps(2, 4, routing=routing))
    assert_gradients(ready(net, "float64"), capsules_of(2, 4, 5, 2, 3, dtype="float64"))


@pytest.mark.parametrize("routing", ROUTINGS)
def test_couplings_share_out_each_input_and_a_row_ignores_its_batch(routing):
    layer, u = ready(capsules.DenseCaps(3, 4, routing=routing)), capsules_of(7, 5, 2)
    couplings = layer.couplings(u).asnumpy()
    assert couplings.shape == (7, 5, 3)
    np.testing.assert_allclose(couplings.sum(axis=2), 1, atol=1e-5, equal_nan=False)
    alone = np.concatenate([layer(u[row : row + 1]).asnumpy() for row in range(7)])
    np.testing.assert_allclose(alone, layer(u).asnumpy(), atol=1e-5, equal_nan=False)
    assert layer(u[:0]).shape == (0, 3, 4)


def test_em_gives_vectors_as_long_as_the_activations_that_it_gives_a_pair():
    layer, u = ready(capsules.DenseCaps(3, 4, routing="em")), capsules_of(2, 5, 4)
    poses, activations = (each.asnumpy() for each in layer((u, nd.norm(u, axis=-1))))
    directions = poses / np.linalg.norm(poses, axis=-1, keepdims=True)
    np.testing.assert_allclose(layer(u).asnumpy(), directions * activations[..., None], atol=1e-6)
    with pytest.raises(TypeError, match="Only routing='em'"):
        ready(capsules.DenseCaps(3, 4))((u, u))


def test_em_refuses_inputs_that_are_no_poses():
    with pytest.raises(TypeError, match="or a pair of poses and activations, got ndarray"):
        ready(capsules.DenseCaps(3, 4, routing="em"))(np.ones((2, 5, 4)))
    with pytest.raises(ValueError, match="dim must be at least the input's 9, got 4"):
        capsules.ConvCaps(3, 4, 2, routing="em", in_dim=9)


def test_a_layer_shows_its_sizes_and_its_routing():
    assert repr(capsules.DenseCaps(3, 4, routing="attention")) == "DenseCaps(3, 4, attention)"


@pytest.mark.parametrize("routing", ROUTINGS)
def test_three_stacked_layers_learn_with_the_default_initialisation(routing):
    rng, y = np.random.default_rng(0), np.arange(30) % 3
    u = nd.array(squashed(rng.normal(size=(3, 4, 4, 3, 4))[y] + rng.normal(size=(30, 4, 4, 3, 4))))
    net = gluon.nn.Sequential()
    net.add(*(capsules.ConvCaps(4, 4, 2, routing=routing) for _ in range(2)))
    net.add(capsules.DenseCaps(3, 4, routing=routing))
    trainer = gluon.Trainer(ready(net).collect_params(), "adam", {"learning_rate": 0.02})
    for _ in range(80):
        with autograd.record():
            loss = capsules.MarginLoss()(nd.norm(net(u), axis=-1), nd.array(y))
        loss.backward()
        trainer.step(30)
    assert (lengths(net(u)).argmax(axis=1) == y).mean() > 0.9


@pytest.mark.parametrize(
    "sizes", [[(1152, 8), (32, 8), (16, 12), (10, 16)], [(72, 8), (64, 8), (64, 8), (10, 16)]]
)
def test_stacked_attention_neither_vanishes_nor_saturates(sizes):
    u = capsules_of(4, *sizes[0])
    for size in sizes[1:]:
        u = ready(capsules.DenseCaps(*size, routing="attention"))(u)
        assert 0.05 < lengths(u).mean() < 0.8


def test_dropout_takes_whole_capsules_and_only_in_training():
    layer, u = capsules.CapsuleDropout(0.25), capsules_of(40, 50, 3)
    np.testing.assert_array_equal(layer(u).asnumpy(), u.asnumpy())
    with autograd.train_mode():
        kept, (poses, activations) = layer(u).asnumpy(), layer((u, nd.ones((40, 50))))
    alive = kept.any(axis=2, keepdims=True)
    np.testing.assert_allclose(kept, u.asnumpy() * alive / 0.75, rtol=1e-6)
    assert alive.mean() == pytest.approx(0.75, abs=0.04)
    assert poses is u
    assert np.unique(activations.asnumpy()) == pytest.approx([0, 1 / 0.75])


def test_multi_scale_capsules_have_4_8_and_12_dimensions_at_each_position():
    layer, x = ready(capsules.MultiScaleCaps(2)), nd.random.uniform(shape=(3, 2, 12, 15))
    grid = layer(x).asnumpy().reshape(3, 2, 4, 3, 2, 12)
    for n, (branch, dim) in enumerate([(layer.shallow, 4), (layer.middle, 8), (layer.deep, 12)]):
        assert branch(x).shape == (3, 2, 4, 2, dim)
        assert np.array_equal(grid[:, :, :, n, :, :dim], branch(x).asnumpy())
        assert not grid[:, :, :, n, :, dim:].any()


def test_the_gradients_of_multi_scale_capsules():
    x = nd.random.normal(shape=(3, 2, 9, 11), dtype="float64")
    assert_gradients(ready(capsules.MultiScaleCaps(2), "float64"), x)
