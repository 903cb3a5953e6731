"""The errors of docs/attention.md: `python -m tools.results.attention still video video-fixed`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click

import capsnet
from tools.results.common import (
    Stopwatch,
    as_usage_errors,
    print_head,
    print_line,
    settings_in,
    without_test_rows,
)


class Recipe(NamedTuple):
    settings: dict[str, Any]
    most_error: float = math.inf
    baseline: str | None = None
    """A recipe that must make at least `MARGIN` times as many errors, if it is run too."""


MARGIN = 2
_COMMON = {"model": "attention", "glimpses": 4, "glimpse_size": 12, "lr": 0.002}
_STILL = _COMMON | {"data": "cluttered-mnist", "epochs": 40}
_VIDEO = _COMMON | {"data": "cluttered-mnist-video", "epochs": 12}
RECIPES = {
    "still": Recipe(_STILL, most_error=0.03, baseline="still-fixed"),
    "still-fixed": Recipe(_STILL | {"whole_frame": True}),
    "video": Recipe(_VIDEO, baseline="video-fixed"),
    "video-fixed": Recipe(_VIDEO | {"whole_frame": True}),
}
COLUMNS = ["Recipe", "Steps", "Best epoch", "Validation error", "Rows", "Error", "Minutes"]


def measure(name: str, settings: dict[str, Any], out: Path) -> tuple[list[str], float]:
    """A line of the table, and the error. Training ends by reading the held-out rows once."""
    watch = Stopwatch()
    run = capsnet.train(out=out, **settings)
    best = max(run.history, key=lambda row: (row["valid_accuracy"], -row["valid_loss"]))
    error = 1 - run.result["accuracy"]
    cells = [
        name,
        f"{run.model.spec.steps:,}",
        f"{best['epoch']} of {len(run.history)}",
        f"{1 - best['valid_accuracy']:.2%}",
        f"{run.result['count']:,} {run.result['split']}",
        f"{error:.2%}",
        str(watch),
    ]
    return cells, error


def misses(errors: Mapping[str, float]) -> list[str]:
    """A sentence for each target that these errors do not meet."""
    found = []
    for name, error in errors.items():
        _, most, baseline = RECIPES[name]
        if not round(error, 6) <= most:
            found.append(f"{name} has an error above {most:.1%}")
        if baseline in errors and not MARGIN * error < errors[baseline]:
            found.append(f"{name} does not make {MARGIN} times fewer errors than {baseline}")
    return found


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(RECIPES)))
@click.option("--out", default="runs/attention", show_default=True, help="The runs' folder.")
@click.option("--validate", is_flag=True, help="Leave the test rows unread.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change every recipe.")
def main(names: tuple[str, ...], out: str, validate: bool, changes: tuple[str, ...]) -> None:
    """Train each recipe and print its error, and its minutes of CPU (and clock).

    The exit status is 1 if a recipe misses its target, or does not clearly beat its baseline.
    """
    changed, errors = settings_in(changes), {}
    print_head(COLUMNS)
    for name in names:
        settings = RECIPES[name].settings | changed
        with as_usage_errors():
            settings = without_test_rows(settings) if validate else settings
            cells, errors[name] = measure(name, settings, Path(out, name))
        print_line(cells)
    for miss in (missed := misses(errors)):
        click.echo(f"MISSED: {miss}")
    raise SystemExit(int(bool(missed)))


if __name__ == "__main__":
    main()
