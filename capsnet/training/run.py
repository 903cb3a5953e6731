"""A run as users hold it: a trained model that takes raw inputs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from capsnet.context import Array
from capsnet.data import Part, read_inputs
from capsnet.errors import InputError
from capsnet.export.curves import save_curves
from capsnet.export.figures import save_figure
from capsnet.model import Model
from capsnet.training import folder, hardware
from capsnet.training.checkpoint import Checkpoint
from capsnet.training.runner import Runner, require_finite
from capsnet.training.settings import flatten, resolve, suggest
from capsnet.training.splits import Data, held_out

CURVES = "curves"


class Run:
    """What `capsnet.train` and `capsnet.load` return."""

    def __init__(self, runner: Runner, path: Path) -> None:
        self.model: Model = runner.model
        self.path = path
        """The run's folder, or the checkpoint that it was loaded from."""
        self.settings: dict[str, Any] = flatten(runner.settings, runner.model.options)
        """Every resolved setting, as in `config.json`."""
        self.classes: tuple[str, ...] = runner.model.spec.classes
        """The class names, which predictions index."""
        self.history: list[dict[str, float]] = []
        """Each finished epoch's figures, as in `metrics.jsonl`."""
        self.epoch = 0
        """The epochs that the model's present weights have finished."""
        self.step = 0
        """The updates that they have had."""
        self.result: dict[str, Any] = {}
        """What `evaluate()` gave when training ended. Empty in a loaded run."""
        self.pictures: list[Path] = []
        """The files that `plot()` wrote when training ended. Empty in a loaded run."""
        self._runner = runner
        self._held_out: tuple[str, Part] | None = None

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.settings['model']}, epoch {self.epoch}>"

    def predict(self, x: Any) -> dict[str, Array]:
        """Named NumPy arrays, a row per raw input.

        A classifier gives "prediction", an index into `classes`, and "scores", `(N, classes)`.
        """
        return self._runner.predict(self._runner.preprocessing(x))

    def predict_files(
        self, paths: Sequence[str | os.PathLike[str]]
    ) -> tuple[list[str], dict[str, Array]]:
        """A name for each row of some image files, folders or array files, and their outputs."""
        names, x = read_inputs(paths, self._runner.preprocessing)
        return names, self._runner.predict(x)

    def embed(self, x: Any) -> Array:
        """A NumPy vector per raw input, `(N, n)`."""
        return self._runner.embed(self._runner.preprocessing(x))

    def evaluate(self, data: Data | None = None) -> dict[str, Any]:
        """The figures of `capsnet evaluate --json`, by default on the run's own held-out rows."""
        split, part = self._rows(data)
        figures = self._runner.evaluate(part, self.step)
        require_finite(figures, f"on the {split} rows", "The model overflows on this data.")
        return {"split": split, "count": len(part), "epoch": self.epoch, **figures}

    def plot(
        self, *kinds: str, out: str | os.PathLike[str] | None = None, data: Data | None = None
    ) -> list[Path]:
        """Writes "curves" and the model's figures, or those named, as PNG files, and lists them."""
        figures = {} if set(kinds) == {CURVES} else self._runner.figures(self._rows(data)[1])
        offered = [*figures, CURVES] if self.history else list(figures)
        for kind in kinds:
            if kind not in offered:
                hint = "It finished no epoch." if kind == CURVES else suggest(kind, offered)
                raise InputError(f"this run has no figure {kind!r}. {hint}")
        place = Path(out or (self.path.parent if self.path.is_file() else self.path))
        paths = {kind: place / f"{kind}.png" for kind in kinds or offered}
        try:
            place.mkdir(parents=True, exist_ok=True)
            for kind, path in paths.items():
                if kind == CURVES:
                    save_curves(path, self.history)
                else:
                    save_figure(path, figures[kind])
        except OSError as error:
            raise InputError(
                f"cannot write pictures to {place}: {error.strerror}. Choose another --out."
            ) from None
        return list(paths.values())

    def _rows(self, data: Data | None) -> tuple[str, Part]:
        if data is None and self._held_out:
            return self._held_out
        split, part = held_out(self._runner.settings, data, self.classes)
        return split, self._runner.preprocessing.conform(part)

    def _restore(self, stored: Checkpoint) -> None:
        try:
            self.model.set_parameters(stored.parameters, ctx=self._runner.ctx)
        except ValueError as error:
            raise InputError(
                f"the weights of {self.path} do not fit the model: {error}\n"
                "Use the model and the sizes that the run was trained with."
            ) from None
        self.epoch, self.step = stored.place.epoch, stored.place.step


def reopen(
    path: Path, stored: Checkpoint, model_class: type[Model], changes: Mapping[str, object]
) -> Run:
    """The run in a checkpoint that was found at `path`, with `changes` to its settings."""
    settings, options = resolve(model_class, {**stored.settings, **changes})
    ctx = hardware.choose_device(settings.device)
    model = model_class(stored.spec, options)
    # A batch size that training allowed, on fewer rows than that, must not be refused now.
    rows = settings.batch_size if "batch_size" in changes else 1
    hardware.check_memory(model, rows, ctx, training=False)
    run = Run(Runner(model, settings, stored.preprocessing, ctx), path)
    with hardware.explaining_memory(ctx, "The model's weights do not fit."):
        run._restore(stored)
    run.history = folder.read_history(path) or stored.place.history
    return run
