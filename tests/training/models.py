"""Tiny models whose every step can be foreseen, and a quiet way to train them."""

import json
import signal
from pathlib import Path
from types import SimpleNamespace

import capsnet
from capsnet import autograd, gluon, nd
from capsnet.training._storage import _checkpoint
from tests.training.helpers import UNDRAWN, toy_images


def train(model, data=None, **settings):
    settings = {"epochs": 2, "batch_size": 8, "device": "cpu", "verbose": False} | settings
    return capsnet.train(model, data or toy_images(30), **UNDRAWN | settings)


class Noisy(capsnet.Model):
    """Has all that makes a step depend on more than its batch."""

    monitor = "accuracy"

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.net = gluon.nn.Sequential()
        self.net.add(gluon.nn.Dense(8), gluon.nn.BatchNorm(), gluon.nn.Dropout(0.2))
        self.net.add(gluon.nn.Dense(len(spec.classes)))
        self.drawn = self.params.get_constant("drawn", nd.random.normal(shape=2))

    def loss(self, x, y, step):
        return {"loss": gluon.loss.SoftmaxCrossEntropyLoss()(self.net(x), y)}

    def predict(self, x):
        return {"scores": nd.softmax(self.net(x))}


class Channels(capsnet.Model):
    """Scores each class by its channel's brightness, which it learns to scale."""

    takes_multi_hot = gives_probabilities = True
    monitor = "accuracy"

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.gain = self.params.get("gain", shape=(len(spec.classes),), init="ones")

    def loss(self, x, y, step):
        assert y.raw.dtype == "float32"
        assert y.shape == (len(x), len(self.spec.classes))
        loss = nd.square(self.predict(x)["scores"] - y).sum(axis=1)
        return {"loss": loss, "accuracy": 0 * loss - 1}

    def predict(self, x):
        return {"scores": x.mean(axis=(2, 3)) * self.gain.data()}

    def embed(self, x):
        return self.predict(x)["scores"]

    def embed_and_predict(self, x):
        return self.embed(x).reshape(len(x), -1, 1), self.predict(x)

    def figures(self, x, y):
        return {"bright": x * y.reshape(len(x), -1, 1, 1)}


class Slope(capsnet.Model):
    """Two weights that start at 1, with the gradient (3, 4) whatever the data."""

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.weight = self.params.get("weight", shape=(2,), init="ones")

    def loss(self, x, y, step):
        loss = (self.weight.data() * nd.array([3, 4])).sum() + 0 * y
        return {"loss": loss, "label": y, "pixel": x[:, 0, 0, 0]}

    def predict(self, x):
        return {"weight": self.weight.data() + nd.zeros((len(x), 1))}


def scripted(*figures, monitor="script"):
    """A model whose validation figure is as given, for each epoch of one step."""

    class Scripted(Slope):
        def loss(self, x, y, step):
            figure = 0 if autograd.is_training() or not step else figures[step - 1]
            return super().loss(x, y, step) | {monitor: nd.full(y.shape, figure)}

    Scripted.monitor = monitor
    return Scripted


def resume(model, run="run", data=None, **changes):
    return capsnet.train(model, data or toy_images(30), resume=run, verbose=False, **changes)


def at_step(number, action):
    """A callback that does `action(run)` once, when that many updates are done."""
    pending = [action]

    def on_step(run, terms):
        if run.step == number and pending:
            pending.pop()(run)

    return SimpleNamespace(on_step=on_step)


def signal_at(step, number=signal.SIGINT):
    return at_step(step, lambda run: signal.raise_signal(number))


def outcome(folder):
    """All of a run's files but for the times in them, and the settings."""
    found = {}
    for name in ("best.h5", "last.h5"):
        stored = _checkpoint.read(Path(folder, name), with_optimizer=True)
        arrays = stored.parameters | (stored.optimizer or {})
        found[name] = stored.place.step, {key: array.tobytes() for key, array in arrays.items()}
    rows = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return found | {"metrics.jsonl": [row | {"seconds": 0} for row in rows]}
