"""`capsnet embed`."""

import shlex
from typing import Any

import click

from capsnet._text import as_argument, printable
from capsnet.cli._flags import examples, load_run, model_flags


@click.command(
    epilog=examples(
        "embed runs/capsnet-1",
        "embed runs/capsnet-1 --part train --capsule all --format npz",
        "embed runs/vae-1 --data photos/ --out photo-map --projection tsne",
    )
)
@click.argument("run")
@click.option("--data", metavar="NAME|PATH", help="Other data than the run's, with labels or not.")
@click.option(
    "--part",
    type=click.Choice(["train", "valid", "test"]),
    help="By default the test part, or else the validation part, or else all rows.",
)
@click.option("--out", metavar="DIR", help="Where the files go; by default RUN/embeddings.")
@click.option(
    "--capsule",
    type=click.Choice(["predicted", "all", "true"]),
    default="predicted",
    help="A capsule net's vector: by default the predicted class's capsule. The true class's is "
    "label-informed, and is marked so.",
)
@click.option(
    "--format",
    "formats",
    metavar="npz|jsonl|mxnet",
    multiple=True,
    help="Write these files too. Repeatable.",
)
@click.option(
    "--projection",
    metavar="pca|tsne|umap",
    default="pca",
    help="How index.html places the points; by default pca.",
)
@model_flags
def embed(run: str, out: str | None, **flags: Any) -> None:
    """Export a vector for each row, and a page to explore them.

    The folder gets embeddings.h5, index.html and the files of TensorBoard's projector, in place of
    an earlier export. With labels, this also prints the nearest-neighbour accuracy.
    """
    asked = {name: flags.pop(name) for name in ("data", "part", "capsule", "formats", "projection")}
    done = load_run(run, flags).export_embeddings(out, **asked)
    steps = [
        f"Open {done.path / 'index.html'}, or TensorBoard's tab Projector:",
        f"  tensorboard --logdir {shlex.quote(as_argument(done.path))}",
    ]
    for line in [*done._lines(), "", *steps]:
        click.echo(printable(line))
