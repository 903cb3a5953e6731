"""Follows a page of the manual from top to bottom, with small models."""

import re
import shlex

from capsnet.data import _open
from capsnet.data._part import Part
from capsnet.data._source import Source
from tests.cli.running import TINY_FLAGS, capsnet_command
from tests.manual import executed, text_of
from tests.training.helpers import toy_images

_BRIEFLY = "--epochs", 1, "--set", "max_steps=1", "--set", "max_valid_steps=1"
_UNDRAWN = "--set", "report=false", "--set", "tensorboard=false"
_COMMAND = re.compile(r"^(?:srun |mpiexec -n \d+ )?capsnet (.*)", re.MULTILINE)


def follow(page):
    """Runs its commands, less any launcher, and its Python. Gives their output and its names."""
    printed, names = [], {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", text_of(page), re.DOTALL):
        assert language in ("python", "sh")
        if language == "python":
            names |= executed(code)
        for line in _COMMAND.findall(code):
            printed.append(capsnet_command(*_small(shlex.split(line, comments=True))).output)
    return printed, names


def _small(words):
    if words[0] != "train" or "--resume" in words:
        return words
    return *words, *_BRIEFLY, *(_UNDRAWN if "--target" in words else TINY_FLAGS)


def stand_in_for_named_sets(monkeypatch):
    """Every official set, and the bundled one, becomes 36 grey images of three classes."""
    x, y = toy_images(36, size=(28, 28))
    rows = Part(x[:, None, ..., 0], y)
    source = Source("mnist", rows.take(slice(30)), None, rows.take(slice(30, None)), tuple("012"))
    monkeypatch.setattr(_open, "open_named", lambda name: source)
    monkeypatch.setattr(_open, "open_store", lambda *arguments: source)
