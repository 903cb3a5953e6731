"""Inputs with several classes, from their files to every command."""

import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import capsnet
from capsnet import InputError, gluon
from capsnet.data import convert
from capsnet.data._open import open_source
from capsnet.data._part import Part
from capsnet.data._splits import split_validation
from capsnet.export._mistakes import most_confident
from capsnet.export._scatter._fields import fields_of
from capsnet.training._feeding import _scoring
from capsnet.training._rows._multi_hot import decode
from tests.cli.running import capsnet_command
from tests.small_models import SMALL
from tests.training.helpers import multi_hot_images, toy_images
from tests.training.models import Channels, Noisy, outcome, resume, signal_at, train

pytestmark = pytest.mark.usefixtures("in_empty_folder")

X, Y = DATA = multi_hot_images(40)
NAMES = ("red", 'green, "pale"', "blue")
SINGLE = toy_images(9, size=(6, 7))
MODEL = ("--model", "tests.training.models:Channels")


@pytest.fixture
def file():
    """The label of the third test row lacks one of its two classes, and has the other."""
    x, y = multi_hot_images(8, seed=1)
    y[2] = np.roll(y[2], 1)
    np.savez("sets.npz", x_train=X, y_train=Y, x_test=x, y_test=y, class_names=NAMES)
    return "sets.npz"


def test_decoding_takes_the_highest_scores_or_those_over_a_half():
    scores = np.array([[0.2, 0.5, 0.2, 0.1], [0.9, 0.6, 0.7, 0.8]])
    assert decode(scores, 2).tolist() == [[1, 1, 0, 0], [1, 0, 0, 1]]
    assert decode(scores, 0).tolist() == [[0, 0, 0, 0], [1, 1, 1, 1]]


def test_a_row_is_right_as_a_whole_and_counts_for_each_class():
    labels = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0], [1, 1, 0]], bool)
    predicted = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1]], bool)
    assert _scoring.classification(predicted, labels, "abc") == {
        "accuracy": 0.5,
        "balanced_accuracy": pytest.approx(5 / 6),
        "per_class": {
            "a": {"recall": 2 / 3, "precision": 1, "count": 3},
            "b": {"recall": 1, "precision": 2 / 3, "count": 2},
            "c": {"recall": None, "precision": 0, "count": 0},
        },
    }
    scores = np.array([[9, 9, 0], [9, 6, 0], [0, 0, 0], [1, 8, 7]])
    assert np.array(most_confident(scores, predicted, labels)).tolist() == [[3, 1], [7, 6]]


def test_a_rare_class_is_split_in_proportion():
    y = np.random.default_rng(0).random((200, 12)) < 0.5
    y[:, 5] = np.arange(200) < 10
    for seed in range(5):
        valid = split_validation(Part(np.zeros((200, 1)), y), 0.2, seed)[1]
        assert (len(valid), valid.y[:, 5].sum()) == (40, 2)


@pytest.mark.parametrize(
    ("sizes", "top_k", "counts", "accuracy"),
    [
        ((2,), None, {2}, 1),
        ((1, 2), None, {0, 1, 2, 3}, 1),
        ((2,), 1, {1}, 0),
        ((2,), 0, {0, 1, 2, 3}, 1),
    ],
)
def test_validation_evaluation_and_prediction_decode_alike(sizes, top_k, counts, accuracy):
    run = train(Channels, multi_hot_images(30, sizes=sizes), top_k=top_k)
    assert (run.model.spec.fewest_labels, run.model.spec.most_labels) == (min(sizes), 2)
    assert run.history[-1]["valid_accuracy"] == run.result["accuracy"] == accuracy
    assert "nll" not in run.result
    loaded = capsnet.load(run.path, Channels)
    assert set(loaded.predict(X)["prediction"].sum(axis=1)) == counts


def test_evaluate_and_predict(file):
    train(Channels, file, out="run")
    figures = json.loads(capsnet_command("evaluate", "run", "--json", *MODEL).stdout)
    assert (figures["accuracy"], tuple(figures["per_class"])) == (7 / 8, NAMES)
    table = capsnet_command("predict", "run", file, *MODEL).stdout
    found = [json.loads(row["prediction"]) for row in csv.DictReader(table.splitlines())]
    assert found == [np.array(NAMES)[row == 1].tolist() for row in multi_hot_images(8, 1)[1]]
    assert capsnet.load("run", Channels, top_k=3).evaluate()["accuracy"] == 2 / 8


@pytest.mark.usefixtures("blank_charts")
def test_figures_and_the_report(file):
    run = train(Channels, file, report=True)
    assert {path.stem for path in run.pictures} == {"curves", "mistakes", "bright"}
    assert run.report.read_text().count("<li>") == 1
    assert " + blue" in run.report.read_text()
    for data in (file, X):
        assert run.plot("bright", data=data)[0].exists()
    with pytest.raises(InputError, match="no figure 'confusion'"):
        run.plot("confusion")


def test_embeddings_keep_the_sets_and_name_them(file):
    run = train(Channels, file)
    done = run.export_embeddings("all", part="train", capsule="all", formats="npz,jsonl,mxnet")
    assert done.knn_accuracy > 0.5
    assert run.export_embeddings("one", formats="npz,jsonl").shape == (8, 1)
    with np.load("one/embeddings.npz") as stored:
        np.testing.assert_array_equal(stored["predictions"], multi_hot_images(8, 1)[1])
        fields = fields_of(stored["labels"], stored["predictions"], None, NAMES, ())
    rows = list(map(json.loads, Path("one/embeddings.jsonl").read_text().splitlines()))
    assert (rows[0]["label"], rows[3]["label"]) == ("(none)", " + ".join(NAMES))
    assert [fields[0].groups[each] for each in fields[0].values] == [row["label"] for row in rows]
    assert [row["mistake"] for row in rows] == fields[2].values.tolist() == [0, 0, 1, 0, 0, 0, 0, 0]
    with pytest.raises(InputError, match="one class for each row"):
        run.export_embeddings(capsule="true")


def test_an_interrupted_run_resumes_exactly():
    train(Channels, DATA, out="whole", rotate=20, zoom=0.2)
    with pytest.raises(KeyboardInterrupt):
        train(Channels, DATA, out="run", rotate=20, zoom=0.2, callbacks=[signal_at(7)])
    resume(Channels, data=DATA)
    assert outcome("run") == outcome("whole")


def test_converting_keeps_the_labels(file):
    convert(file, "sets.h5")
    source = open_source("sets.h5")
    assert (source.class_names, source.train.y.dtype) == (NAMES, bool)
    np.testing.assert_array_equal(source.train.y, Y)
    np.testing.assert_array_equal(source.test.y, open_source(file).test.y)
    with pytest.raises(InputError, match=r"multi-hot labels. Convert it to \.h5"):
        convert(file, "sets.tfrecord")


def test_later_classes_are_matched_by_name(file):
    run = train(Channels, file)
    with h5py.File("other.h5", "w") as other:
        other.update(x=X, y=Y[:, ::-1].astype(float), class_names=NAMES[::-1])
    assert run.evaluate("other.h5")["accuracy"] == 1
    np.savez("strange.npz", x=X, y=Y, class_names=("red", "pink", "blue"))
    with pytest.raises(InputError, match=f"label 'pink' in row {Y[:, 1].argmax()}"):
        run.evaluate("strange.npz")


def test_later_labels_that_lack_an_unnamed_column_are_refused():
    with pytest.raises(InputError, match="2 unnamed columns of labels, and the run has 3"):
        train(Channels, DATA).evaluate((X, Y[:, [0, 2]]))


def test_single_labels_serve_a_multi_hot_run():
    np.savez("mixed.npz", x_train=X, y_train=Y, x_test=SINGLE[0], y_test=np.eye(3)[SINGLE[1]])
    runs = train(Channels, DATA, test_data=SINGLE), train(Channels, "mixed.npz")
    for figures in (runs[0].result, runs[1].result, runs[1].evaluate(SINGLE)):
        assert (figures["count"], figures["accuracy"]) == (9, 1)


def test_a_model_without_labels_takes_them_too():
    run = capsnet.train("vae", DATA, epochs=1, verbose=False, **SMALL["vae"])
    assert run.plot("reconstructions")[0].exists()
    assert run.export_embeddings(data=DATA).knn_accuracy is not None


def test_fine_tuning_finds_the_head(file):
    class Deferred(Channels):
        """Only a call of its loss settles the shape of its head."""

        def __init__(self, spec, options):
            super().__init__(spec, options)
            self.head = gluon.nn.Dense(len(spec.classes))

        def predict(self, x):
            return {"scores": self.head(x) * self.gain.data()}

    first = train(Deferred, DATA, lr=0.1)
    second = train(Deferred, file, init_from=first.path, lr=1e-9)
    np.testing.assert_allclose(second.model.gain.data().asnumpy(), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "data", "settings", "said"),
    [
        (Noisy, DATA, {}, "Noisy takes one class for each input"),
        (Noisy, SINGLE, {"top_k": 1}, "top_k is for a classifier with multi-hot"),
        (Noisy, SINGLE, {"test_data": DATA}, "row 0 of .* has 0 classes"),
        (Channels, DATA, {"top_k": 4}, "there are 3 classes"),
        (Channels, DATA, {"per_class": 2}, "Set fraction instead"),
        (Channels, DATA, {"balance": True}, "balance needs one class"),
        (Channels, multi_hot_images(9, sizes=(1, 1, 0)), {}, "row 2 of x has no class"),
    ],
)
def test_refusals(model, data, settings, said):
    with pytest.raises(InputError, match=said):
        train(model, data, **settings)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("y_train", "y_test", "said"),
    [(Y, Y[:, :2], "has 2 columns, but there are 3"), (np.arange(40) % 3, Y, "the other parts")],
)
def test_parts_whose_labels_do_not_go_together_are_refused(y_train, y_test, said):
    np.savez("odd.npz", x_train=X, y_train=y_train, x_test=X, y_test=y_test)
    with pytest.raises(InputError, match=said):
        train(Channels, "odd.npz")
