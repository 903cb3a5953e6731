from itertools import pairwise

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, capsules, gluon, nd
from capsnet.data._batches import training_batches
from capsnet.data._open import open_source
from tests.capsules.helpers import capsules_of, lengths, ready, routed, squashed


@pytest.fixture(autouse=True)
def _seeded():
    mx.random.seed(0)


def test_a_primary_capsule_holds_one_position_and_one_type():
    layer = ready(capsules.PrimaryCaps(2, 3, 1, in_channels=6))
    layer.conv.weight.set_data(np.eye(6).reshape(6, 6, 1, 1))
    channel, row, column = np.indices((6, 4, 5))
    maps = (1 + row + column / 10 + channel / 100) / 4
    expected = [squashed(maps[3 * kind : 3 * kind + 3, r, c]) for r, c, kind in np.ndindex(4, 5, 2)]
    np.testing.assert_allclose(layer(nd.array(maps[None])).asnumpy()[0], expected, rtol=1e-5)


def test_each_primary_capsule_is_squashed_on_its_own():
    layer = ready(capsules.PrimaryCaps(5, 4, (3, 2), strides=2))
    x = nd.random.normal(shape=(3, 2, 7, 9))
    u = layer(x)
    raw = layer.conv(x).asnumpy().reshape(3, 5, 4, 3 * 4)
    n2 = (raw**2).sum(axis=2).transpose(0, 2, 1).reshape(3, -1)
    assert u.shape == (3, 3 * 4 * 5, 4)
    np.testing.assert_allclose(lengths(u), n2 / (1 + n2), rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize("leaky", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_dense_caps_follows_the_paper(iterations, leaky, bias):
    layer = ready(capsules.DenseCaps(3, 6, iterations, leaky=leaky, use_bias=bias))
    offset = np.linspace(-0.3, 0.3, 18).reshape(3, 6) * bias
    if bias:
        layer.bias.set_data(offset)
    u = capsules_of(2, 5, 4)
    v = layer(u)
    assert layer.weight.shape == (5, 3, 6, 4)
    assert list(layer.params_by_path()) == ["weight", "bias"][: 1 + bias]
    expected, _ = routed(u.asnumpy(), layer.weight.data().asnumpy(), offset, iterations, leaky)
    np.testing.assert_allclose(v.asnumpy(), expected, atol=1e-5, equal_nan=False)


def test_the_first_pass_shares_each_input_equally_among_the_outputs():
    layer = ready(capsules.DenseCaps(3, 1, iterations=1, weight_initializer="ones"))
    v = layer(nd.full((1, 5, 1), 0.6))
    np.testing.assert_allclose(v.asnumpy(), np.full((1, 3, 1), 0.5), rtol=1e-6)  # 5 · 0.6 / 3 = 1


def test_a_row_does_not_depend_on_its_batch_or_on_earlier_calls():
    layer, u = ready(capsules.DenseCaps(3, 4)), capsules_of(7, 5, 2)
    together = layer(u).asnumpy()
    alone = np.concatenate([layer(u[row : row + 1]).asnumpy() for row in range(7)])
    np.testing.assert_allclose(alone, together, atol=1e-6, equal_nan=False)
    assert np.array_equal(layer(u).asnumpy(), together)


@pytest.mark.parametrize("detach", [False, True])
def test_the_gradient_passes_through_the_couplings_unless_detached(detach):
    layer = ready(capsules.DenseCaps(3, 4, detach=detach), "float64")
    u = capsules_of(2, 5, 6, dtype="float64")
    rng = np.random.default_rng(1)
    upstream = rng.normal(size=(2, 3, 4))
    with autograd.record():
        v = layer(u)
    v.backward(nd.array(upstream, dtype="float64"))
    weight = layer.weight.data().asnumpy()
    direction = rng.normal(size=weight.shape)

    def slope(couplings):
        up, down = (
            routed(u.asnumpy(), weight + step * direction, couplings=couplings)[0]
            for step in (1e-6, -1e-6)
        )
        return ((up - down) * upstream).sum() / 2e-6

    full, held = slope(None), slope(routed(u.asnumpy(), weight)[1])
    assert abs(full - held) > 0.01
    found = (layer.weight.grad().asnumpy() * direction).sum()
    assert found == pytest.approx(held if detach else full, rel=1e-6)


@pytest.mark.parametrize("size", [0.0, 1e-30, 1e18])
def test_extreme_inputs_give_finite_values_and_gradients(size):
    net = gluon.nn.Sequential()
    net.add(capsules.PrimaryCaps(2, 4, 3), capsules.DenseCaps(3, 5))
    net.initialize()
    x = nd.full((2, 1, 4, 4), size)
    x.attach_grad()
    with autograd.record():
        loss = capsules.MarginLoss()(nd.norm(net(x), axis=-1), nd.array([0, 2]))
    loss.backward()
    for array in (loss, x.grad, *(each.grad() for each in net.collect_params().values())):
        assert np.isfinite(array.asnumpy()).all()


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize(
    "sizes",
    [
        [(1152, 8), (32, 8), (16, 12), (10, 16)],
        [(72, 8), (64, 8), (64, 8), (10, 16)],
        [(20, 4), (5, 4), (4, 4), (3, 4)],
    ],
)
def test_three_stacked_layers_neither_vanish_nor_saturate(sizes, iterations):
    layers = [ready(capsules.DenseCaps(*size, iterations)) for size in sizes[1:]]
    levels = [capsules_of(4, *sizes[0])]
    levels[0].attach_grad()
    with autograd.record():
        for layer in layers:
            levels.append(layer(levels[-1]))
    upstream = nd.random.normal(shape=levels[-1].shape)
    levels[-1].backward(upstream)
    for level in levels[1:]:
        assert 0.1 < lengths(level).mean() < 0.8
    assert 0.03 < float(nd.norm(levels[0].grad) / nd.norm(upstream)) < 30
    sizes = [float(nd.norm(each.weight.grad()) * nd.norm(each.weight.data())) for each in layers]
    assert all(0.02 < a / b < 50 for a, b in pairwise(sizes))


@pytest.mark.parametrize("stem", [mx.init.Xavier(), mx.init.MSRAPrelu("in", slope=0)])
def test_three_stacked_layers_learn_real_images(stem):
    images = open_source().train
    net = gluon.nn.Sequential()
    net.add(gluon.nn.Conv2D(32, 5, activation="relu"), capsules.PrimaryCaps(8, 8, 5, strides=2))
    net.add(capsules.DenseCaps(32, 8), capsules.DenseCaps(16, 12), capsules.DenseCaps(10, 16))
    net.initialize(stem)
    trainer = gluon.Trainer(net.collect_params(), "adam")
    for batch in training_batches(images, 25, seed=0, epoch=0):
        with autograd.record():
            found = nd.norm(net(nd.array(batch.x[:, :, ::2, ::2] / 255)), axis=-1)
            loss = capsules.MarginLoss()(found, nd.array(batch.y))
        loss.backward()
        trainer.step(len(batch))
    predicted = lengths(net(nd.array(images.x[:200, :, ::2, ::2] / 255))).argmax(axis=1)
    assert (predicted == images.y[:200]).mean() > 0.6


def test_the_default_initialisation_learns_a_toy_task():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    u = nd.array(squashed(rng.normal(size=(3, 5, 4))[y] + rng.normal(size=(60, 5, 4)) / 3))
    layer = ready(capsules.DenseCaps(3, 4))
    trainer = gluon.Trainer(layer.collect_params(), "adam", {"learning_rate": 0.03})
    for _ in range(60):
        with autograd.record():
            loss = capsules.MarginLoss()(nd.norm(layer(u), axis=-1), nd.array(y))
        loss.backward()
        trainer.step(60)
    assert np.array_equal(lengths(layer(u)).argmax(axis=1), y)
    assert float(loss.mean()) < 0.05


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: capsules.DenseCaps(0, 4), "capsules must be an integer of 1 or more"),
        (
            lambda: capsules.DenseCaps(3, 4, iterations=0),
            "iterations must be an integer of 1 or more",
        ),
        (lambda: capsules.DenseCaps(3, 4, routing="vb"), "routing must be 'dynamic', 'att"),
        (lambda: capsules.DenseCaps(3, 4, routing="attention", leaky=True), "no option leaky"),
        (lambda: capsules.DenseCaps(3, 4, coordinates=True), "no option coordinates"),
        (lambda: capsules.PrimaryCaps(2, 2, 3, squash="cubic"), "squash must be"),
        (lambda: ready(capsules.ConvCaps(3, 4, 3))(nd.ones((2, 8, 4))), "flatten=False"),
        (lambda: ready(capsules.ConvCaps(3, 4, 3))(nd.ones((2, 2, 5, 1, 4))), "grid of 2x5"),
        (lambda: ready(capsules.DenseCaps(3, 4, routing="em"))(nd.ones((2, 3, 9))), "least.* 9"),
        (lambda: capsules.PrimaryCaps(2, 0, 3), "dim must be an integer of 1 or more"),
        (lambda: ready(capsules.DenseCaps(3, 4))(nd.ones((2, 8))), r"\(B, I, K\), got \(2, 8\)"),
    ],
)
def test_bad_sizes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
