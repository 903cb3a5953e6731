"""`capsnet plot`."""

from typing import Any

import click

from capsnet.cli._flags import examples, load_run, model_flags


@click.command(
    epilog=examples("plot runs/capsnet-1", "plot runs/capsnet-1 confusion --out pictures")
)
@click.argument("run")
@click.argument("kinds", metavar="[KIND]...", nargs=-1)
@click.option(
    "--out", metavar="DIR", help="Where the files go; by default RUN, or RUN/plots/<data>."
)
@click.option("--data", metavar="NAME|PATH", help="Draw other data than the run's own.")
@model_flags
def plot(run: str, kinds: tuple[str, ...], out: str | None, data: str | None, **flags: Any) -> None:
    """Draw a run's figures, and write its report.html.

    A KIND is report, curves, confusion, mistakes, calibration, fit, predicted, or one of the
    model's own, such as reconstructions, perturbations, couplings, samples or glimpses. By default
    all.
    """
    for path in load_run(run, flags).plot(*kinds, out=out, data=data):
        click.echo(path)
