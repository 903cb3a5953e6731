import inspect
import re
from importlib import import_module

import pytest

from tests.manual import blocks, executed, text_of

MODULES = [
    *("nd", "nd.random", "random", "autograd", "image", "io", "init", "optimizer", "lr_scheduler"),
    *("metric", "gluon", "gluon.nn", "gluon.rnn", "gluon.loss", "gluon.utils", "gluon.data"),
    *("gluon.data.vision", "gluon.data.vision.transforms"),
]


def test_the_frameworks_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    executed("\n".join(blocks("framework.md", "python")))
    assert (tmp_path / "net.params").exists()


def test_the_mxnet_example_runs(capsys):
    executed(*blocks("mxnet.md", "python"))
    assert "BatchNorm" in capsys.readouterr().out


@pytest.mark.parametrize("name", MODULES)
def test_the_pages_list_what_a_module_has_and_no_more(name):
    there_is = text_of("mxnet.md").partition("## What is left out")[0]
    tables = there_is + text_of("framework.md")
    rows = " ".join(re.findall(rf"^\| `{name}`[^|`]*\|(.*)", tables, re.MULTILINE))
    listed = set(" ".join(re.findall(r"`([A-Za-z][\w ]+)`", rows)).split())
    module = import_module(f"capsnet.{name}")
    assert listed - set(module.__all__) == set()
    unlisted = {each for each in module.__all__ if re.sub("[13]D", "2D", each) not in listed}
    assert {each for each in unlisted if not _is_covered(module, each)} == set()


def _is_covered(module, name):
    """By a pattern, or by a row of its own."""
    return name.startswith(("broadcast_", "elemwise_")) or inspect.ismodule(getattr(module, name))
