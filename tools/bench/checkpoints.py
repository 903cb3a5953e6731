"""What a long run pays in time and in memory: python -m tools.bench.checkpoints

Time: every save in the first epoch of the default CapsNet, the one before its first step included,
from copying and checking the state to the synced files, over the rest of that epoch.
Memory: what is resident while a small model of each kind trains, validates and saves, with the
cycle collector off. It reads /proc, and so needs Linux.
"""

import gc
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click

import capsnet
from capsnet.training._fitting._course import Course
from tests.small_models import SMALL, small_data

MOST_SHARE = 0.02
MOST_GROWTH_MEGABYTES = 1.0
_EPOCHS, _SETTLING_EPOCHS = 20, 2


def time_saves(out: Path, data: str) -> tuple[list[float], float]:
    """The seconds of each save, and of all else from the first to the last."""
    spans, save = [], Course.save

    def timed(course: Course) -> None:
        start = time.perf_counter()
        save(course)
        spans.append((start, time.perf_counter()))

    with patch.object(Course, "save", timed):
        capsnet.train("capsnet", data, out, epochs=1, report=False, verbose=False)
    saves = [stop - start for start, stop in spans]
    return saves, spans[-1][1] - spans[0][0] - sum(saves)


def watch_memory(out: Path, model: str, steps: int) -> list[float]:
    """The resident megabytes after each epoch."""
    sizes: list[float] = []

    def note(run: object, figures: object) -> None:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)

    each = -(-steps // _EPOCHS)
    settings = SMALL[model] | {"epochs": _EPOCHS, "passes": each, "max_steps": each, "lr": 0.001}
    gc.disable()
    capsnet.train(model, small_data(model, 90), out, callbacks=[note], verbose=False, **settings)
    return sizes


def afresh(job: Callable[..., Any], scratch: Path | None, *arguments: object) -> Any:
    """In a process and a folder of its own."""
    with (
        tempfile.TemporaryDirectory(dir=scratch) as out,
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        return process.submit(job, Path(out), *arguments).result()


def saves_are_cheap(scratch: Path | None, data: str) -> bool:
    saves, rest = afresh(time_saves, scratch, data)
    listed, share = " + ".join(f"{seconds:.2f}" for seconds in saves), sum(saves) / rest
    click.echo(f"saves took {listed} s, and the rest of the {data} epoch {rest:.1f} s")
    click.echo(f"that is {share:.2%}, target under {MOST_SHARE:.0%}\n")
    return share < MOST_SHARE


def memory_is_flat(scratch: Path | None, steps: int) -> bool:
    settled = steps * _SETTLING_EPOCHS // _EPOCHS
    click.echo(f"| Model | MB at step {settled:,} | Most up to {steps:,} | Growth |")
    click.echo("|---|---|---|---|")
    growths = []
    with ThreadPoolExecutor(2) as pool:
        watched = pool.map(lambda model: afresh(watch_memory, scratch, model, steps), SMALL)
    for model, sizes in zip(SMALL, watched, strict=True):
        first, *later = sizes[_SETTLING_EPOCHS - 1 :]
        growths.append(max(later) - first)
        click.echo(f"| {model} | {first:.1f} | {max(later):.1f} | {growths[-1]:.2f} |")
    click.echo(f"most growth {max(growths):.2f} MB, target under {MOST_GROWTH_MEGABYTES:g}")
    return max(growths) < MOST_GROWTH_MEGABYTES


@click.command(context_settings={"show_default": True})
@click.option("--only", type=click.Choice(["time", "memory"]), help="Leave the other part out.")
@click.option("--data", default="fashion-mnist", help="The timed epoch's data.")
@click.option("--steps", default=10_000, type=click.IntRange(_EPOCHS), help="For each small model.")
@click.option("--scratch", type=Path, help="A folder on the disk to be measured.")
def main(only: str | None, data: str, steps: int, scratch: Path | None) -> None:
    """Measure both. The exit status is 1 if either misses its target."""
    met = [
        only == "memory" or saves_are_cheap(scratch, data),
        only == "time" or memory_is_flat(scratch, steps),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
