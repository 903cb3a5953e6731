"""What training shows on stderr: its plan, a bar on a terminal, and a line per epoch."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from capsnet.training import hardware
from capsnet.training.runner import Runner
from capsnet.training.splits import Splits


class Progress:
    def __init__(self, runner: Runner, verbose: bool) -> None:
        self._runner = runner
        self._verbose = verbose

    def plan(self, splits: Splits, out: object) -> None:
        """Says what was found and what will be used."""
        settings, model, ctx = self._runner.settings, self._runner.model, self._runner.ctx
        shape = "x".join(map(str, model.spec.shape))
        tests = "no test part" if splits.test is None else f"{len(splits.test):,} test"
        changes = [f"shifts up to {settings.shift}"] * (settings.shift > 0)
        changes += ["flips"] * settings.flip
        lines = {
            "data": f"{settings.data}, images of {shape}",
            "split": f"{len(splits.train):,} training, {len(splits.valid):,} validation, {tests}",
            "task": f"classification into {len(splits.classes)} classes",
            "model": f"{settings.model}, {hardware.count_weights(model):,} parameters",
            "training": f"epochs {settings.epochs}, batch {settings.batch_size}, "
            f"{settings.optimizer} at {settings.lr:g} ({settings.schedule}), "
            + (" and ".join(changes) or "no augmentation"),
            "device": hardware.describe_device(ctx),
            "run": out,
        }
        for label, text in lines.items():
            self._say(f"{label:<10}{text}")
        for note in hardware.missed_speed(ctx, settings.device):
            self._say(f"Warning: {note}")

    @contextmanager
    def bar(self, epoch: int, steps: int) -> Iterator[Any]:
        """A bar for one epoch, which stays hidden unless stderr is a terminal."""
        hidden = None if self._verbose else True
        with tqdm(
            total=steps, desc=self._title(epoch), unit="step", leave=False, disable=hidden
        ) as bar:
            yield bar

    def epoch(self, figures: Mapping[str, float], monitor: str, is_best: bool) -> None:
        shown = dict.fromkeys(("train_loss", "valid_loss", monitor))
        numbers = "  ".join(f"{name} {figures[name]:.4f}" for name in shown)
        mark = "  best" if is_best else ""
        title = self._title(int(figures["epoch"]))
        self._say(f"{title}  {numbers}  {figures['seconds']:.1f} s{mark}")

    def _title(self, epoch: int) -> str:
        epochs = self._runner.settings.epochs
        return f"epoch {epoch:>{len(str(epochs))}}/{epochs}"

    def _say(self, line: str) -> None:
        if self._verbose:
            print(line, file=sys.stderr, flush=True)
