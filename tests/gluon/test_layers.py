"""Values and gradients are in test_mxnet_parity.py and nd/test_gradients.py."""

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.gluon import nn
from capsnet.kernels import _conv


def run(layer, shape):
    layer.initialize()
    return layer(nd.ones(shape))


def test_dropout_follows_the_training_flag_and_rescales():
    mx.random.seed(0)
    x, layer = nd.ones((100, 100)), nn.Dropout(0.2)
    with autograd.record(train_mode=False):
        assert layer(x).min() == 1
    with autograd.train_mode():
        y, rows = layer(x).asnumpy(), nn.Dropout(0.5, axes=(1,))(x).asnumpy()
    assert set(y.ravel()) == {0, 1.25}
    assert y.mean() == pytest.approx(1, abs=0.02)
    assert set(rows.sum(axis=1)) == {0, 200}


def test_batch_norm_statistics_move_in_each_forward_pass_of_training():
    layer, x = nn.BatchNorm(momentum=0.75), nd.array([[1e4 - 3], [1e4 + 3]])
    layer.initialize()
    layer(x)
    with autograd.train_mode():
        assert layer(x).asnumpy().ravel() == pytest.approx([-1, 1], rel=1e-5)
        layer(nd.zeros((0, 1)))
    assert (float(layer.running_mean.data()), float(layer.running_var.data())) == (2500, 3)


def test_batch_norm_is_accurate_on_a_large_result_of_a_convolution():
    pixels = np.random.default_rng(0).standard_normal((224, 224, 32, 2), np.float32) + 3
    layer = nn.BatchNorm(momentum=0)
    layer.initialize()
    with autograd.train_mode():
        layer(nd.NDArray(pixels.transpose(2, 3, 0, 1)))
    expected = pixels.var(axis=(0, 1, 2), dtype=np.float64)
    assert layer.running_var.data().asnumpy() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_with_an_activation_equals_the_two_in_turn(training, activation):
    x, g = map(nd.array, np.random.default_rng(0).standard_normal((2, 6, 3), np.float32))
    x.attach_grad()

    def outcome(norm, after):
        norm.initialize()
        with autograd.record(train_mode=training):
            y = after(norm(x))
        y.backward(g)
        arrays = y, x.grad, norm.gamma.grad(), norm.beta.grad(), norm.running_var.data()
        return np.concatenate([each.asnumpy().ravel() for each in arrays])

    fused = outcome(nn.BatchNorm(activation=activation), lambda y: y)
    assert fused == pytest.approx(outcome(nn.BatchNorm(), nn.Activation(activation)), abs=1e-5)


def test_conv2d_hands_relu_and_method_to_the_kernel(monkeypatch):
    calls, real = [], _conv.convolution._face
    monkeypatch.setattr(
        _conv.convolution, "_face", lambda *a, **k: calls.append(k) or real(*a, **k)
    )
    run(nn.Conv2D(1, 1, activation="relu", method="direct"), (1, 1, 2, 2))
    run(nn.Conv2D(1, 1, activation="tanh"), (1, 1, 2, 2))
    assert [(k["relu"], k["method"]) for k in calls] == [(True, "direct"), (False, "auto")]


def test_a_grouped_transposed_convolution_infers_its_channels():
    layer = nn.Conv2DTranspose(6, 3, strides=2, groups=2)
    assert (run(layer, (1, 4, 2, 3)).shape, layer.weight.shape) == ((1, 6, 5, 7), (4, 3, 3, 3))


def test_conv3d_transpose_is_the_gradient_of_conv3d():
    """MXNet's own operators lack it, so it has no recording."""
    mx.random.seed(0)
    geometry = {"kernel_size": (3, 2, 1), "strides": (2, 1, 3), "padding": (1, 0, 0), "groups": 2}
    forth = nn.Conv3D(2, use_bias=False, **geometry)
    back = nn.Conv3DTranspose(4, output_padding=(1, 0, 2), **geometry)
    x, g = nd.zeros((2, 4, 4, 3, 6)), nd.random.normal(shape=(2, 2, 2, 2, 2))
    forth.initialize(mx.init.Normal(1))
    x.attach_grad()
    with autograd.record():
        y = forth(x)
    y.backward(g)
    back.initialize(mx.init.Constant(forth.weight.data()))
    assert back(g).asnumpy() == pytest.approx(x.grad.asnumpy(), abs=1e-5)
    assert repr(back).startswith("Conv3DTranspose(2 -> 4, kernel_size=(3, 2, 1)")


def test_losses_stay_finite_on_counts_of_zero_and_on_zero_vectors():
    x = nd.zeros((2, 3))
    x.attach_grad()
    with autograd.record():
        poisson = gluon.loss.PoissonNLLLoss(compute_full=True)(x, nd.zeros((2, 3)))
        total = poisson + gluon.loss.CosineEmbeddingLoss()(x, x, nd.array([1, -1])).sum()
    total.backward()
    assert float(total) == 2
    assert x.grad.asnumpy() == pytest.approx(np.full((2, 3), 1 / 6))


@pytest.mark.parametrize("layer", [nn.MaxPool2D(), nn.AvgPool2D(3, padding=1), nn.BatchNorm()])
def test_layers_keep_the_convolutions_memory_layout(layer):
    y = run(nn.Conv2D(3, 1), (2, 1, 6, 6))
    layer.initialize()
    assert layer(y).raw.transpose(2, 3, 0, 1).flags.c_contiguous


def test_an_empty_batch_gives_an_empty_result():
    net = nn.Sequential()
    net.add(nn.Conv2D(2, 2), nn.MaxPool2D(), nn.GlobalMaxPool2D(), nn.Flatten(), nn.Dense(3))
    assert run(net, (0, 1, 5, 5)).shape == (0, 3)


def test_a_convnet_learns_to_tell_rows_from_columns():
    mx.random.seed(0)
    images, labels = nd.random.normal(0, 0.1, (24, 1, 6, 6)), nd.arange(24) % 2
    for i in range(24):
        (images[i, 0] if i % 2 else images[i, 0].raw.T)[i // 2 % 6] += 1
    net, loss = nn.Sequential(), gluon.loss.SoftmaxCELoss()
    net.add(nn.Conv2D(6, 3, activation="relu"), nn.BatchNorm(), nn.MaxPool2D(), nn.Dense(2))
    net.initialize(mx.init.Xavier())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.02})
    for _ in range(100):
        with autograd.record():
            losses = loss(net(images), labels)
        losses.backward()
        trainer.step(24)
    assert float(loss(net(images), labels).max()) < 0.1


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: nn.Dense(0), "units must be an integer of 1 or more"),
        (lambda: nn.Dense(2, activation="gelu"), "one of relu, .* got 'gelu'"),
        (lambda: nn.Dropout(1), "below 1"),
        (lambda: nn.Conv2D(2, (1, 2, 3)), "kernel_size must be one integer or two"),
        (lambda: nn.Conv2D(2, 3, strides=0), "strides"),
        (lambda: nn.Conv2D(2, 3, layout="NHWC"), "NCHW"),
        (lambda: nn.Conv2D(2, 3, method="fft"), "'auto' or 'direct'"),
        (lambda: nn.Conv2D(3, 3, groups=2), "groups must divide"),
        (lambda: run(nn.Conv2D(2, 1, groups=2), (1, 3, 4, 4)), "groups must divide"),
        (lambda: run(nn.Conv2D(2, 3), (1, 4, 4)), r"\(N, C, H, W\)"),
        (lambda: run(nn.Conv2D(2, 3), (1, 1, 2, 4)), "at least 3x3"),
        (lambda: nn.MaxPool2D(2, padding=2), "padding must be less"),
        (lambda: run(nn.MaxPool2D(3), (1, 1, 2, 4)), r"does not fit images of size \(2, 4\)"),
        (lambda: run(nn.BatchNorm(in_channels=2), (4, 3)), "expected 2 channels"),
        (lambda: nn.BatchNorm(activation="sigmoid"), "None, 'relu' or 'tanh', got 'sigmoid'"),
        (lambda: run(nn.MaxPool1D(), (1, 1, 4, 4)), r"\(N, C, W\)"),
        (lambda: run(nn.Conv1D(1, 1, in_channels=1), (1, 1, 4, 4)), r"\(N, C, W\)"),
        (lambda: nn.Conv1D(1, 1, method="direct"), "only in 2-D"),
        (lambda: run(nn.GroupNorm(2), (1, 3, 4)), "split into 2 groups"),
        (lambda: nn.ReflectionPad2D((1, 1)), "two for each axis"),
        (lambda: gluon.loss.LogisticLoss(label_format="bits"), "'signed' or 'binary'"),
        (lambda: nn.Lambda("nothing"), "name of one in nd"),
    ],
)
def test_bad_options_and_inputs_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize("label", [3, -1, 0.5, np.nan])
def test_a_bad_class_label_is_refused(label):
    with pytest.raises(ValueError, match=f"from 0 to 2, got {label}"):
        gluon.loss.SoftmaxCELoss()(nd.zeros((2, 3)), nd.array([0, label]))


def test_labels_and_weights_never_broadcast_the_loss():
    pred = nd.zeros((3, 1))
    with pytest.raises(ValueError, match=r"labels of shape \(3, 1\), got \(1,\)"):
        gluon.loss.L2Loss()(pred, nd.zeros(1))
    with pytest.raises(ValueError, match=r"sample_weight .* \(3, 1\), got \(3,\)"):
        gluon.loss.L2Loss()(pred, pred, nd.ones(3))


def test_a_pooling_window_of_nothing_but_padding_is_explained():
    with pytest.raises(ValueError, match=r"only padding\. Use less padding, or ceil_mode=False"):
        run(nn.MaxPool2D(2, 2, 1, ceil_mode=True), (1, 1, 5, 5))
