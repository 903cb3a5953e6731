"""`dvi` on the nine UCI regression sets of Hernández-Lobato and Adams (2015)."""

import hashlib
import json
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import capsnet
from capsnet.formats._atomic import whole_file
from tools.results.common import as_usage_errors, print_head, print_line, settings_in


class Set(NamedTuple):
    """`dropout` is MC dropout's log-likelihood, from github.com/yaringal/DropoutUncertaintyExps."""

    target: float
    dropout: str
    splits: int = 20
    hidden: int = 50
    column: int = -1


SETS = {
    "boston": Set(-2.48, "-2.40 ± 0.04"),
    "concrete": Set(-3.06, "-2.93 ± 0.02"),
    "energy": Set(-0.95, "-1.21 ± 0.01"),
    "kin8nm": Set(1.20, "1.14 ± 0.01"),
    "naval": Set(6.5, "4.45 ± 0.00", column=16),
    "power": Set(-2.80, "-2.80 ± 0.01"),
    "protein": Set(-2.85, "-2.87 ± 0.00", splits=5, hidden=100),
    "wine": Set(-0.94, "-0.93 ± 0.01"),
    "yacht": Set(-0.25, "-1.25 ± 0.01"),
}
COVERAGE = 0.85, 0.95
FIGURES = "log_likelihood", "rmse", "coverage90"
COLUMNS = "Set", "Log-likelihood", "MC dropout", "RMSE", "90% coverage", "Splits", "Target"

Rows = tuple[np.ndarray, np.ndarray]
Record = dict[str, Any]


def read_set(folder: Path, name: str) -> Rows:
    """The features and the target. Columns after the target are unused."""
    path, column = folder / f"{name}.txt", SETS[name].column
    try:
        table = np.loadtxt(path, ndmin=2)
        return table[:, :column], table[:, column]
    except (OSError, ValueError, IndexError) as error:
        raise click.UsageError(
            f"cannot read {path}: {error} It must be that set's data.txt from "
            "github.com/yaringal/DropoutUncertaintyExps."
        ) from error


def standard_splits(rows: int, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The training and the test rows' numbers, for each split."""
    random = np.random.RandomState(1)
    for _ in range(count):
        yield _cut(random.permutation(rows))


def _cut(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = round(0.9 * len(numbers))
    return numbers[:size], numbers[size:]


def recipe(name: str, rows: int) -> Record:
    """What differs from the defaults of `dvi`."""
    floor = 0.1 if rows < 4000 else 0.0
    return {"hidden": SETS[name].hidden, "valid_fraction": 0, "noise_floor": floor}


def measure(train: Rows, held_out: Rows, settings: Record, seed: int) -> Record:
    """Trains on all of `train`, and only then looks at `held_out`."""
    started = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        quiet = {"verbose": False, "report": False, "tensorboard": False}
        run = capsnet.train("dvi", train, out, **quiet | {"seed": seed} | settings)
    result = run.evaluate(held_out)
    return {name: result[name] for name in FIGURES} | {"seconds": time.process_time() - started}


def fingerprint(data: Rows, settings: Record, validate: bool) -> str:
    """Of all that decides a result: the rows, the settings and the package's source."""
    digest = hashlib.sha256(json.dumps([settings, validate], sort_keys=True).encode())
    digest.update(np.column_stack(data).tobytes())
    for source in sorted(Path(capsnet.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def run_set(
    data: Rows, name: str, settings: Record, validate: bool, splits: int, path: Path
) -> list[Record]:
    """The figures of each split. Those that `path` holds for this very task are reused."""
    (x, y), task = data, fingerprint(data, settings, validate)
    stored = json.loads(path.read_text()) if path.exists() else []
    done = {each["split"]: each for each in stored if each["task"] == task}
    for split, (train, held_out) in enumerate(standard_splits(len(x), splits)):
        if split in done:
            continue
        if validate:
            train, held_out = _cut(train)
        figures = measure((x[train], y[train]), (x[held_out], y[held_out]), settings, split)
        done[split] = {"task": task, "split": split, **figures}
        stored.append(done[split])
        with whole_file(path) as temporary:
            temporary.write_text(json.dumps(stored, indent=1))
        click.echo(f"{name} {split}: {figures['log_likelihood']:.3f}", err=True)
    return [done[split] for split in range(splits)]


def report(name: str, records: list[Record]) -> tuple[list[str], bool]:
    """A line of the table, and whether it meets the set's target."""
    known, count = SETS[name], len(records)
    values = np.array([[record[figure] for figure in FIGURES] for record in records])
    log_likelihood, rmse, coverage = values.mean(axis=0)
    errors = ["", ""]
    if count > 1:
        first, second, _ = values.std(axis=0, ddof=1) / math.sqrt(count)
        errors = [
            f" ± {first:.3f}",
            f" ± {np.format_float_positional(second, 2, fractional=False)}",
        ]
    met = bool(log_likelihood >= known.target and COVERAGE[0] <= coverage <= COVERAGE[1])
    cells = [
        name,
        f"{log_likelihood:.3f}{errors[0]}",
        known.dropout,
        f"{rmse:#.3g}{errors[1]}",
        f"{coverage:.3f}",
        str(count),
        f"{known.target:.2f}" + ("" if met else " MISSED"),
    ]
    return cells, met


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(SETS)), metavar="[SET]...")
@click.option(
    "--out",
    default="runs/uci",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that keeps each finished split, so that the command can go on after a stop.",
)
@click.option("--validate", is_flag=True, help="Measure on a tenth of the training rows instead.")
@click.option("--splits", type=click.IntRange(1), help="Run only the first so many.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change the recipe.")
def main(
    folder: Path,
    names: tuple[str, ...],
    out: Path,
    validate: bool,
    splits: int | None,
    changes: tuple[str, ...],
) -> None:
    """Train dvi on the standard splits of FOLDER/SET.txt, and print the test figures.

    The exit status is 1 if a set misses its target. Without SET, all nine are run.
    """
    data = {name: read_set(folder, name) for name in names or SETS}
    out.mkdir(parents=True, exist_ok=True)
    lines, met = [], []
    for name, rows in data.items():
        settings = recipe(name, len(rows[0])) | settings_in(changes)
        count = min(splits or math.inf, SETS[name].splits)
        with as_usage_errors():
            records = run_set(rows, name, settings, validate, count, out / f"{name}.json")
        line, on_target = report(name, records)
        lines.append(line)
        met.append(on_target)
    click.echo(f"Means ± standard errors on the {'validation' if validate else 'test'} rows:\n")
    print_head(COLUMNS)
    for line in lines:
        print_line(line)
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
