"""The command: find each peer's fastest form, race them against capsnet, and print a table."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import click

from tools.bench import contenders, report
from tools.bench.attention.rows import ROWS as ATTENTION_ROWS
from tools.bench.bayes.rows import ROWS as BAYES_ROWS
from tools.bench.capsules.rows import ROWS as CAPSULE_ROWS
from tools.bench.contenders import Entry
from tools.bench.crop.rows import ROWS as CROP_ROWS
from tools.bench.forms import Forms
from tools.bench.gluon.rows import ROWS as GLUON_ROWS
from tools.bench.race import logged, race, reference_results
from tools.bench.rows import Row, Work
from tools.bench.vae.rows import ROWS as VAE_ROWS
from tools.bench.variants.rows import ROWS as VARIANT_ROWS

ROWS = CAPSULE_ROWS | VARIANT_ROWS | BAYES_ROWS | VAE_ROWS | CROP_ROWS | ATTENTION_ROWS | GLUON_ROWS


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--runs", default=3, show_default=True, help="Races, each in fresh processes.")
@click.option("--turns", default=5, show_default=True, help="Turns of each contender in a race.")
@click.option(
    "--forms",
    "forms_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A JSON file that keeps the peers' fastest forms, to search for them only once.",
)
def main(names: tuple[str, ...], runs: int, turns: int, forms_file: Path | None) -> None:
    """Time capsnet beside PyTorch and JAX. Needs Linux, the bench extra and an idle machine.

    The exit status is 1 if a row misses its target. Without ROW, all are run.

    To add real MXNet, install mxnet==1.9.1, 'numpy<1.24' and psutil in an environment of their
    own, and set MXNET_PYTHON to its python.
    """
    references = lru_cache(maxsize=2)(reference_results)
    forms, lines = Forms(forms_file, references), []
    groups: dict[Work, dict[str, Row]] = {}
    for name in names or ROWS:
        row = _with_installed_peers(name)
        if row.comparisons:
            groups.setdefault(row.work, {})[name] = row
    for work, rows in groups.items():
        entries = _entries(rows, forms)
        times = [logged(work.key, race(entries, references, turns)) for _ in range(runs)]
        for name, row in rows.items():
            lines += [report.compare(name, row, against, times) for against in row.comparisons]
    click.echo(f"{report.machine()}\n\nMedian ms (peak MB):\n\n{report.table(lines)}\n")
    for who, form in forms.used.items():
        click.echo(f"{who}: {form}")
    raise SystemExit(0 if all(line.met for line in lines) else 1)


def _with_installed_peers(name: str) -> Row:
    row = ROWS[name]
    possible = tuple(each for each in row.comparisons if all(map(contenders.installed, each.peers)))
    if possible != row.comparisons:
        click.echo(f"{name}: MXNet is left out, as MXNET_PYTHON is not set. See --help.", err=True)
    return replace(row, comparisons=possible)


def _entries(rows: dict[str, Row], forms: Forms) -> dict[str, Entry]:
    entries = {name: contenders.ours(row) for name, row in rows.items()}
    for row in rows.values():
        for against in row.comparisons:
            entries |= {n: forms.entry(*rival) for n, rival in report.rivals(row, against).items()}
    return entries


if __name__ == "__main__":
    main()
