"""Regression and unlabelled data, with models from outside the package."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import capsnet
from capsnet import InputError, gluon, nd
from capsnet.export._predictions import as_csv
from capsnet.training import _progress
from tests.training.helpers import UNDRAWN, toy_images, tree

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(model, data, **settings):
    return capsnet.train(model, data, **UNDRAWN | {"device": "cpu", "verbose": False} | settings)


def line(count, seed=0):
    """A line far from the origin, with noise of deviation 30."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(100, 200, (count, 1))
    return x, 1e9 + 10 * x[:, 0] + 30 * rng.normal(size=count)


class Line(capsnet.Model):
    """Least squares, with a deviation that is a third of the truth on `line`."""

    defaults = {"epochs": 2, "passes": 10, "lr": 0.1, "schedule": "cosine"}  # noqa: RUF012
    monitor = "rmse"

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.net = gluon.nn.Dense(len(spec.targets))

    def loss(self, x, y, step):
        return {"loss": nd.square(self.net(x) - y).sum(axis=1)}

    def predict(self, x):
        mean = self.net(x)
        return {"mean": mean, "std": nd.full(mean.shape, 0.034)}


class PointLine(Line):
    def predict(self, x):
        return {"mean": self.net(x)}


def test_answers_are_in_the_targets_units():
    run = train(Line, line(500), test_data=line(400, seed=1), report=True)
    answer = capsnet.load(run.path, Line, level=0.95).predict([[150.0]])
    assert list(answer) == ["mean", "std", "lower", "upper"]
    assert answer["mean"] - 1e9 == pytest.approx([1500], abs=5)
    assert answer["std"] == pytest.approx([10], rel=0.05)
    assert answer["upper"] - answer["lower"] == pytest.approx(2 * 1.96 * answer["std"], rel=1e-3)
    assert run.result["rmse"] == pytest.approx(30, rel=0.1)
    assert run.result["coverage90"] == pytest.approx(0.42, abs=0.07)
    assert {path.stem for path in run.pictures} == {"fit", "predicted", "calibration", "curves"}


@pytest.mark.parametrize("model", [Line, PointLine])
def test_calibration_mends_intervals_and_is_stored(model):
    run = train(model, line(1500), test_data=line(2000, seed=1), calibration_fraction=0.4)
    assert run.result["coverage90"] == pytest.approx(0.9, abs=0.03)
    assert capsnet.load(run.path, model).evaluate(line(2000, seed=1)) == run.result | {
        "split": "all"
    }
    x, y = line(2000, seed=2)
    answer = capsnet.load(run.path / "last.h5", model, level=0.5).predict(x)
    assert np.mean((answer["lower"] < y) & (y < answer["upper"])) == pytest.approx(0.5, abs=0.05)


def test_a_trained_run_can_be_calibrated():
    run = train(Line, line(300))
    with pytest.raises(InputError, match="held no rows out"):
        capsnet.load(run.path, Line, calibration_fraction=0.1)
    run.calibrate(line(1000, seed=1))
    assert run.evaluate(line(2000, seed=2))["coverage90"] == pytest.approx(0.9, abs=0.03)


def test_too_few_rows_to_calibrate_are_refused_before_training():
    with pytest.raises(InputError, match="needs at least 9 held-out rows"):
        train(Line, line(50), calibration_fraction=0.1)
    assert tree(Path()) == {}


def test_several_targets_have_their_own_columns_and_figures():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200))
    rows = np.column_stack([a, b, a + b, 100 * (a - b)])
    np.savetxt("t.csv", rows, delimiter=",", header="a,b,$sum$,差", comments="", encoding="utf-8")
    run = train(Line, "t.csv", target=["$sum$", "差"], passes=30, report=True)
    assert list(run.result["per_target"]) == ["$sum$", "差"]
    table = as_csv(*run.predict_files(["t.csv"]), run.classes, run.targets).decode()
    answers = [float(row["mean_差"]) for row in csv.DictReader(io.StringIO(table))]
    assert answers == pytest.approx(rows[:, 3], abs=10)
    with Image.open(run.path / "fit.png") as picture:
        assert picture.size == (1400, 450)


def test_a_regressor_must_give_a_mean_for_each_target():
    class Flat(Line):
        def predict(self, x):
            return {"mean": self.net(x)[:, 0]}

    with pytest.raises(InputError, match=r"Flat.predict must return 'mean' of shape \(2, 1\)"):
        train(Flat, line(50))


def test_without_validation_the_last_epoch_counts():
    run = train(Line, line(50), valid_fraction=0, lr=10, schedule="constant", epochs=4)
    assert (run.epoch, run.result, run.model.spec.train_size) == (4, {}, 50)
    assert list(run.history[0]) == ["epoch", "train_loss", "lr", "seconds"]
    assert capsnet.load(run.path, Line).epoch == 4
    with pytest.raises(InputError, match="--data"):
        run.evaluate()


def test_each_pass_of_an_epoch_has_every_row_in_a_new_order():
    seen = []

    class Watched(Line):
        def loss(self, x, y, step):
            if capsnet.autograd.is_recording() and len(x) == 20:
                seen.append(tuple(x.asnumpy()[:, 0]))
            return super().loss(x, y, step)

    run = train(Watched, line(20), passes=3, valid_fraction=0)
    assert len(set(seen)) == run.step == run.model.spec.steps == 6
    assert len({tuple(sorted(rows)) for rows in seen}) == 1


def test_defaults_can_follow_the_data_and_give_way_to_the_user():
    class Sized(Line):
        @classmethod
        def defaults_for(cls, spec, given):
            return {"epochs": spec.train_size // 9, "passes": given["batch_size"], "lr": 0.5}

    run = train(Sized, line(30), batch_size="4", lr=0.01)
    stored = json.loads((run.path / "config.json").read_text())
    assert (stored["epochs"], stored["passes"], stored["lr"]) == (3, 4, 0.01)


class Average(capsnet.Model):
    """Learns the mean image."""

    needs_labels = False
    defaults = {"epochs": 1, "batch_size": 4}  # noqa: RUF012

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.image = self.params.get("image", shape=spec.shape, init="zeros")

    def loss(self, x, y, step):
        assert y is None
        return {"loss": nd.square(x - self.image.data()).flatten().sum(axis=1)}

    def predict(self, x):
        return {"corner": x[:, 0, 0, 0], "noise": self._noise(x)}

    def _noise(self, x):
        return nd.random.normal(shape=1) + nd.zeros(len(x))

    def slow_terms(self, x, y):
        return {"slow": x[:, 0, 0, 0]}

    def summarize(self, predictions):
        return {"brightest": predictions["corner"].max()}

    def sample(self, count):
        return nd.random.uniform(shape=(count, *self.spec.shape))


@pytest.mark.parametrize("labelled", [False, True])
def test_a_model_that_needs_no_labels(labelled, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_SECONDS_BETWEEN_LINES", -1)
    x, y = toy_images(30)
    run = train(Average, (x, y if labelled else None))
    assert "slow" not in run.result

    loaded, corners = capsnet.load(run.path, Average), x[:, 0, 0, 0] / 255
    figures = loaded.evaluate((x, None))
    assert (figures["slow"], figures["brightest"]) == pytest.approx((corners.mean(), corners.max()))
    assert "evaluated 28 of 30 rows" in capsys.readouterr().err
    assert len(set(loaded.predict(x)["noise"])) == 1


def test_samples_follow_their_seed_alone():
    run = train(Average, toy_images(30))
    first = run.sample(9)
    assert len(np.unique(first, axis=0)) == 9
    assert np.array_equal(first, run.sample(9))
    assert not np.array_equal(first, run.sample(9, seed=1))
    with pytest.raises(InputError, match="needs a method reconstruct"):
        run.reconstruct(toy_images(2)[0])


@pytest.mark.parametrize("change", [{"seed": 1}, {"valid_fraction": 0.9}])
def test_the_split_of_a_trained_run_cannot_be_cut_anew(change):
    run = train(Average, toy_images(30))
    with pytest.raises(InputError, match="pass training rows off as held-out"):
        capsnet.load(run.path, Average, **change)
