"""The pages of the four families are true to the code, and their commands and examples work."""

import json
import re
import shlex
from dataclasses import fields
from importlib import import_module
from pkgutil import resolve_name

import pytest

from capsnet.api import _MODELS
from capsnet.cli import main
from capsnet.cli._flags import settings_of
from capsnet.training._config._settings import resolve
from tests.manual import blocks, executed, text_of

PAGES = {
    "capsnet.capsules": ("capsules.md", "capsule-layers.md", "matrix-capsules.md"),
    "capsnet.bayes": ("bayes.md",),
    "capsnet.vae": ("vae.md",),
    "capsnet.attention": ("attention.md",),
}
EVERY_PAGE = [*(page for pages in PAGES.values() for page in pages), "gpu.md"]


def text_for(package):
    return "".join(map(text_of, PAGES[package]))


@pytest.mark.parametrize("name", _MODELS)
def test_each_setting_is_listed_with_its_default_and_its_help(name):
    model, text = resolve_name(_MODELS[name].home), text_for(_MODELS[name].package)
    for field in fields(model.Options):
        default = json.dumps(field.default).strip('"').replace("null", "none")
        if (name, field.name) != ("conv-vae", "hidden"):  # its default follows the data
            assert f"| `{field.name}` | `{default}` | {field.metadata['help']}" in text


@pytest.mark.parametrize("package", PAGES)
def test_every_public_name_is_explained(package):
    assert [name for name in import_module(package).__all__ if name not in text_for(package)] == []


def test_the_example_of_the_soft_crop():
    assert executed(*blocks("attention.md", "python"))["location"].shape == (1, 2)


def test_the_example_on_cupy_arrays(standin):
    with standin.recording(last_blocks=0) as launches:  # simulating them would take a minute
        names = executed(blocks("gpu.md", "python")[1])
    assert launches
    assert (names["gu"].shape, names["gweight"].shape) == (names["u"].shape, names["weight"].shape)


def commands_of(page):
    """The `capsnet` commands in the page's blocks and in its text, each as its words."""
    lines = "".join(blocks(page, "sh")).splitlines()
    lines += re.findall(r"`(capsnet \w+ [^`]+)`", text_of(page))
    commands = (shlex.split(line, comments=True) for line in lines)
    return [words[words.index("capsnet") + 1 :] for words in commands if "capsnet" in words[:2]]


@pytest.mark.parametrize("page", [page for page in EVERY_PAGE if page != "capsule-layers.md"])
def test_the_commands_have_real_flags_models_and_settings(page):
    commands, model = commands_of(page), "capsnet"
    assert commands
    for name, *words in commands:
        if {"NAME", "KEY=VALUE"} & {*words}:
            continue
        flags = main.commands[name].make_context(name, words).params
        model = flags.get("model") or model  # later commands open the run of the last one
        resolve(resolve_name(_MODELS[model].home), settings_of(flags.get("pairs", ())))
