"""`capsnet convert`."""

from typing import Any

import click

from capsnet._text import suggest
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
    from capsnet import data
    from capsnet.data._keywords import KEYWORDS
    from capsnet.training._config._data_settings import DataSettings
    from capsnet.training._config._settings import fill

    given = settings_of(**flags)
    for key in given:
        if key not in KEYWORDS:
            raise InputError(f"convert has no setting {key!r}. {suggest(key, KEYWORDS)}")
    parsed = fill(DataSettings, given)
    done = data.convert(source, destination, **{key: getattr(parsed, key) for key in given})
    click.echo(done, err=True)
    click.echo(destination)
