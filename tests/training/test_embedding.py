"""`capsnet embed` and `Run.export_embeddings`, for every model and on any data."""

import json
import shlex
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import capsnet
from capsnet import InputError, RunError, nd
from capsnet.api import _MODELS
from capsnet.capsules import CapsNet
from capsnet.export._embeddings import rows
from tests.cli.running import capsnet_command
from tests.export.embeddings.helpers import cells_of, contents, metadata, stored
from tests.manual import blocks, executed
from tests.small_models import SMALL, small_data
from tests.training.helpers import CLASSES, TINY, UNDRAWN, save_toy, toy_images
from tests.training.test_on_gpu import Normalised

X, Y = toy_images(7, seed=1)


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rows, "_MOST_ROWS_AT_ONCE", 4)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capsules")
    data = save_toy(folder / "toy.npz")
    return capsnet.train("capsnet", data, folder / "run", verbose=False, **TINY).path


@pytest.fixture
def run(path):
    return capsnet.load(path, batch_size=3, device="cpu", verbose=False)


def train(model, data, **settings):
    settings = SMALL.get(model, {}) | UNDRAWN | {"epochs": 1, "device": "cpu"} | settings
    return capsnet.train(model, data, verbose=False, **settings)


def exported(run, **options):
    return stored(run.export_embeddings("out", **options).path)


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, equal_nan=False, strict=True)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in _MODELS),
        ("dvi", {"inference": "mean"}),
        ("dvi", {"inference": "sampling", "eval_samples": 3}),
        ("vae", {"binarize": "dynamic"}),
    ],
    ids=str,
)
def test_a_model_exports_what_it_embeds_and_predicts(name, settings):
    run = train(name, small_data(name, 20), **settings)
    x, y = small_data(name, 11, seed=1)
    labelled, predicted = exported(run, data=(x, y)), run.predict(x)
    assert_close(labelled["vectors"], run.embed(x))
    if run.targets:
        assert_close(labelled["predictions"], predicted["mean"])
        assert_close(labelled["labels"], y)
    else:
        assert labelled["classes"][labelled["labels"]].tolist() == list(map(str, y))
        np.testing.assert_array_equal(labelled.get("predictions"), predicted.get("prediction"))
    first = contents(Path("out"))
    exported(run, data=(x, y))
    assert contents(Path("out")) == first

    np.save("bare.npy", x)
    bare = exported(run, data="bare.npy")
    assert "labels" not in bare
    assert np.array_equal(bare["vectors"], labelled["vectors"])


def test_the_command_writes_into_the_run_and_says_what_it_did(path):
    printed = capsnet_command("embed", path / "best.h5").stdout
    folder = path / "embeddings"
    assert set(contents(folder)) == {
        *("embeddings.h5", "index.html", "projector_config.pbtxt"),
        *("vectors.tsv", "metadata.tsv", "sprite.png"),
    }
    assert "the 7 test rows" in printed
    assert "5-nearest-neighbour accuracy" in printed
    assert np.array_equal(cells_of(folder / "sprite.png", 10, 13)[:7], X)
    assert [row["label"] for row in metadata(folder)] == [CLASSES[label] for label in Y]


def test_the_printed_command_can_be_pasted(path):
    printed = capsnet_command("embed", path, "--out=-it's $here").stdout
    assert shlex.split(printed.splitlines()[-1]) == ["tensorboard", "--logdir", "./-it's $here"]


def test_vectors_and_predictions_come_from_one_pass(run):
    with mock.patch.object(CapsNet, "forward", autospec=True, side_effect=CapsNet.forward) as spy:
        exported(run)
    assert [len(call.args[1]) for call in spy.call_args_list] == [3, 3, 1]


def test_only_the_true_capsule_depends_on_the_labels(run):
    capsules = run.model(nd.array(X.transpose(0, 3, 1, 2) / 255)).asnumpy()
    lengths, each = np.linalg.norm(capsules, axis=2), np.arange(7)
    for y in (Y, (Y + 1) % 3):
        wanted = {
            "predicted": capsules[each, lengths.argmax(axis=1)],
            "all": capsules.reshape(7, -1),
            "true": capsules[each, y],
        }
        for capsule, vectors in wanted.items():
            got = exported(run, data=(X, np.array(CLASSES)[y]), capsule=capsule)
            assert_close(got["vectors"], vectors)
            assert_close(got["confidence"], lengths.max(axis=1))
            assert got["label_informed"] == (capsule == "true")
        mistakes = [row["mistake"] == "yes" for row in metadata(Path("out"))]
        assert mistakes == (lengths.argmax(axis=1) != y).tolist()


def test_the_true_capsule_is_marked_in_every_output(path):
    flags = ["--out", "out", "--format", "npz,jsonl", "--format", "mxnet"]
    assert "informed" not in capsnet_command("embed", path, *flags).stdout
    printed = capsnet_command("embed", path, *flags, "--capsule", "true").stdout
    assert "Label-informed 5-nearest-neighbour accuracy" in printed
    files = contents(Path("out"))
    assert {name for name in files if "vectors.nd" in name} == {"label-informed-vectors.nd"}
    assert b"Label-informed: each row" in files["index.html"]
    assert b'"label-informed embeddings"' in files["projector_config.pbtxt"]
    assert all(json.loads(row)["label_informed"] for row in files["embeddings.jsonl"].splitlines())
    assert {row["label_informed"] for row in metadata(Path("out"))} == {"yes"}
    with np.load("out/embeddings.npz") as archive:
        assert archive["label_informed"]


def test_the_parts_keep_their_rows_numbers_in_the_source(run):
    trained, held = (exported(run, part=part) for part in ("train", "valid"))
    assert sorted([*trained["ids"], *held["ids"]]) == list(range(50))
    assert_close(held["vectors"], run.embed(toy_images(50)[0][held["ids"]]))


def test_a_run_on_arrays_embeds_the_rows_that_it_held_out():
    x, y = toy_images(30)
    run = train("capsnet", (x, y))
    got = exported(run)
    assert len(got["ids"]) == run.result["count"]
    assert_close(got["vectors"], run.embed(x[got["ids"]]))


def test_labels_that_the_run_does_not_know_are_kept(run):
    names = np.array(["ant", "dog", "yak"])[Y]
    got = exported(run, data=(X, names))
    assert got["classes"][got["labels"]].tolist() == names.tolist()
    assert np.array_equal(got["predictions"], run.predict(X)["prediction"])
    with pytest.raises(InputError, match="no capsule for the class 'yak'"):
        exported(run, data=(X, names), capsule="true")


def test_a_flat_folder_is_named_by_its_files(path):
    names = ["0 =1+1.png", '1 "a"\tb\n.png', "2 猫.png"]
    Path("photos").mkdir()
    for name, image in zip(names, X, strict=False):
        Image.fromarray(image).save(Path("photos", name))
    printed = capsnet_command("embed", path, "--data", "photos", "--out", "out").stdout
    assert "accuracy" not in printed
    assert stored(Path("out"))["ids"].tolist() == names
    assert len(metadata(Path("out"))) == 3
    assert np.array_equal(cells_of("out/sprite.png", 10, 13)[:3], X[:3])
    refused = capsnet_command("embed", path, "--data", "photos", "--capsule", "true", status=2)
    assert "needs a label for each row" in refused.stderr


def test_thumbnails_are_plain_pixels_when_the_model_sees_normalised_ones():
    run = train("capsnet", toy_images(20), normalize=True)
    assert_close(exported(run, data=(X, Y))["vectors"], run.embed(X))
    assert np.array_equal(cells_of("out/sprite.png", 10, 13)[:7], X)


def test_a_table_with_one_target_or_without_it():
    Path("a.csv").write_text("a,price\n" + "".join(f"{i},{1e6 + i / 3}\n" for i in range(40)))
    Path("new.csv").write_text("a\n1\n2\n")
    run = train("dvi", "a.csv", target="price")
    assert "R²" in str(run.export_embeddings("out", part="train"))
    assert list(metadata(Path("out"))[0]) == ["label", "prediction", "id"]
    got = exported(run, data="new.csv")
    assert "labels" not in got
    assert np.array_equal(got["predictions"], run.predict_files(["new.csv"])[1]["mean"])
    with pytest.raises(InputError, match="a vector for each class"):
        exported(run, capsule="all")


def test_a_subclass_is_asked_for_its_own_embedding(path):
    class Lengths(CapsNet):
        def embed(self, x):
            return self.predict(x)["scores"]

    run = capsnet.load(path, Lengths, verbose=False)
    assert_close(exported(run)["vectors"], run.predict(X)["scores"])


def test_a_models_slip_is_named_and_leaves_nothing(monkeypatch):
    run = train(Normalised, toy_images(20), batch_size=6)
    with pytest.raises(InputError, match="needs a method embed"):
        exported(run)
    monkeypatch.setattr(Normalised, "embed", lambda self, x: x)
    with pytest.raises(InputError, match="a vector per row"):
        exported(run)
    monkeypatch.setattr(Normalised, "embed", lambda self, x: 1 / x.flatten())
    x = X | 1
    x[6] = 0
    with pytest.raises(RunError, match="infinity for row 6"):
        exported(run, data=(x, Y))
    assert not Path("out").exists()


def test_a_gpu_gives_the_same_export(cupy, path, run):
    wanted = exported(run)
    got = exported(capsnet.load(path, device="gpu", batch_size=3, verbose=False))
    assert_close(got["vectors"], wanted["vectors"])
    arrays = map(cupy.asarray, (wanted["vectors"], Y, X))
    capsnet.export.embeddings(next(arrays), "out", *arrays)
    assert np.array_equal(stored(Path("out"))["vectors"], wanted["vectors"])
    assert np.array_equal(cells_of("out/sprite.png", 10, 13)[:7], X)


def test_the_manuals_example():
    assert executed(blocks("embeddings.md", "python")[0])["done"].knn_accuracy > 0.9
