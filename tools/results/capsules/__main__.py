"""The accuracies of docs/results.md: `python -m tools.results.capsules fashion-cnn`."""

import statistics
from pathlib import Path
from typing import Any

import click

import capsnet
from capsnet.training._config._files import read_config
from tools.results.common import as_usage_errors, cifar_subset, print_head, print_line

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
TARGETS = {  # the least test accuracy, and the most minutes
    "fashion-efficient": (0.925, 120),
    "mnist-efficient": (0.995, 120),
    "fashion-capsnet": (0.88, 30),
    "fashion-ms": (0.88, 30),
    "fashion-cnn": (0.88, 30),
    "fashion-matrix": (0.80, 30),
}
COLUMNS = ["Recipe", "Seeds", "Best epoch", "Validation", "Test", "Minutes", "Target"]


def trained(name: str, out: Path, changes: dict[str, Any]) -> Any:
    """The recipe's run, which has read no test row. One that is there already goes on."""
    if not (out / "last.h5").exists():
        return capsnet.train(config=RECIPES[name], out=out, read_test=False, **changes)
    stored = read_config(out / "config.json")
    if other := [
        k for k, v in read_config(RECIPES[name]).items() if k not in changes and stored[k] != v
    ]:
        raise capsnet.InputError(
            f"{out} was trained with another {', '.join(other)}. Choose another --out."
        )
    return capsnet.train(resume=out, **changes)


def measure(name: str, out: Path, seeds: int, cifar: str, validate: bool) -> tuple[list[str], bool]:
    """A line of the table, and whether it meets the recipe's target."""
    data = cifar_subset(cifar, labelled=True) if name.startswith("cifar") else {}
    runs = [trained(name, out / f"{name}-{seed}", data | {"seed": seed}) for seed in range(seeds)]
    best = [max(run.history, key=_merit) for run in runs]
    minutes = max(sum(row["seconds"] for row in run.history) for run in runs) / 60
    tested = [] if validate else [run.evaluate(data.get("test_data"))["accuracy"] for run in runs]
    met, target = True, ""
    if name in TARGETS and tested:
        least, most = TARGETS[name]
        met = round(statistics.mean(tested), 6) >= least and minutes <= most
        target = f"{least:.1%} in {most}" + " MISSED" * (not met)
    cells = [
        name,
        ", ".join(map(str, range(seeds))),
        f"{', '.join(str(row['epoch']) for row in best)} of {len(runs[0].history)}",
        _percent([row["valid_accuracy"] for row in best]),
        _percent(tested) if tested else "unread",
        f"{minutes:.1f}",
        target,
    ]
    return cells, met


def _merit(row: dict[str, Any]) -> tuple[float, float]:
    return row["valid_accuracy"], -row["valid_loss"]


def _percent(shares: list[float]) -> str:
    spread = f" ± {100 * statistics.stdev(shares):.2f}" if len(shares) > 1 else ""
    return f"{statistics.mean(shares):.2%}{spread}"


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(RECIPES)))
@click.option(
    "--out",
    default="runs/capsules",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the runs. Those that it holds already are resumed.",
)
@click.option("--seeds", default=1, type=click.IntRange(1), help="Repeat with so many seeds.")
@click.option("--cifar", default="cifar10", show_default=True, help="CIFAR-10's name or folder.")
@click.option("--validate", is_flag=True, help="Leave the test rows unread.")
def main(names: tuple[str, ...], out: Path, seeds: int, cifar: str, validate: bool) -> None:
    """Train each recipe, read its test rows once, and print its accuracy and minutes of training.

    The exit status is 1 if a recipe misses its target.
    """
    print_head(COLUMNS)
    missed = False
    for name in names:
        with as_usage_errors():
            cells, met = measure(name, out, seeds, cifar, validate)
        print_line(cells)
        missed |= not met
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
