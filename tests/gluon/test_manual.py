import re
from pathlib import Path

import capsnet as mx

PAGE = (Path(__file__).parents[2] / "docs" / "framework.md").read_text(encoding="utf-8")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {})
    assert (tmp_path / "net.params").exists()


def test_the_ops_that_the_page_lists_exist():
    rows = re.findall(r"^\| `nd`,.*?\|(.*)", PAGE, re.MULTILINE)
    names = " ".join(re.findall(r"`([\w ]+)`", " ".join(rows))).split()
    assert len(names) > 50
    assert set(names) <= set(mx.nd.__all__)
