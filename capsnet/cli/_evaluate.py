"""`capsnet evaluate`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

from capsnet._text import printable
from capsnet.cli._flags import (
    examples,
    json_flag,
    load_run,
    model_flags,
)


@click.command(
    epilog=examples("evaluate runs/capsnet-1", "evaluate runs/capsnet-1 --data new.npz --json")
)
@click.argument("run")
@click.option("--data", metavar="NAME|PATH", help="Other data than the run's own.")
@json_flag
@model_flags
def evaluate(run: str, data: str | None, as_json: bool, **flags: Any) -> None:
    """Measure a run on its test data, or on other data.

    RUN is a run's folder or one of its .h5 files. Without a test part, the validation part serves.
    """
    figures = load_run(run, flags).evaluate(data)
    click.echo(json.dumps(figures, allow_nan=False) if as_json else _evaluation(figures))


def _evaluation(figures: Mapping[str, Any]) -> str:
    """The figures of `Run.evaluate`, and below them a table of the classes or the targets."""
    from capsnet.export import _results

    tables = [list(map(list, _results.overall(figures).items())), *_results.breakdowns(figures)]
    return "\n\n".join(_table([list(map(printable, row)) for row in rows]) for rows in tables)


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, others)]) for label, *cells in rows
    )
