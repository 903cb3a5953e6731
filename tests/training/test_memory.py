"""Batches in pieces, the estimate before training, and what a step leaves behind."""

import gc
import re
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import capsnet
from capsnet import InputError, gluon, nd
from capsnet.kernels._memory import _idle
from capsnet.training._feeding import _memory
from tests.small_models import SMALL, small_data
from tests.training.helpers import TINY, toy_images, weights_of
from tests.training.models import Slope, resume, train

pytestmark = pytest.mark.usefixtures("in_empty_folder")


class Wide(capsnet.Model):
    """It says nothing of its memory, and only a pass of three rows reaches `rare`."""

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.conv, self.head = gluon.nn.Conv2D(50, 1), gluon.nn.Dense(3)
        self.rare = self.params.get("rare", shape=(1,), init="ones")
        self.sizes = []

    def loss(self, x, y, step):
        self.sizes.append(len(x))
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(self.predict(x)["scores"], y)
        return {"loss": loss + self.rare.data() if len(x) == 3 else loss}

    def predict(self, x):
        return {"scores": self.head(nd.relu(self.conv(x)).mean(axis=(2, 3)))}


@pytest.mark.parametrize(("model", "settings"), [("capsnet", TINY), ("dvi", SMALL["dvi"])])
def test_pieces_give_the_whole_batch_s_gradient(model, settings):
    data = small_data(model, 30)
    settings = settings | {"batch_size": 11, "optimizer": "sgd", "epochs": 2, "passes": 1}
    whole, pieces = (train(model, data, micro_batch_size=n, **settings) for n in (None, 4))
    start = weights_of(train(model, data, **settings | {"lr": 1e-30}))
    for name, weight in weights_of(whole).items():
        moved = np.linalg.norm(weight - start[name])
        assert np.linalg.norm(weights_of(pieces)[name] - weight) <= 1e-3 * moved + 1e-7
    assert pieces.history[-1]["train_loss"] == pytest.approx(whole.history[-1]["train_loss"], 1e-5)


def test_no_pass_is_larger_than_a_piece_and_a_late_layer_starts_from_zero():
    sizes = []
    note = SimpleNamespace(on_step=lambda run, terms: sizes.append(len(terms["loss"])))
    plain = {"optimizer": "sgd", "momentum": 0, "lr": 0.11, "valid_fraction": 0}
    run = train(Wide, toy_images(22), batch_size=11, micro_batch_size=4, callbacks=[note], **plain)
    assert (sizes, max(run.model.sizes)) == ([11] * 4, 4)
    assert weights_of(run)["rare"] == pytest.approx(1 - 4 * 0.11 * 3 / 11)
    assert run.model.rare.grad_req == "write"


@pytest.mark.parametrize(("model", "settings"), [(Wide, {}), ("capsnet", TINY | {"types": 16})])
def test_a_batch_that_cannot_fit_is_refused_with_one_that_can(model, settings, monkeypatch):
    monkeypatch.setattr(_memory, "memory_size", lambda ctx: 3_000_000)
    data, settings = toy_images(400), settings | {"batch_size": 360, "epochs": 1}
    with pytest.raises(InputError, match="a batch of 360 needs") as refusal:
        train(model, data, **settings)
    most = int(re.search(r"Lower batch_size to (\d+) or less", str(refusal.value))[1])
    assert f"micro_batch_size={most}" in str(refusal.value)
    with pytest.raises(InputError, match=f"a batch of {most + 1} needs"):
        train(model, data, **settings | {"batch_size": most + 1})
    assert train(model, data, micro_batch_size=most, **settings).step == 1


def test_the_estimate_covers_saving_also_after_resuming(monkeypatch):
    class Heavy(Slope):
        def __init__(self, spec, options):
            super().__init__(spec, options)
            self.more = self.params.get("more", shape=(1000, 1000))

        def loss(self, x, y, step):
            return {"loss": super().loss(x, y, step)["loss"] + self.more.data().sum()}

    train(Heavy, out="run", epochs=1, batch_size=9)
    _idle.clear()
    tracemalloc.start()
    try:
        resume(Heavy, epochs=2, checkpoint_steps=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(_memory, "memory_size", lambda ctx: int(0.9 * peak))
    with pytest.raises(InputError, match="the model has 1,000,002 parameters"):
        train(Heavy)


@pytest.mark.parametrize("model", SMALL)
def test_steps_leave_nothing_for_the_cycle_collector(model):
    found = []

    def collect(run, terms):
        if run.step in (2, 12):
            found.append(gc.collect())

    settings = SMALL[model] | {"epochs": 1, "passes": 3}
    gc.disable()
    try:
        train(
            model, small_data(model, 30), callbacks=[SimpleNamespace(on_step=collect)], **settings
        )
    finally:
        gc.enable()
    assert found[1] == 0
