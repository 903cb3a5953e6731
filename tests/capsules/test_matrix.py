import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, nd
from capsnet.capsules._loss import SpreadLoss
from capsnet.capsules._matrix import MatrixCapsNet
from capsnet.model import Spec

SMALL = {"channels": 4, "types": 2, "conv_types": (3, 3), "pose_side": 2}


def build(shape=(1, 12, 12), classes=3, steps=1000, **options):
    mx.random.seed(0)
    spec = Spec(shape, tuple(map(str, range(classes))), 50, steps=steps)
    model = MatrixCapsNet(spec, MatrixCapsNet.Options(**options))
    model.initialize()
    return model, nd.random.uniform(shape=(4, *shape)), nd.array([0, 1, 2, 0])


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 6, 7), (1, 28, 28), (2, 9, 101)], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"conv_types": ()}, {"conv_types": (2, 3, 2), "published": True, "batch_norm": False}],
    ids=["plain", "shallow", "deep and published"],
)
def test_it_fits_any_image_and_every_parameter_gets_a_gradient(shape, options):
    model, x, y = build(shape, classes=17, **SMALL | options)
    with autograd.record():
        loss = model.loss(x, y, 0)["loss"]
    loss.backward()
    for parameter in model.collect_params().values():
        if parameter.grad_req != "null":
            assert 0 < np.abs(parameter.grad().asnumpy()).max() < np.inf, parameter.name
    assert model.figures(x, y).keys() == {"couplings"}


def test_a_class_capsule_is_as_long_as_its_score():
    model, x, _ = build(**SMALL)
    lengths = np.linalg.norm(model(x).asnumpy(), axis=-1)
    assert lengths == pytest.approx(model.predict(x)["scores"].asnumpy(), rel=1e-5)


@pytest.mark.parametrize(("step", "margin"), [(0, 0.21421), (200, 0.595), (1000, 0.98996)])
def test_the_margin_rises_in_training_and_stays_put_in_evaluation(step, margin):
    model, x, y = build(**SMALL, batch_norm=False, margin_midpoint=0.2)
    scores = model.predict(x)["scores"]
    for mode, wanted in (autograd.train_mode, margin), (autograd.predict_mode, 0.9):
        with mode():
            loss = model.loss(x, y, step)["spread"].asnumpy()
        assert loss == pytest.approx(SpreadLoss(margin=wanted)(scores, y).asnumpy(), rel=1e-3)
