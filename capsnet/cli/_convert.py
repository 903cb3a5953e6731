"""`capsnet convert`."""

from typing import Any

import click

from capsnet.cli._flags import examples, image_size_flag, settings_of
from capsnet.errors import InputError


@click.command(
    epilog=examples(
        "convert photos/ photos.h5 --image-size 64",
        "convert scans.npz scans.h5 --set x_key=ct --set y_key=grade --set group=patient",
        "convert fashion-small fashion.tfrecord",
    )
)
@click.argument("source")
@click.argument("destination", metavar="DEST")
@image_size_flag
@click.option(
    "--set", "pairs", metavar="KEY=VALUE", multiple=True, help="How to read SOURCE. Repeatable."
)
def convert(source: str, destination: str, **flags: Any) -> None:
    """Write any data as one file that is quick to open.

    SOURCE is anything that --data takes. DEST ends in .h5, for HDF5 in Fuel's layout, or in
    .tfrecord. Parts, class names, row names and groups are kept.
    """
    from dataclasses import fields

    from capsnet import data
    from capsnet.formats._layout import Layout
    from capsnet.training._config._data_settings import DataSettings
    from capsnet.training._config._settings import _fill, suggest

    given = settings_of(**flags)
    readable = {field.name for field in (*fields(data.Reading), *fields(Layout))}
    known = readable & {field.name for field in fields(DataSettings)}
    for key in given:
        if key not in known:
            raise InputError(f"convert has no setting {key!r}. {suggest(key, known)}")
    reading = _fill(DataSettings, given).reading(verbose=True)
    summary, notes = data.convert(source, destination, reading=reading)
    for line in (*(f"Note: {note}" for note in notes), f"Wrote {summary}."):
        click.echo(line, err=True)
    click.echo(destination)
