import re

import capsnet as mx
from tests.manual import blocks, executed, text_of


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    executed("\n".join(blocks("framework.md", "python")))
    assert (tmp_path / "net.params").exists()


def test_the_ops_that_the_page_lists_exist():
    rows = re.findall(r"^\| `nd`,.*?\|(.*)", text_of("framework.md"), re.MULTILINE)
    names = " ".join(re.findall(r"`([\w ]+)`", " ".join(rows))).split()
    assert len(names) > 50
    assert set(names) <= set(mx.nd.__all__)
