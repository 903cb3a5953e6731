"""The group of all commands."""

import io
import sys

import click

from capsnet import __version__
from capsnet.cli._convert import convert
from capsnet.cli._embed import embed
from capsnet.cli._evaluate import evaluate
from capsnet.cli._exits import Commands
from capsnet.cli._flags import MODELS_HELP, examples
from capsnet.cli._info import info
from capsnet.cli._plot import plot
from capsnet.cli._predict import predict
from capsnet.cli._train import train


@click.group(
    cls=Commands,
    commands=[train, evaluate, predict, embed, plot, convert, info],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=f"{MODELS_HELP}\n\n{examples('train', 'train --help', 'info --model capsnet')}",
)
@click.version_option(__version__, prog_name="capsnet", message="%(prog)s %(version)s")
def main() -> None:
    """Train capsule networks, Bayesian networks, VAEs and attention models, and use them."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class or a path may have letters that the console's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
