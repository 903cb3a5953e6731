"""The table, with a line for each comparison, and whether the targets are met."""

import os
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_info

from tools.bench.race import Time
from tools.bench.rows import Against, Row, Work

Runs = list[dict[str, Time]]

_COLUMNS = ["Work", "capsnet", "Against", "Their times", "Ratio", "Each run", "Target"]


class Line(NamedTuple):
    cells: list[str]
    met: bool


def rivals(row: Row, against: Against) -> dict[str, tuple[str, Work]]:
    """Each peer of a comparison with its work, by its name in a race."""
    work = against.work or row.work
    suffix = "" if work == row.work else f" ({work.function})"
    return {peer + suffix: (peer, work) for peer in against.peers}


def compare(name: str, row: Row, against: Against, runs: Runs) -> Line:
    """Ratios are taken within a run. Memory is compared with the leanest of the peers."""

    def peak(who: str) -> float:
        return max(run[who].peak_megabytes for run in runs)

    def cell(who: str) -> str:
        median = statistics.median(run[who].milliseconds for run in runs)
        disturbed = not all(run[who].quiet for run in runs)
        return f"{median:.{1 if median >= 10 else 2}f} ({peak(who):.0f})" + " disturbed" * disturbed

    peers = rivals(row, against)
    ratios = [min(run[who].milliseconds for who in peers) / run[name].milliseconds for run in runs]
    ratio, targets = statistics.median(ratios), {}
    if against.ratio:
        targets[f"{against.ratio:.3g}×"] = ratio >= against.ratio
    if share := against.memory_share:
        targets[f"{share:.0%} of their memory"] = peak(name) <= share * min(map(peak, peers))
    if row.megabytes and against is row.comparisons[0]:
        targets[f"{row.megabytes} MB"] = peak(name) <= row.megabytes
    cells = [
        f"{row.title} ({', '.join(map(str, row.work.sizes))})",
        cell(name),
        against.title,
        ", ".join(f"{peer} " * (len(peers) > 1) + cell(who) for who, (peer, _) in peers.items()),
        f"{ratio:.2f}×",
        ", ".join(f"{each:.2f}" for each in ratios),
        ", ".join(target if met else f"{target}: MISSED" for target, met in targets.items()),
    ]
    return Line(cells, all(targets.values()))


def table(lines: list[Line]) -> str:
    rows = [_COLUMNS, ["---"] * len(_COLUMNS), *(line.cells for line in lines)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(":")[1].strip() for line in lines if "model name" in line), "CPU")
    blas = [f"{b['internal_api']} ({b.get('architecture')})" for b in threadpool_info()]
    packages = [f"{name} {version(name)}" for name in ("capsnet", "numpy", "torch", "jax")]
    return ", ".join([f"{len(os.sched_getaffinity(0))} x {cpu}", *packages, *blas])
