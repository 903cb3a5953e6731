"""The pages of the four families are true to the code, and their commands and examples work."""

import json
from dataclasses import fields
from importlib import import_module
from pkgutil import resolve_name

import pytest

from capsnet.api import _MODELS
from tests.manual import blocks, executed, text_of

PAGES = {
    "capsnet.capsules": ("capsules.md", "capsule-layers.md", "matrix-capsules.md"),
    "capsnet.bayes": ("bayes.md",),
    "capsnet.vae": ("vae.md",),
    "capsnet.attention": ("attention.md",),
}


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
