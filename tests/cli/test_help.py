"""The help, and the list of a model's settings."""

import json
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass

import pytest

import capsnet
from capsnet.api import _MODELS, _choose_model
from capsnet.cli import main
from capsnet.data._open import _NAMES
from capsnet.model import setting
from capsnet.training._config._settings import flatten, resolve
from tests.cli.running import capsnet_command, check_usage


def settings_of(model):
    return json.loads(capsnet_command("info", "--model", model, "--json").stdout)["settings"]


def test_help_names_the_models_and_imports_little():
    command = [sys.executable, "-X", "importtime", "-m", "capsnet", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    for name, model in _MODELS.items():
        assert re.search(rf" {name} +{re.escape(model.summary)}", result.stdout)
    after_site = result.stderr.rpartition("| site\n")[2]
    imported = {line.rpartition(" ")[2].partition(".")[0] for line in after_site.splitlines()}
    # importtime also lists a failed try, such as that of `copy` for Jython's "org".
    assert imported - sys.stdlib_module_names - {"org"} == {"capsnet", "click"}


def test_the_help_of_train_names_every_data_set():
    listed = capsnet_command("train", "--help").stdout.split("Data sets:")[1].split("Examples")[0]
    assert {name.removesuffix("-video") for name in _NAMES} <= set(re.findall(r"[\w-]+", listed))


@pytest.mark.parametrize("command", [[], *([name] for name in main.commands)], ids=str)
def test_each_help_has_examples_that_parse(command):
    lines = capsnet_command(*command, "--help").stdout.split("Examples:\n")[1].splitlines()
    assert lines
    for line in lines:
        assert shlex.split(line)[: 1 + len(command)] == ["capsnet", *command]
        check_usage(line)


@pytest.mark.parametrize("model", _MODELS)
def test_info_explains_each_setting_and_shows_defaults_as_they_are_typed(model):
    listed = settings_of(model)
    assert all(each["help"] for each in listed.values())
    text = capsnet_command("info", "--model", model).stdout
    typed = {name: value.strip('"') for name, value in re.findall(r"(?m)^  (\w+) +(\S+)", text)}
    parsed = flatten(*resolve(_choose_model(model)[1], typed))
    assert typed.keys() == parsed.keys()
    assert json.loads(json.dumps(parsed)) == {k: each["default"] for k, each in listed.items()}


class Choosy(capsnet.Model):
    @dataclass
    class Options:
        width: int = setting(3, "units", minimum=1)
        bare: bool = False

    defaults = {"epochs": 7}  # noqa: RUF012

    @classmethod
    def defaults_for(cls, spec, given):
        return {"batch_size": spec.shape[1], "lr": 0.5}


def test_info_gives_a_models_own_defaults_and_marks_those_that_follow_the_data(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    listed = settings_of("mine:Choosy")
    assert listed["width"] == {
        "group": "model",
        "default": 3,
        "follows_data": False,
        "help": "units",
        "accepts": "a whole number, at least 1",
        "choices": None,
    }
    assert [listed[name]["default"] for name in ("epochs", "lr", "batch_size")] == [7, 0.5, 28]
    assert [name for name in listed if listed[name]["follows_data"]] == ["batch_size"]
    assert (listed["optimizer"]["choices"], listed["x_key"]["group"]) == (["adam", "sgd"], "data")
    text = capsnet_command("info", "--model", "mine:Choosy").stdout
    assert re.search(r"batch_size +28 \* +rows per step", text)
    assert text.endswith("is shown for 1,800 grey images of 28x28.\n")
