"""Runs the commands in this process."""

import shlex

import click
from click.testing import CliRunner

from capsnet.api import _choose_model
from capsnet.cli import main
from capsnet.cli._flags import settings_of
from capsnet.training._config._settings import resolve
from tests.training.helpers import TINY

TINY_FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]


def capsnet_command(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), "", catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def check_usage(line):
    """Parses a command line, and checks its settings, without running it."""
    _, name, *words = (word for word in shlex.split(line, comments=True) if word != "--help")
    flags = main.commands[name].make_context(name, words, click.Context(main)).params
    model = _choose_model(flags.get("model") or "capsnet")[1]
    resolve(model, settings_of(flags.get("pairs", ())))
