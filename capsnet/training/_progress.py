"""What training shows on stderr: a bar on a terminal, and a line per epoch."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tqdm import tqdm

from capsnet import __version__
from capsnet._text import printable
from capsnet.training._storage import _folder

_SECONDS_BETWEEN_LINES = 10
_logged_run: ContextVar[Path | None] = ContextVar("logged_run", default=None)


class Progress:
    def __init__(self, epochs: int, verbose: bool) -> None:
        self._epochs, self._verbose = epochs, verbose

    @contextmanager
    def bar(self, epoch: int, steps: int, done: int) -> Iterator[Any]:
        """A bar for one epoch, which stays hidden unless stderr is a terminal."""
        hidden = None if self._verbose else True
        with tqdm(
            total=steps,
            initial=done,
            desc=self._title(epoch),
            unit="step",
            leave=False,
            disable=hidden,
        ) as bar:
            yield bar

    def epoch(self, figures: Mapping[str, float], monitor: str, is_best: bool) -> None:
        shown = dict.fromkeys(("train_loss", "valid_loss", monitor))
        numbers = "  ".join(f"{name} {brief(figures[name])}" for name in shown if name in figures)
        mark = "  best" if is_best and monitor in figures else ""
        title = self._title(int(figures["epoch"]))
        self.say(f"{title}  {numbers}  {figures['seconds']:.1f} s{mark}")

    def _title(self, epoch: int) -> str:
        return f"epoch {epoch:>{len(str(self._epochs))}}/{self._epochs}"

    def say(self, line: str) -> None:
        say([line], self._verbose)

    def warn(self, problem: str) -> None:
        self.say(f"Warning: {problem}")


def brief(figure: float) -> str:
    """A run that is diverging has figures of thirty digits."""
    return f"{figure:.4f}" if abs(figure) < 1e9 else f"{figure:.4e}"


def say(lines: Iterable[str], verbose: bool) -> None:
    for line in map(printable, lines):
        if run := _logged_run.get():
            _folder.log(run, line)
        if verbose:
            # A terminal that has closed must not end a run.
            with suppress(OSError):
                print(line, file=sys.stderr, flush=True)


@contextmanager
def logged(run: Path) -> Iterator[None]:
    """A scope in which all that is said, aloud or not, is added to the run's `train.log`."""
    _folder.log(run, f"--- {time.strftime('%Y-%m-%d %H:%M:%S %z')}, capsnet {__version__}")
    token = _logged_run.set(run)
    try:
        yield
    finally:
        _logged_run.reset(token)


@contextmanager
def rows_done(total: int, verbose: bool) -> Iterator[Callable[[int], None]]:
    """Counts a long evaluation's rows: a bar on a terminal, and elsewhere a line now and then."""
    done, last_line = 0, time.monotonic()

    def add(rows: int) -> None:
        nonlocal done, last_line
        done += rows
        bar.update(rows)
        if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            say([f"evaluated {done:,} of {total:,} rows"], verbose)
            last_line = time.monotonic()

    hidden = None if verbose else True
    with tqdm(total=total, desc="evaluating", unit="row", leave=False, disable=hidden) as bar:
        yield add
