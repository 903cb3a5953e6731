"""What MXNet cannot vouch for in the operators behind layers, and what they refuse."""

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, nd


@pytest.mark.parametrize(
    ("stride", "dilate", "pad", "adj"), [(1, 1, 0, 0), (2, 1, 1, 1), (3, 2, 3, 0), (3, 1, 4, 2)]
)
def test_a_deconvolution_of_volumes_is_the_transpose_of_their_convolution(stride, dilate, pad, adj):
    """MXNet has none on the CPU."""
    mx.random.seed(0)
    options = {"stride": (stride, 2, 1), "dilate": (dilate, 1, 1), "pad": (pad, 0, 1)}
    x, weight = (nd.random.randn(*s, dtype="float64") for s in ((2, 4, 4, 2, 3), (4, 3, 3, 1, 2)))
    y = nd.Deconvolution(x, weight, adj=(adj, 1, 0), num_group=2, **options)
    assert y.shape == (2, 6, 3 * stride + 2 * dilate + 1 - 2 * pad + adj, 4, 2)
    volumes = nd.zeros_like(y)
    volumes.attach_grad()
    with autograd.record():
        back = nd.Convolution(volumes, weight, num_group=2, **options)
    back.backward(x)
    np.testing.assert_allclose(y, volumes.grad, atol=1e-12, equal_nan=False)


def test_dropout_follows_the_scope_or_its_mode():
    mx.random.seed(0)
    x = nd.ones((4000, 2))
    with autograd.train_mode():
        trained = nd.Dropout(x, 0.2, axes=(1,)).asnumpy()
    assert (trained[:, 0] == trained[:, 1]).all()
    for y in (trained, nd.Dropout(x, p=0.2, mode="always").asnumpy()):
        assert set(y.ravel()) == {0, 1.25}
        assert y.mean() == pytest.approx(1, abs=0.03)


def test_elu_survives_large_values():
    x = nd.array([-1e30, 1e30])
    x.attach_grad()
    with autograd.record():
        y = nd.LeakyReLU(x, act_type="elu", slope=2)
    y.backward()
    assert (float(y[0]), y[1] == x[1], x.grad.asnumpy().tolist()) == (-2, 1, [0, 1])


def test_a_mask_hides_nan_and_pad_takes_any_axes():
    x = nd.array([[1, 2], [np.nan, 4]])
    assert nd.SequenceMask(x, nd.array([1, 9]), True).asnumpy().tolist() == [[1, 2], [0, 4]]
    for mode in ("constant", "edge", "reflect"):
        expected = np.pad(x.asnumpy(), ((1, 0), (1, 1)), mode)
        np.testing.assert_array_equal(nd.pad(x, mode, (1, 0, 1, 1)), expected)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("Convolution(x, w, kernel=(2, 2))", r"kernel is \(2, 2\), but the weight"),
        ("Convolution(x, w, num_filter=4)", "num_filter is 4"),
        ("Convolution(x, w, v, no_bias=True)", "no_bias"),
        ("Convolution(x, w, layout='NHWC')", "only layout .* is 'NCHW'"),
        ("Convolution(x, w, stride=(1,))", "stride must be 2 integers of 1 or more"),
        ("Convolution(x, w[0])", "weight of 4 axes"),
        ("Convolution(x[0, 0], w[0, 0])", "1 to 3 more axes"),
        ("Convolution(x[:, :, None], w[:, :, None].tile((2, 1, 1)))", "deeper"),
        ("Deconvolution(x[:, :, None], w[:, :, None], adj=(1, 0, 0))", "less than stride"),
        ("Pooling(x)", "needs a kernel"),
        ("Pooling(x, (2, 2), 'lp')", "'max' or 'avg'"),
        ("Pooling(x, (2, 2), pad=(2, 0))", "less than kernel"),
        ("Pooling(x, (2, 2), pooling_convention='same')", "'valid' or 'full'"),
        ("UpSampling(x, scale=2, sample_type='bilinear')", "an array and a weight"),
        ("UpSampling(x, scale=0)", "scale of 1 or more"),
        ("FullyConnected(x, w)", "weight of two axes"),
        ("FullyConnected(x, w[0, 0], v)", r"bias of shape \(3,\)"),
        ("Embedding(v, w[0, 0], input_dim=5)", "input_dim is 5"),
        ("Dropout(x, 1)", "less than 1"),
        ("Dropout(x, mode='never')", "'training' or 'always'"),
        ("Activation(x, 'swish')", "one of relu"),
        ("LeakyReLU(x, act_type='rrelu')", "one of leaky"),
        ("LeakyReLU(x, 0.2)", "number as slope"),
        ("LeakyReLU(x, act_type='prelu')", "gamma is the array"),
        ("LayerNorm(x, v, v)", r"gamma and beta of shape \(4,\)"),
        ("InstanceNorm(x[0, 0], v, v)", "channels and more axes"),
        ("L2Normalization(x, mode='batch')", "'instance', 'channel' or 'spatial'"),
        ("pad(x, 'wrap', (0,) * 8)", "'constant', 'edge' or 'reflect'"),
        ("pad(x, 'edge', (1, 1))", "8 integers"),
        ("pad(v, 'reflect', (2, 0))", "at most 1"),
        ("SequenceMask(x, v)", "use_sequence_length=True"),
        ("SequenceMask(x, v, True, axis=1)", r"sequence_length of shape \(1,\)"),
        ("SequenceLast(v)", "axes for time and batch"),
    ],
)
def test_bad_arguments_are_named(expression, message):
    arrays = {"x": nd.ones((1, 2, 4, 4)), "w": nd.ones((2, 2, 3, 3)), "v": nd.ones(2)}
    with pytest.raises(ValueError, match=message):
        eval(expression, {**vars(nd), **arrays})
