"""What training shows on stderr: its plan, a bar on a terminal, and a line per epoch."""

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
from capsnet.model import Model
from capsnet.training._feeding import _hardware
from capsnet.training._feeding._runner import Runner
from capsnet.training._rows._multi_hot import THRESHOLD
from capsnet.training._rows._splits import Splits
from capsnet.training._storage import _folder

_SECONDS_BETWEEN_LINES = 10
_logged_run: ContextVar[Path | None] = ContextVar("logged_run", default=None)


class Progress:
    def __init__(self, runner: Runner, verbose: bool) -> None:
        self._runner = runner
        self._verbose = verbose

    def plan(self, splits: Splits, out: object) -> None:
        """Says what was found and what will be used."""
        settings, model, ctx = self._runner.settings, self._runner.model, self._runner.ctx
        passes = f" of {settings.passes:,} passes" * (settings.passes > 1)
        changes = [f"shifts up to {settings.shift}"] * (settings.shift > 0)
        changes += ["flips"] * settings.flip
        changes += ["random crops"] * (settings.crop == "random")
        changes += [f"resized crops from {settings.resized_crop:.0%}"] * (settings.resized_crop < 1)
        changes += [f"turns up to {settings.rotate:g} degrees"] * (settings.rotate > 0)
        changes += [f"zooms up to {100 * settings.zoom:g}%"] * (settings.zoom > 0)
        passes += f" of at most {settings.max_steps:,} steps" if settings.max_steps else ""
        pieces = f" in pieces of {settings.rows_at_once}" * bool(settings.micro_batch_size)
        lines = {
            "data": f"{settings.data}, {splits.preprocessing.describe()}"
            + ", normalised" * bool(model.spec.pixel_mean),
            "split": _sizes(splits, settings.read_test),
            "task": _task(model) + _decoding(self._runner.top_k),
            "model": f"{settings.model}, {_hardware.count_weights(model):,} parameters",
            "": model.describe(),
            "training": f"epochs {settings.epochs}{passes}, batch {settings.batch_size}{pieces}, "
            f"{settings.optimizer} at {settings.lr:g} ({settings.schedule})"
            + (f", {' and '.join(changes) or 'no augmentation'}" * (len(model.spec.shape) > 1))
            + ", classes balanced" * settings.balance,
            "device": _hardware.describe_device(ctx),
            "run": out,
        }
        for label, text in lines.items():
            if text:
                self.say(f"{label:<10}{text}")
        for note in splits.notes:
            self.say(f"{'note':<10}{note}")
        for note in _hardware.missed_speed(ctx, settings.device):
            self.warn(note)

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
        epochs = self._runner.settings.epochs
        return f"epoch {epoch:>{len(str(epochs))}}/{epochs}"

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


def _sizes(splits: Splits, reads_test: bool) -> str:
    parts = {
        "training": splits.train,
        "validation": splits.valid,
        "calibration": splits.calibration,
        "test": splits.test,
    }
    sizes = [f"{len(part):,} {name}" for name, part in parts.items() if part is not None]
    if splits.test is not None and not reads_test:
        sizes[-1] += " (left to evaluate)"
    absent = [f"no {name} part" for name in ("validation", "test") if parts[name] is None]
    return ", ".join(sizes + absent)


def _task(model: Model) -> str:
    if not model.needs_labels:
        return "modelling the inputs, without labels"
    if model.spec.targets:
        return f"regression of {', '.join(model.spec.targets)}"
    return f"classification into {len(model.spec.classes)} classes"


def _decoding(top_k: int | None) -> str:
    if top_k is None:
        return ""
    chosen = f"the top {top_k}" if top_k else f"all that score over {THRESHOLD}"
    return f", multi-hot: an input gets {chosen}"
