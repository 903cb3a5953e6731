import json
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import capsnet
from capsnet import InputError, autograd, nd
from capsnet.training._feeding import _measures, _scoring
from capsnet.training._fitting import _loop
from tests.training.helpers import (
    TINY,
    same_arrays,
    save_toy,
    toy_images,
    tree,
    weights_of,
)
from tests.training.models import Noisy, Slope, scripted, train

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def numbered(count):
    """Images whose every pixel is their row's number."""
    x = np.arange(count, dtype=np.uint8)[:, None, None] + np.zeros((4, 4), np.uint8)
    return x, np.arange(count) % 3


def test_the_capsule_net_learns_a_toy_task():
    run = train("capsnet", save_toy("toy.npz"), **TINY | {"epochs": 6})
    assert (run.result["split"], run.result["count"], run.result["accuracy"]) == ("test", 7, 1.0)
    assert run.history[-1]["train_margin"] < run.history[0]["train_margin"] / 3
    assert run.history[-1]["train_reconstruction"] < run.history[0]["train_reconstruction"]


@pytest.mark.parametrize(("model", "settings"), [(Noisy, {}), ("capsnet", TINY)])
def test_the_seed_alone_fixes_the_run(model, settings):
    def disturb(run, terms):
        nd.random.normal(shape=3)
        run.predict(toy_images(2)[0])

    settings = settings | {"shift": 2, "flip": True}
    first = train(model, seed=5, **settings)
    capsnet.random.seed(123)
    again = train(model, seed=5, callbacks=[SimpleNamespace(on_step=disturb)], **settings)
    assert same_arrays(weights_of(first), weights_of(again))
    assert first.result == again.result
    for change in ({"seed": 6}, {"shift": 0}, {"flip": False}):
        other = train(model, **{"seed": 5} | settings | change)
        assert not same_arrays(weights_of(first), weights_of(other))


def test_each_step_has_its_own_noise():
    class Draws(Slope):
        def loss(self, x, y, step):
            return super().loss(x, y, step) | {"noise": nd.random.normal(shape=y.shape)}

    draws = []
    note = SimpleNamespace(on_step=lambda run, terms: draws.append(float(terms["noise"][0])))
    train(Draws, callbacks=[note])
    assert len(set(draws)) == len(draws) == 8


def test_an_epoch_shuffles_every_training_row_and_none_that_validates():
    seen = {True: [], False: []}

    class Watched(Slope):
        def loss(self, x, y, step):
            if step or autograd.is_recording():
                seen[autograd.is_training()] += np.rint(x.asnumpy()[:, 0, 0, 0] * 255).tolist()
            return super().loss(x, y, step)

    train(Watched, numbered(40), batch_size=7, valid_fraction=0.25)
    first, second = seen[True][:30], seen[True][30:]
    assert sorted(first) == sorted(second)
    assert sorted(first) != first != second
    assert sorted([*first, *set(seen[False])]) == list(range(40))


def test_figures_are_means_over_rows_and_the_short_batch_counts():
    x, y = numbered(7)
    run = train(Slope, numbered(40), test_data=(x, y), batch_size=3, valid_fraction=0.2)
    assert (run.result["count"], run.result["label"]) == (7, pytest.approx(6 / 7))
    row = run.history[0]
    assert 32 * row["train_pixel"] + 8 * row["valid_pixel"] == pytest.approx(sum(range(40)) / 255)
    assert len(run.predict(x)["weight"]) == 7


def test_the_figures_of_a_classifier():
    labels, predicted = np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 1, 1])
    assert _scoring.classification(predicted, labels, "abcd") == {
        "accuracy": 3 / 5,
        "balanced_accuracy": (2 / 3 + 1 + 0) / 3,
        "per_class": {
            "a": {"recall": 2 / 3, "precision": 1, "count": 3},
            "b": {"recall": 1, "precision": 1 / 3, "count": 1},
            "c": {"recall": 0, "precision": None, "count": 1},
            "d": {"recall": None, "precision": None, "count": 0},
        },
    }


def test_figures_are_read_per_interval_not_per_step(monkeypatch):
    reads = []
    monkeypatch.setattr(_loop, "_SECONDS_BETWEEN_READS", np.inf)
    monkeypatch.setattr(_measures, "to_host", lambda array: reads.append(1) or array)
    train(Slope, batch_size=27)
    with_one_step = len(reads)
    train(Slope, batch_size=1)
    assert len(reads) == 2 * with_one_step > 0


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [0.4, 0.2]),
        ({"momentum": 0.5}, [0.25, 0]),
        ({"weight_decay": 1}, [0.24, 0.05]),
        ({"clip_value": 3.5}, [0.4, 0.3]),
        ({"clip_norm": 1}, [0.88, 0.84]),
        ({"schedule": "step", "decay": 0.5}, [0.55, 0.4]),
        ({"optimizer": "adam"}, [0.8, 0.8]),
    ],
)
def test_two_updates_by_hand(settings, weights):
    plain = {"optimizer": "sgd", "momentum": 0, "lr": 0.1, "batch_size": 99}
    run = train(Slope, **plain | settings)
    assert weights_of(run)["weight"].tolist() == pytest.approx(weights, abs=1e-5)


@pytest.mark.parametrize(
    ("monitor", "figures", "best"),
    [("error", (3, 1, 2), 2), ("accuracy", (3, 1, 2), 1), ("accuracy", (1, 2, 2), 3)],
)
def test_the_result_comes_from_the_best_epoch_in_validation(monitor, figures, best):
    model = scripted(*figures, monitor=monitor)
    run = train(model, test_data=toy_images(6), epochs=3, batch_size=99, lr=0.1, out="run")
    assert run.epoch == run.result["epoch"] == best
    assert run.result["loss"] == pytest.approx(7 * (1 - 0.1 * best), abs=1e-4)
    assert capsnet.load("run", model).epoch == best
    assert capsnet.load("run/last.h5", model).epoch == 3
    assert len(capsnet.load("run", model).history) == 3


def test_the_test_rows_change_nothing_but_the_result():
    x, y = toy_images(9, seed=1)
    honest, spoilt = (train(Noisy, test_data=(x, labels), lr=0.03) for labels in (y, (y + 1) % 3))
    assert same_arrays(weights_of(honest), weights_of(spoilt))
    assert (honest.result["accuracy"], spoilt.result["accuracy"]) == (1, 0)


def test_a_sources_own_validation_part_is_used_whole():
    x, _ = toy_images(4, seed=2)
    data = save_toy("toy.npz", x_valid=x, y_valid=["cat"] * 4, x_test=None, y_test=None)
    run = train(Slope, data)
    assert run.model.spec.train_size == 50
    assert (run.result["split"], run.result["count"], run.result["label"]) == ("validation", 4, 0)


def test_per_class_limits_the_training_rows():
    assert train(Slope, per_class=2).model.spec.train_size == 6


def test_callbacks_hear_of_each_step_and_epoch_and_the_end():
    events = []

    class Listener:
        def on_step(self, run, terms):
            events.append((run.step, terms["loss"].shape))

        def on_epoch(self, run, figures):
            events.append(f"epoch {figures['epoch']}, saved {capsnet.load(run.path, Slope).epoch}")

        def on_end(self, run):
            events.append(run.result["split"])

    train(Slope, batch_size=20, callbacks=[Listener(), lambda run, figures: events.append("f")])
    assert events == [
        *[(1, (20,)), (2, (7,)), "epoch 1, saved 1", "f"],
        *[(3, (20,)), (4, (7,)), "epoch 2, saved 2", "f"],
        "validation",
    ]


@pytest.mark.usefixtures("blank_charts")
def test_the_run_folder(tmp_path):
    run = train(Noisy, out="deep/run", report=True)
    folder = tmp_path / "deep/run"
    assert {path.name for path in folder.iterdir()} == {
        *("config.json", "metrics.jsonl", "best.h5", "last.h5", "train.log"),
        *("curves.png", "confusion.png", "mistakes.png", "report.html"),
    }
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert rows == run.history
    assert [row["epoch"] for row in rows] == [1, 2]
    assert {"train_loss", "valid_loss", "valid_accuracy", "seconds"} <= rows[0].keys()
    with h5py.File(folder / "best.h5") as best, h5py.File(folder / "last.h5") as last:
        assert best.attrs["format_version"] == 1
        assert {"net.0.weight", "net.1.running_var"} <= set(best["parameters"])
        assert json.loads(best["settings"][0]) == json.loads((folder / "config.json").read_text())
        assert "optimizer" not in best
        assert last["optimizer/net.0.weight.var"][...].any()
        assert last["optimizer/num_update"][0] == json.loads(last["place"][0])["step"] == 8
        checksummed = []
        last.visititems(lambda _, item: checksummed.append(getattr(item, "fletcher32", True)))
        assert all(checksummed)
    assert capsnet.load(folder, Noisy).evaluate(toy_images(9)) == run.evaluate(toy_images(9))


def test_a_new_run_takes_the_next_free_folder_and_leaves_the_others(tmp_path):
    first = train(Slope)
    (tmp_path / "runs/slope-2").mkdir()
    before = tree(tmp_path)
    assert [str(first.path), str(train(Slope).path)] == ["runs/slope-1", "runs/slope-3"]
    assert before.items() <= tree(tmp_path).items()


def broken(**members):
    return type("Broken", (Slope,), members)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (capsnet.Model, r"needs a method loss\(self, x, y, step\)"),
        (broken(loss=lambda self, x, y, step: y), "must return a dict of named NDArrays"),
        (broken(loss=lambda self, x, y, step: {"cost": y}), 'a term named "loss"'),
        (broken(loss=lambda self, x, y, step: {"loss": y.mean()}), r"shape \(8,\), got \(1,\)"),
        (broken(predict=lambda self, x: {"scores": x.flatten()}), r"'scores' of shape \(2, 3\)"),
        (broken(predict=lambda self, x: {"mean": x.asnumpy()}), "'mean': ndarray"),
        (broken(figures=lambda self, x, y: {"../up": x}), "plain file names"),
        (broken(figures=lambda self, x, y: {"labels": y}), r"\(C, H, W\)"),
        (broken(monitor="los"), "Did you mean 'loss'"),
        (dict, "subclass of capsnet.Model"),
    ],
)
def test_a_model_that_breaks_the_contract_is_told_before_anything_is_written(
    tmp_path, model, message
):
    with pytest.raises(InputError, match=message):
        train(model)
    assert not tree(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"callbacks": [SimpleNamespace(on_epoch_end=print)]}, "on_step, on_epoch, on_end"),
        ({"data": (toy_images(9)[0], None)}, "has no labels"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        train(Slope, **arguments)
    assert not tree(tmp_path)
