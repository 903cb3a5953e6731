import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.gluon import nn
from capsnet.kernels._conv import WEIGHT_ORDER


@pytest.fixture
def w():
    w = gluon.Parameter("w", shape=2, init="ones")
    w.initialize(ctx=[mx.cpu()])
    return w


def backward(w):
    with autograd.record():
        y = 3 * w.data()
    y.backward()
    return w.grad().asnumpy().tolist()


def test_grad_req_takes_effect_when_set_late(w):
    w.grad_req = "add"
    assert [backward(w), backward(w)] == [[3, 3], [6, 6]]
    w.zero_grad()
    assert backward(w) == [3, 3]
    w.grad_req = "null"
    with pytest.raises(RuntimeError, match="grad_req is 'null'"):
        w.grad()
    w.grad_req = "write"
    assert [backward(w), backward(w)] == [[3, 3], [3, 3]]


def test_setattr_freezes_a_selection_but_cannot_thaw_running_statistics():
    layer = nn.BatchNorm(in_channels=2)
    layer.initialize()
    layer.collect_params().setattr("grad_req", "add")
    layer.collect_params(".*beta").setattr("grad_req", "null")
    assert [p.grad_req for p in layer.params.values()] == ["add", "null", "null", "null"]
    with pytest.raises(AttributeError, match="lr_mul"):
        layer.params.setattr("lr_mul", 2)


def test_the_first_batch_completes_a_deferred_shape():
    layer = nn.Dense(2)
    with pytest.raises(RuntimeError, match=r"Call initialize\(\)"):
        layer(nd.ones((1, 3)))
    layer.initialize(mx.init.One())
    with pytest.raises(gluon.DeferredInitializationError, match=r"\(2, 0\) is incomplete"):
        layer.weight.data()
    assert layer(nd.ones((1, 3, 2))).asnumpy().tolist() == [[6, 6]]
    with pytest.raises(ValueError, match="expected 6 input features, got 4"):
        layer(nd.ones((1, 4)))


def test_an_incomplete_shape_needs_permission():
    with pytest.raises(ValueError, match="allow_deferred_init"):
        gluon.Parameter("w", shape=(2, 0)).initialize()


def test_a_second_initialize_warns_unless_forced(w):
    with pytest.warns(UserWarning, match="force_reinit"):
        w.initialize("zeros")
    assert float(w.data().sum()) == 2
    w.initialize("zeros", force_reinit=True)
    assert float(w.data().sum()) == 0


def test_set_data_copies_into_the_same_array(w):
    data, source = w.data(), nd.array([4, 5], dtype="float64")
    w.set_data(source)
    source[:] = 0
    assert (data.asnumpy().tolist(), data.dtype) == ([4, 5], np.float32)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda w: w.set_data([1]), ValueError, r"w has shape \(2,\), got values of \(1,\)"),
        (lambda w: setattr(w, "shape", (3,)), ValueError, "does not match"),
        (lambda w: w.data(mx.gpu()), ValueError, r"on cpu\(0\), not gpu\(0\)"),
        (lambda w: w.reset_ctx([mx.cpu(), mx.gpu()]), ValueError, "one device"),
        (lambda w: w.reset_ctx(mx.gpu(99)), mx.InputError, r"gpu\(99\)"),
        (lambda w: w.reset_ctx("gpu"), TypeError, "expected a device"),
        (lambda w: w.cast("int32"), TypeError, "cannot be cast"),
    ],
)
def test_bad_changes_are_refused(w, action, error, message):
    with pytest.raises(error, match=message):
        action(w)
    assert (w.shape, w.dtype, backward(w)) == ((2,), np.float32, [3, 3])


@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_convolution_weights_stay_in_the_kernels_memory_order(kind):
    layer = kind(4, (2, 3), use_bias=False)
    weight, trainer = layer.weight, gluon.Trainer(layer.collect_params(), "adam")
    changes = [
        layer.initialize,
        lambda: weight.set_data(np.ones(weight.shape)),
        lambda: layer.cast("float64"),
        lambda: weight.reset_ctx(mx.cpu()),
        lambda: trainer.set_state(trainer.get_state()),
        lambda: layer.initialize(force_reinit=True),
    ]
    for change in changes:
        change()
        with autograd.record():
            y = layer(nd.ones((1, 5, 3, 3), dtype=weight.dtype))
        y.backward()
        trainer.step(1)
        for raw in (weight.data().raw, weight.grad().raw, *trainer._entries[0].slots()):
            assert raw.transpose(WEIGHT_ORDER).flags.c_contiguous
            assert (raw.shape, raw.dtype) == (weight.shape, weight.dtype)
