"""A run as users hold it: a trained model that takes raw inputs."""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsnet._devices import Array
from capsnet.data._inputs import read_inputs
from capsnet.data._part import Part
from capsnet.errors import InputError, RunError
from capsnet.model import Model
from capsnet.training import _progress
from capsnet.training._config._settings import flatten
from capsnet.training._feeding import _evaluation, _scoring
from capsnet.training._feeding._runner import Runner
from capsnet.training._feeding._targets import conformal_rank
from capsnet.training._outputs import _drawing
from capsnet.training._rows._held_out import held_out
from capsnet.training._rows._later_data import Data
from capsnet.training._rows._multi_hot import labelled_like_the_run
from capsnet.training._rows._splits import Splits
from capsnet.training._storage._checkpoint import Checkpoint

if TYPE_CHECKING:
    from capsnet.export._embeddings.write import Export


class Run:
    """What `capsnet.train` and `capsnet.load` return. Only they make one."""

    def __init__(self, runner: Runner, path: Path, verbose: bool = False) -> None:
        self.model: Model = runner.model
        self.path = path
        """The run's folder, or the checkpoint that it was loaded from."""
        self.settings: dict[str, Any] = flatten(runner.settings, runner.model.options)
        """Every resolved setting, as in `config.json`."""
        self.classes: tuple[str, ...] = runner.model.spec.classes
        """The class names, which predictions index."""
        self.targets: tuple[str, ...] = runner.model.spec.targets
        """The names of a regression's targets."""
        self.history: list[dict[str, float]] = []
        """Each finished epoch's figures, as in `metrics.jsonl`."""
        self.epoch = 0
        """The epochs that the model's present weights have finished."""
        self.step = 0
        """The updates that they have had."""
        self.result: dict[str, Any] = {}
        """What `evaluate(quick=True)` gave when training ended. Empty in a loaded run."""
        self.pictures: list[Path] = []
        """The figures that were drawn when training ended. Empty in a loaded run."""
        self.report: Path | None = None
        """The page that was written when training ended. None in a loaded run."""
        self._runner, self._verbose = runner, verbose
        self._held_out: tuple[str, Part] | None = None
        self._shown: tuple[str, Part] | None = None
        """What results and figures are of, while the rows of training are still in memory."""
        self._valid_checksum: int | None = None

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.settings['model']}, epoch {self.epoch}>"

    def predict(self, x: Any) -> dict[str, Array]:
        """Named NumPy arrays, a row per raw input.

        A classifier gives "prediction", an index into `classes`, and "scores", `(N, classes)`.
        With multi-hot labels, "prediction" is booleans of that shape too.
        A regressor gives "mean", its deviations, "lower" and "upper", each `(N,)` or with several
        targets `(N, targets)`, and "cov", `(N, targets, targets)`.
        """
        return self._runner.predict(self._inputs(x))

    def predict_files(
        self, paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
    ) -> tuple[list[str], dict[str, Array]]:
        """A name for each row of some tables, images, folders or arrays, and their outputs."""
        runner = self._runner
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        reading = replace(runner.settings.reading(verbose=self._verbose), told=runner.told)
        names, x, notes = read_inputs(paths, runner.preprocessing, reading)
        _progress.say(notes, self._verbose)
        return names, runner.predict(x)

    def embed(self, x: Any) -> Array:
        """A NumPy vector per raw input, `(N, n)`."""
        return self._runner.apply(self.model.embed, self._inputs(x))

    def export_embeddings(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        data: Data | None = None,
        part: str | None = None,
        capsule: str = "predicted",
        formats: str | Iterable[str] = (),
        projection: str = "pca",
    ) -> "Export":
        """Writes the files of `capsnet embed`, by default to "embeddings" in the run's folder."""
        from capsnet.training._outputs import _embedding

        kept = self._shown if data is None and part is None else None
        return _embedding.export(
            self._runner,
            self._folder / "embeddings" if out is None else out,
            data=data,
            part=part or (self._part_before_test if data is None else None),
            capsule=capsule,
            formats=formats,
            projection=projection,
            epoch=self.epoch,
            valid_checksum=self._valid_checksum,
            verbose=self._verbose,
            kept=kept,
        )

    def reconstruct(self, x: Any) -> Array:
        """Raw inputs as the model redraws them: pixels in [0, 1], or standardised features."""
        return self._runner.redraw(self.model.reconstruct, self._inputs(x))

    def sample(self, count: int, seed: int = 0) -> Array:
        """New inputs from a generative model, in the units of `reconstruct`."""
        if count < 1 or seed < 0:
            raise InputError(f"sample needs a count from 1 and a seed from 0, got {count}, {seed}")
        return self._runner.sample(count, seed)

    def interpolate(self, start: Any, end: Any, steps: int = 8) -> Array:
        """The way from each raw input of `start` to that of `end`: `(N, steps, C, H, W)`."""
        start, end = self._inputs(start), self._inputs(end)
        if len(start) != len(end) or steps < 2:
            raise InputError(
                "interpolate needs as many ends as starts, and at least 2 steps; got "
                f"{len(start)} starts, {len(end)} ends and {steps} steps"
            )
        return self._runner.redraw(partial(self.model.interpolate, steps=steps), start, end)

    def calibrate(self, data: Data) -> None:
        """Makes intervals split conformal ones, on rows that had no part in training.

        This changes the run in memory alone. To store it, train with `calibration_fraction`.
        """
        targets = self._runner.targets
        if targets is None:
            raise InputError("only a regression has intervals to calibrate, and this run is none")
        split, part = self._rows(data)
        if split == "training":
            raise InputError(
                f"the run was trained on {part.name}, so intervals set on it would be too narrow. "
                "Give other rows."
            )
        check_calibration(part, self._runner.settings.level)
        errors = targets.errors_of(self._runner.answers(part), part.y)
        self._runner.targets = replace(targets, errors=errors)

    def evaluate(self, data: Data | None = None, *, quick: bool = False) -> dict[str, Any]:
        """The figures of `capsnet evaluate --json`, by default on the run's own held-out rows.

        `quick` leaves out those that take long, such as a VAE's "nll", and the settings that say
        how the figures were made.
        """
        split, part = self._rows(data)
        figures = self._measure(split, part)[0]
        if not quick:
            with _progress.rows_done(len(part), self._verbose) as on_rows:
                figures |= _finite(_evaluation.slow_figures(self._runner, part, on_rows), split)
            figures |= {name: self.settings[name] for name in self.model.evaluation_settings}
        return figures

    def plot(
        self, *kinds: str, out: str | os.PathLike[str] | None = None, data: Data | None = None
    ) -> list[Path]:
        """Writes every figure and the "report", or those named, and lists the files.

        They go to the run's folder by default, or with `data` to "plots/<its name>" in there.
        """
        return _drawing.on_request(self, kinds, out, data)

    @property
    def _folder(self) -> Path:
        return self.path.parent if self.path.is_file() else self.path

    @property
    def _part_before_test(self) -> str | None:
        """The part that stands in for the test rows, if only `evaluate` may read those."""
        if self._runner.settings.read_test:
            return None
        return "valid" if any("valid_loss" in row for row in self.history) else "train"

    def _begin(self, splits: Splits) -> None:
        """Keeps the rows of a run that is about to train, so that it never reads them again."""
        valid = None if splits.valid is None else ("validation", splits.valid)
        self._held_out = valid if splits.test is None else ("test", splits.test)
        shown = self._held_out if self._runner.settings.read_test else valid
        self._shown = shown or ("training", splits.train)
        self._valid_checksum = splits.checksum

    def _conclude(self) -> None:
        """Measures and draws a run that has trained, in one pass over its held-out rows."""
        shown = _drawing.measured(self, None)
        self.result = dict(shown.result)
        if self._runner.settings.report:
            self.pictures, self.report = _drawing.at_end(self, shown)

    def _measure(self, split: str, part: Part) -> tuple[dict[str, Any], dict[str, Array]]:
        figures, outputs = _evaluation.measure(self._runner, part, self.step)
        basis = {"split": split, "count": len(part), "epoch": self.epoch}
        return basis | _finite(figures, split), outputs

    def _inputs(self, raw: Any) -> Array:
        x, notes = self._runner.read(raw)
        _progress.say(notes, self._verbose)
        return x

    def _rows(self, data: Data | None) -> tuple[str, Part]:
        if data is None and self._held_out:
            return self._held_out
        runner = self._runner
        split, part, notes = held_out(runner, data, self._valid_checksum, self._verbose)
        _progress.say(notes, self._verbose)
        if self.model.needs_labels:
            part = labelled_like_the_run(part, len(self.classes), runner.is_multi_hot)
        return split, part

    def _restore(self, stored: Checkpoint) -> None:
        try:
            self.model.set_parameters(stored.parameters, ctx=self._runner.ctx)
        except ValueError as error:
            raise InputError(
                f"the weights of {self.path} do not fit the model: {error}\n"
                "Use the model and the sizes that the run was trained with."
            ) from None
        self.epoch, self.step = stored.place.epoch, stored.place.step
        self._valid_checksum = stored.valid_checksum
        if self._runner.targets and self._runner.settings.calibration_fraction:
            if stored.calibration is None:
                raise InputError(
                    f"{self.path} held no rows out for calibration. Train again with "
                    "calibration_fraction, or call run.calibrate(data) in Python."
                )
            self._runner.targets = replace(self._runner.targets, errors=stored.calibration)


def check_calibration(part: Part, level: float) -> None:
    """Refuses rows that are too few for intervals at `level`, or for measuring their coverage."""
    conformal_rank(len(part), max(level, _scoring.COVERAGE_LEVEL))


def _finite(figures: dict[str, Any], split: str) -> dict[str, Any]:
    numbers = {name: value for name, value in figures.items() if isinstance(value, float)}
    if bad := [f"{name} is {value}" for name, value in numbers.items() if not math.isfinite(value)]:
        raise RunError(f"on the {split} rows: {', '.join(bad)}. The model overflows on this data.")
    return figures
