"""Runs the commands in this process."""

from click.testing import CliRunner

from capsnet.cli import main
from tests.training.helpers import TINY

TINY_FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]


def capsnet_command(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), "", catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
