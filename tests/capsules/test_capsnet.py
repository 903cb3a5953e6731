import re

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, capsules, nd
from capsnet.model import Spec
from capsnet.training._feeding._memory import count_weights
from tests.training.helpers import CLASSES, TINY

SMALL = {k: v for k, v in TINY.items() if k in capsules.CapsNet.Options.__dataclass_fields__}
MNIST = Spec((1, 28, 28), tuple("0123456789"), 60_000)


def build(shape, **options):
    mx.random.seed(0)
    model = capsules.CapsNet(Spec(shape, CLASSES, 50), capsules.CapsNet.Options(**SMALL | options))
    model.initialize()
    return model, nd.random.uniform(shape=(5, *shape)), nd.array([0, 1, 2, 2, 0])


def test_the_default_net_has_the_papers_parameters():
    assert count_weights(capsules.CapsNet(MNIST)) == 8_215_568
    with_bias = capsules.CapsNet(MNIST, capsules.CapsNet.Options(routing_bias=True))
    assert count_weights(with_bias) == 8_215_568 + 160


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 20, 33)])
def test_the_loss_is_the_margin_plus_a_share_of_the_summed_squared_error(shape):
    model, x, y = build(shape)
    v = model(x)
    length, hot = np.linalg.norm(v.asnumpy(), axis=-1), np.eye(3)[y.asnumpy().astype(int)]
    margin = (
        hot * np.maximum(0.9 - length, 0) ** 2 + (1 - hot) * np.maximum(length - 0.1, 0) ** 2 / 2
    )
    error = ((model.decoder(v, y) - x).asnumpy() ** 2).sum(axis=(1, 2, 3))
    with autograd.train_mode():
        terms = {name: term.asnumpy().tolist() for name, term in model.loss(x, y, 0).items()}
    assert terms["margin"] == pytest.approx(margin.sum(axis=1), rel=1e-5)
    assert terms["reconstruction"] == pytest.approx(error, rel=1e-5)
    assert terms["loss"] == pytest.approx(margin.sum(axis=1) + 0.0005 * error, rel=1e-5)
    assert terms["accuracy"] == (length.argmax(axis=1) == y.asnumpy()).tolist()


def test_labels_mask_the_decoder_in_training_and_touch_nothing_outside_it():
    model, x, y = build((3, 10, 13))

    def seen(labels):
        terms, outputs = model.loss_and_predictions(x, labels, 0)
        drawn = model.figures(x, labels)["reconstructions"]
        alone = model.loss(x, labels, 0)["reconstruction"]
        return [a.asnumpy() for a in (outputs["scores"], terms["reconstruction"], alone, drawn)]

    other = (y + 1) % 3
    assert all(map(np.array_equal, seen(y), seen(other)))
    with autograd.record():
        right, wrong = (model.loss(x, labels, 0)["reconstruction"] for labels in (y, other))
    assert (right.asnumpy() != wrong.asnumpy()).all()


def test_one_pass_gives_what_loss_and_predict_give_apart():
    model, x, y = build((3, 10, 13))
    together = model.loss_and_predictions(x, y, 0)
    for shared, apart in zip(together, (model.loss(x, y, 0), model.predict(x)), strict=True):
        assert shared.keys() == apart.keys()
        assert all(np.array_equal(shared[k].asnumpy(), apart[k].asnumpy()) for k in shared)


def test_the_embedding_is_the_predicted_capsule():
    model, x, _ = build((3, 10, 13))
    predicted = model.predict(x)["scores"].asnumpy().argmax(axis=1)
    assert np.array_equal(model.embed(x).asnumpy(), model(x).asnumpy()[np.arange(5), predicted])


@pytest.mark.parametrize(("labels", "kept"), [([0, 1], [0, 1]), (None, [2, 0])])
def test_the_decoder_sees_one_capsule_per_row_at_full_width(labels, kept):
    decoder = capsules.MaskedDecoder((1, 3, 2), units=(), in_units=6)
    decoder.initialize()
    decoder.layers[0].weight.set_data(np.eye(6))
    v = np.array([[[1, 2], [3, 4], [5, 6]], [[9, 8], [4, 3], [2, 1]]]) / 10
    drawn = decoder(nd.array(v), None if labels is None else nd.array(labels)).asnumpy()
    masked = v * np.eye(3)[kept][:, :, None]
    np.testing.assert_allclose(drawn[:, 0], 1 / (1 + np.exp(-masked)), rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "strides", "least"),
    [((8, 8), 1, 17), ((16, 16), 1, 17), ((1, 40), 1, 17), ((20, 33), 2, 25)],
)
def test_too_small_an_image_gets_the_minimum_and_settings_that_fit(size, strides, least):
    papers = {"kernel_size": 9, "primary_kernel_size": 9, "strides": strides}
    with pytest.raises(mx.InputError, match=f"at least {least}x{least}") as refusal:
        build((1, *size), **papers)
    advice = {k: int(v) for k, v in re.findall(r"--set (\w+)=(\d+)", str(refusal.value))}
    for shape, options in (((1, *size), papers | advice), ((1, least, least), papers)):
        model, x, _ = build(shape, **options)
        assert model(x).shape == (5, 3, 6)


@pytest.mark.parametrize(
    "option",
    [{"iterations": 1}, {"leaky": True}, {"detach": True}, {"reconstruction_weight": 1.0}],
)
def test_each_option_reaches_the_gradient(option):
    def gradient(**options):
        model, x, y = build((3, 10, 13), **options)
        with autograd.record():
            loss = model.loss(x, y, 0)["loss"]
        loss.backward()
        return model.conv.weight.grad().asnumpy()

    assert np.abs(gradient(**option) - gradient()).max() > 1e-4
