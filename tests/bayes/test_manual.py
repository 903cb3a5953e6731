"""The examples in docs/bayes.md run, and its tables are true."""

import json
from dataclasses import fields

import pytest

import capsnet
from capsnet import bayes
from tests.bayes.helpers import assert_close
from tests.manual import blocks, executed, text_of


def test_the_examples():
    capsnet.random.seed(0)
    names = executed("\n".join(blocks("bayes.md", "python")))
    answers = names["answers"]
    assert (answers["mean"] - capsnet.nd.sin(names["x"])).abs().mean() < 0.1
    assert 0.08 < answers["std"].mean() < 0.25
    assert_close(names["same_outputs"], names["outputs"], atol=1e-6)
    assert names["draws"].shape == (10, 200, 2)
    assert names["kl"].asscalar() == 0


@pytest.mark.parametrize("model", [bayes.DVI, bayes.DVICNN])
def test_the_tables_list_each_setting_with_its_default(model):
    text = text_of("bayes.md")
    for field in fields(model.Options):
        default = json.dumps(field.default).strip('"').replace("null", "none")
        assert f"| `{field.name}` | `{default}` | {field.metadata['help']}" in text
    for key, value in model.defaults.items():
        assert f"`{key}={value}`" in text


def test_every_public_name_is_explained():
    assert [name for name in bayes.__all__ if name not in text_of("bayes.md")] == []
