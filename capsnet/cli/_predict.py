"""`capsnet predict`."""

import sys
from pathlib import Path
from typing import Any

import click

from capsnet._text import printable
from capsnet.cli._flags import examples, load_run, model_flags


@click.command(
    epilog=examples(
        "predict runs/capsnet-1 shoe.png",
        "predict runs/capsnet-1 photos/ --out answers.csv",
        "predict runs/dvi-1 new-houses.csv --level 0.95",
    )
)
@click.argument("run")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", metavar="FILE.csv", help="Write the table here, not to stdout.")
@click.option(
    "--level", type=float, metavar="P", help="Regression: the intervals' probability, such as 0.9."
)
@model_flags
def predict(run: str, inputs: tuple[str, ...], out: str | None, **flags: Any) -> None:
    """Predict for new inputs, as a CSV table.

    An INPUT is a table, an image file, a folder of images, or a NumPy, HDF5 or TFRecord file.
    """
    from capsnet.export import _predictions

    loaded = load_run(run, flags)
    if out:
        own = filter(None, (loaded.settings["data"], loaded.settings["test_data"]))
        _predictions.check_destination(Path(out), [*inputs, *own])
    names, outputs = loaded.predict_files(inputs)
    table = _predictions.as_csv(names, outputs, loaded.classes, loaded.targets)
    if out:
        _predictions.save_csv(Path(out), table)
        click.echo(out)
    else:
        click.echo(_on_screen(table) if sys.stdout.isatty() else table, nl=False)


def _on_screen(table: bytes) -> str:
    """A CSV table for a terminal, which an id or a class must not send commands to."""
    return "\n".join(map(printable, table.decode().split("\n")))
