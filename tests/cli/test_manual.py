"""The manual's examples run, its own Model gets every command, and its tables are true."""

import json
import re
import shlex
import shutil
import sys
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import capsnet
from capsnet.bayes import DVI
from capsnet.capsules import CNN, CapsNet, EfficientCapsNet, MSCapsNet
from capsnet.export import _events
from capsnet.training._config._files import read_config
from capsnet.training._config._settings import Settings, resolve
from tests.cli.running import capsnet_command
from tests.data.tables import CLEAN
from tests.manual import blocks, executed, text_of
from tests.training.helpers import (
    CLASSES,
    TINY,
    UNDRAWN,
    same_arrays,
    save_toy,
    toy_images,
    weights_of,
)

MODELS = CapsNet, MSCapsNet, EfficientCapsNet, CNN
MINE = ("--model", "my_model:Perceptron")


@pytest.fixture(autouse=True)
def _beside_my_model(tmp_path, monkeypatch, blank_charts):
    monkeypatch.setattr(_events, "is_installed", lambda: False)
    monkeypatch.chdir(tmp_path)
    Path("my_model.py").write_text(blocks("models.md", "python")[0])
    yield
    sys.modules.pop("my_model", None)


def test_the_layers_example():
    assert executed(blocks("capsule-layers.md", "python")[0])["lengths"].shape == (6, 3)


def test_the_matrix_capsules_example():
    assert executed(blocks("matrix-capsules.md", "python")[0])["loss"].shape == (4,)


@pytest.fixture
def _quick_defaults(monkeypatch):
    """Lets the pages' commands run as they stand, on tiny nets and few rows."""
    few = UNDRAWN | {"epochs": 1, "max_steps": 1, "max_valid_steps": 1, "passes": 1}
    monkeypatch.setattr(CapsNet, "defaults", TINY | few | {"batch_size": 100, "strides": 3})
    monkeypatch.setattr(DVI, "defaults", few | {"hidden": 3})
    monkeypatch.setattr(DVI, "defaults_for", capsnet.Model.defaults_for)


def run_commands(page):
    """Gives what the last one printed."""
    for line in "".join(blocks(page, "sh")).splitlines():
        printed = capsnet_command(*shlex.split(line, comments=True)[1:]).stdout
    return printed


@pytest.mark.usefixtures("_quick_defaults")
def test_the_commands_and_reading_a_checkpoint():
    save_toy("mine.npz")
    shutil.copy(CLEAN, "houses.csv")
    Path("photos").mkdir()
    for path in ("shoe.png", "photos/a.png"):
        Image.fromarray(toy_images(1)[0][0]).save(path)
    run_commands("training.md")
    assert len(Path("answers.csv").read_text().splitlines()) == 3
    [example] = blocks("formats.md", "python")
    names = executed(example)
    assert names["classes"] == list(CLASSES)
    assert same_arrays(names["weights"], weights_of(capsnet.load("runs/mine")))
    with h5py.File("runs/mine/last.h5") as file:
        stored = [*file, *file.attrs]
    for name in (*stored, *(path.name for path in Path("runs/mine").glob("*.[hjl]*"))):
        assert f"`{name}" in text_of("formats.md")


@pytest.mark.usefixtures("_quick_defaults")
def test_the_commands_for_long_runs():
    np.savez("mine.npz", *toy_images(12))
    run_commands("long-runs.md")
    assert capsnet.load("runs/long").settings["epochs"] == 30


@pytest.mark.usefixtures("_quick_defaults")
def test_the_python_example():
    names = executed(blocks("training.md", "python")[0])
    assert set(names["names"]) <= {"0", "1", "2"}
    assert names["vectors"].shape == (5, TINY["class_dim"])


def test_the_settings_file_example():
    Path("a.toml").write_text(blocks("training.md", "toml")[0])
    settings, options = resolve(CapsNet, read_config(Path("a.toml")))
    assert (settings.milestones, options.types) == ((10, 15), 16)


def test_the_commands_for_your_own_model():
    printed = run_commands("models.md")
    assert float(re.search(r"accuracy +([\d.]+)%", printed)[1]) > 50


def test_your_own_model_gets_every_command():
    save_toy("toy.npz")
    trained = capsnet_command("train", *MINE, "--data", "toy.npz", "--batch-size", 5).stdout
    run = "runs/perceptron-1"
    assert f"capsnet evaluate {run} --model my_model:Perceptron" in trained
    assert json.loads(capsnet_command("evaluate", run, *MINE, "--json").stdout)["accuracy"] == 1
    assert "toy.npz[1],dog," in capsnet_command("predict", run, "toy.npz", *MINE).stdout
    assert "examples.png" in capsnet_command("plot", run, *MINE).stdout
    assert capsnet_command("train", "--config", f"{run}/config.json", *MINE).stdout == (
        trained.replace("perceptron-1", "perceptron-2")
    )


def test_your_own_model_through_the_api():
    perceptron = executed(Path("my_model.py").read_text())["Perceptron"]
    x, y = toy_images(30)
    run = capsnet.train(perceptron, (x, y), hidden=7, batch_size=3, lr=0.003)
    loaded = capsnet.load(run.path, perceptron)
    assert len(loaded.history) == 5
    assert loaded.predict(x)["prediction"].tolist() == y.tolist()
    assert loaded.embed(x).shape == (30, 7)


@pytest.mark.parametrize(
    "command",
    ["evaluate run", "predict run toy.npz", "plot run/last.h5", "train --config run/config.json"],
)
def test_opening_a_file_never_imports_the_code_that_it_names(command):
    capsnet_command("train", *MINE, "--data", save_toy("toy.npz"), "--out", "run", "--epochs", 1)
    del sys.modules["my_model"]
    assert "name it again with --model" in capsnet_command(*command.split(), status=2).stderr
    assert "my_model" not in sys.modules


def test_the_pages_name_each_setting_and_their_tables_are_true():
    text = "".join(map(text_of, ("training.md", "data.md", "tables.md", "long-runs.md")))
    for field in fields(Settings):
        assert f"`{field.name}`" in text
        default = json.dumps(field.default).strip('"').replace("null", "none")
        for row in re.findall(rf"(?m)^\| `{field.name}` \| (`.*` \| .*)", text):
            assert row.startswith(f"`{default}` | {field.metadata['help']}")


def test_the_pages_explain_each_public_member():
    run = capsnet.train(data=toy_images(12), **TINY | {"epochs": 1})
    for page, names in [
        ("training.md", dir(run)),
        ("models.md", [*vars(capsnet.Model), *vars(run.model.spec)]),
    ]:
        for name in names:
            assert name.startswith("_") or re.search(rf"`{name}[`(]", text_of(page)), name


@pytest.mark.parametrize("model", MODELS)
def test_the_manual_gives_the_models_training_defaults(model):
    for key, value in model.defaults.items():
        assert f"`{key}={value}`" in text_of("capsules.md")
