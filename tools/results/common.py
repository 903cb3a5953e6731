"""What the tools that reproduce results share."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import capsnet
from capsnet.data._open import open_source

CIFAR_ROWS, CIFAR_HELD_OUT = 4000, 500


class Stopwatch:
    """Prints as the minutes since it was made: of this process's CPU time, and of the clock."""

    def __init__(self) -> None:
        self._cpu, self._wall = time.process_time(), time.perf_counter()

    def __str__(self) -> str:
        cpu, wall = time.process_time() - self._cpu, time.perf_counter() - self._wall
        return f"{cpu / 60:.1f} ({wall / 60:.1f})"


def settings_in(changes: Iterable[str]) -> dict[str, str]:
    """What `--set KEY=VALUE` gave."""
    return dict(change.partition("=")[::2] for change in changes)


@contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except capsnet.InputError as error:
        raise click.UsageError(str(error)) from error


def print_head(columns: Collection[str]) -> None:
    print_line(columns)
    print_line(["---"] * len(columns))


def print_line(cells: Iterable[str]) -> None:
    """A line of a Markdown table."""
    click.echo(f"| {' | '.join(cells)} |")


def cifar_subset(source: str, *, labelled: bool = False) -> dict[str, Any]:
    """The first training images of CIFAR-10, the last few of them as the test rows."""
    part = open_source(source).train
    if part is None or len(part) < CIFAR_ROWS:
        raise capsnet.InputError(f"{source} must hold at least {CIFAR_ROWS} training images")
    cut = CIFAR_ROWS - CIFAR_HELD_OUT
    parts = {"data": slice(cut), "test_data": slice(cut, CIFAR_ROWS)}
    return {
        name: (part.x[rows], part.y[rows] if labelled else None) for name, rows in parts.items()
    }


def without_test_rows(settings: dict[str, Any]) -> dict[str, Any]:
    data = settings["data"]
    if isinstance(data, str):
        part = open_source(data, needs_labels=False).train
        data = (part.x, part.y)
    return settings | {"data": data, "test_data": None}
