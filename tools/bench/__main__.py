"""The command: find each peer's fastest form, race them against capsnet, and print a table."""

import json
import os
import statistics
from importlib.metadata import version
from pathlib import Path

import click
from threadpoolctl import threadpool_info

from tools.bench import contenders
from tools.bench.race import Time, race, results_of
from tools.bench.workloads import ROWS, Arrays, Row

Runs = list[dict[str, Time]]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--runs", default=3, show_default=True, help="Races, each in fresh processes.")
@click.option("--turns", default=5, show_default=True, help="Turns of each contender in a race.")
@click.option(
    "--forms",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A JSON file that keeps the peers' fastest forms, to search for them only once.",
)
def main(names: tuple[str, ...], runs: int, turns: int, forms: Path | None) -> None:
    """Time capsnet beside PyTorch and JAX. Needs Linux, the bench extra and an idle machine.

    The exit status is 1 if a row misses its target. Without ROW, all are run.
    """
    known = json.loads(forms.read_text()) if forms and forms.exists() else {}
    groups: dict[str, dict[str, Row]] = {}
    for name in names or ROWS:
        groups.setdefault(f"{ROWS[name].work}{ROWS[name].sizes}", {})[name] = ROWS[name]
    lines, met = [], []
    for work, rows in groups.items():
        first = next(iter(rows.values()))
        reference = results_of(contenders.reference(first))
        if work not in known:
            known[work] = {peer: _fastest_form(peer, first, reference) for peer in contenders.PEERS}
            if forms:
                forms.write_text(json.dumps(known, indent=2))
        entries = {name: contenders.ours(row) for name, row in rows.items()}
        entries |= {p: contenders.peer_entry(p, first, picks) for p, picks in known[work].items()}
        times = [_logged(work, race(entries, reference, turns)) for _ in range(runs)]
        for name, row in rows.items():
            line, on_target = _report(name, row, times)
            lines.append(line)
            met.append(on_target)
    click.echo(_machine())
    click.echo("\nMedian ms (peak MB):\n")
    columns = ["Work", "capsnet", *contenders.PEERS, "Ratio", "Each run", "Target"]
    click.echo("\n".join(map(_table_line, [columns, ["---"] * len(columns), *lines])) + "\n")
    for work in groups:
        for peer, picks in known[work].items():
            click.echo(f"{work}, {peer}: {', '.join(picks.values())}")
    raise SystemExit(0 if all(met) else 1)


def _fastest_form(peer: str, row: Row, reference: Arrays) -> dict[str, str]:
    """Settles one choice at a time, by a short race between its alternatives."""
    choices = contenders.choices(peer, row)
    picks = {choice: values[0] for choice, values in choices.items()}
    for choice, values in choices.items():
        entries = {v: contenders.peer_entry(peer, row, picks | {choice: v}) for v in values}
        times = _logged(f"{row.title}, {peer}, {choice}", race(entries, reference, turns=2))
        picks[choice] = min(times, key=times.__getitem__)
    return picks


def _logged(what: str, times: dict[str, Time]) -> dict[str, Time]:
    figures = ", ".join(f"{name} {time.milliseconds:.1f} ms" for name, time in times.items())
    click.echo(f"{what}: {figures}", err=True)
    return times


def _report(name: str, row: Row, runs: Runs) -> tuple[list[str], bool]:
    """A row's cells, and whether it meets its targets. Ratios are taken within a run."""

    def peak(who: str) -> float:
        return max(run[who].peak_megabytes for run in runs)

    def cell(who: str) -> str:
        median = statistics.median(run[who].milliseconds for run in runs)
        disturbed = not all(run[who].quiet for run in runs)
        return f"{median:.1f} ({peak(who):.0f})" + " disturbed" * disturbed

    ratios = [
        min(run[peer].milliseconds for peer in contenders.PEERS) / run[name].milliseconds
        for run in runs
    ]
    ratio = statistics.median(ratios)
    met = ratio >= row.ratio and (row.megabytes is None or peak(name) <= row.megabytes)
    target = f"{row.ratio}×" + (f", {row.megabytes} MB" if row.megabytes else "")
    return [
        f"{row.title} ({', '.join(map(str, row.sizes))})",
        *map(cell, [name, *contenders.PEERS]),
        f"{ratio:.1f}×",
        ", ".join(f"{each:.1f}" for each in ratios),
        target if met else f"{target}: MISSED",
    ], met


def _table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(":")[1].strip() for line in lines if "model name" in line), "CPU")
    blas = [f"{b['internal_api']} ({b.get('architecture')})" for b in threadpool_info()]
    packages = [f"{name} {version(name)}" for name in ("capsnet", "numpy", "torch", "jax")]
    return ", ".join([f"{len(os.sched_getaffinity(0))} x {cpu}", *packages, *blas])


if __name__ == "__main__":
    main()
