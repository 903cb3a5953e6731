"""The manual's examples run, its own Model gets every command, and its tables are true."""

import json
import re
import shlex
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import capsnet
from capsnet.capsules import CNN, CapsNet, EfficientCapsNet, MSCapsNet
from capsnet.training._config._files import read_config
from capsnet.training._config._settings import Settings, resolve
from tests.cli.running import capsnet_command
from tests.manual import blocks, executed, text_of
from tests.training.helpers import save_toy, toy_images

MODELS = CapsNet, MSCapsNet, EfficientCapsNet, CNN
MINE = ("--model", "my_model:Perceptron")


@pytest.fixture(autouse=True)
def _beside_my_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_model.py").write_text(blocks("models.md", "python")[0])
    yield
    sys.modules.pop("my_model", None)


def test_the_layers_example():
    assert executed(blocks("capsule-layers.md", "python")[0])["lengths"].shape == (6, 3)


def test_the_matrix_capsules_example():
    assert executed(blocks("matrix-capsules.md", "python")[0])["loss"].shape == (4,)


def test_the_python_example():
    names = executed(blocks("training.md", "python")[0])
    assert set(names["names"]) <= {"0", "1", "2"}
    assert names["vectors"].shape == (5, 16)


def test_the_settings_file_example():
    Path("a.toml").write_text(blocks("training.md", "toml")[0])
    settings, options = resolve(CapsNet, read_config(Path("a.toml")))
    assert (settings.milestones, options.types) == ((10, 15), 16)


def test_the_commands_for_your_own_model():
    for line in blocks("models.md", "sh")[0].splitlines():
        printed = capsnet_command(*shlex.split(line)[1:]).stdout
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


@pytest.mark.parametrize(
    ("pages", "holder"),
    [
        (("training.md", "data.md", "tables.md", "long-runs.md"), Settings),
        *((("capsules.md",), model.Options) for model in MODELS),
    ],
)
def test_the_tables_list_each_setting_with_its_default(pages, holder):
    text = "".join(map(text_of, pages))
    for field in fields(holder):
        default = json.dumps(field.default).strip('"').replace("null", "none")
        assert f"| `{field.name}` | `{default}` | {field.metadata['help']}" in text


@pytest.mark.parametrize("model", MODELS)
def test_the_manual_gives_the_models_training_defaults(model):
    for key, value in model.defaults.items():
        assert f"`{key}={value}`" in text_of("capsules.md")
