"""Where a run stands: all that a checkpoint saves, resuming restores and a divergence rewinds."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from capsnet import parallel
from capsnet._devices import Array, using
from capsnet.data._part import Part
from capsnet.errors import InputError
from capsnet.kernels._memory import all_finite
from capsnet.nd import NDArray
from capsnet.training._feeding import _measures
from capsnet.training._feeding._measures import Means, Totals
from capsnet.training._fitting._stepping import Stepper
from capsnet.training._rows._splits import Splits
from capsnet.training._run import Run
from capsnet.training._storage import _checkpoint, _folder, _saving
from capsnet.training._storage._checkpoint import Checkpoint, Place

_RATE_AFTER_DIVERGENCE = 0.25
_NAMES_SHOWN = 3


class Diverged(Exception):
    """Something is not finite. Every rank raises it at the same point."""


class Course:
    """Under MPI, all ranks call each method together."""

    stepper: Stepper
    best_epoch: int
    recoveries: int
    rate_factor: float
    _saved: Checkpoint
    """The latest saved state, without the optimiser."""

    def __init__(
        self,
        run: Run,
        splits: Splits,
        fingerprints: dict[str, object],
        last: Checkpoint | None,
        best: Path | None,
    ) -> None:
        """Starts afresh, or goes on from `last`. Either way it first saves that state."""
        self._run, self._runner, self._world = run, run._runner, parallel.world()
        self._calibration, self._fingerprints = splits.calibration, fingerprints
        self.steps_per_epoch = self._runner.settings.steps_per_epoch(len(splits.train))
        self._went_back_to: int | None = None
        if last:
            run._restore(last)
            self._saved = last
        self._enter(last.place if last else Place())
        if last and last.optimizer:
            self.stepper.trainer.set_state(last.optimizer)
            # The caller holds this checkpoint to the run's end.
            last.optimizer.clear()
            last.parameters.clear()
        with self._world._together():
            if self._world.rank == 0:
                _saving.begin(run.path, run.settings, run.model.spec, best)
        try:
            self.save()
        except Diverged as failure:
            raise self._world._shared(
                InputError(f"{failure} before training starts. Mend its initial values.")
            ) from None

    @property
    def steps_into_epoch(self) -> int:
        return self._run.step - self._run.epoch * self.steps_per_epoch

    @property
    def epochs_done(self) -> int:
        """As of the latest save."""
        return self._saved.place.epoch

    @property
    def seconds(self) -> float:
        """The time that this epoch has taken, before an interruption too."""
        return time.perf_counter() - self._epoch_started

    def step(self, batch: Part) -> dict[str, NDArray]:
        terms = self.stepper.step(batch, self._run.step)
        with self._runner.on_device():
            self._means.add(terms)
        self._run.step += 1
        return terms

    def has_held_back(self) -> bool:
        """Whether a step is known to have gone wrong, without waiting for a GPU to tell."""
        is_on_host = self._runner.ctx.device_type == "cpu"
        return is_on_host and bool(self.stepper.trainer._skipped)

    def checked_totals(self) -> Totals:
        """The epoch's sums so far, over all ranks, unless a step has gone wrong."""
        with using(self._runner.ctx):
            mine, held_back = self._means.totals_with(self.stepper.trainer.skipped_steps)
        totals = _measures.joined(self._world._gather(mine))
        require_finite_figures(_measures.means_of(totals))
        if held_back:
            names = self.stepper.bad_gradients()
            shown = ", ".join(names[:_NAMES_SHOWN]) + " and others" * (len(names) > _NAMES_SHOWN)
            whose = f"the gradient of {shown}" if names else "a gradient"
            raise Diverged(f"{whose} is not finite, though the loss is")
        return totals

    def is_save_due(self) -> bool:
        settings = self._runner.settings
        if self.steps_into_epoch == self.steps_per_epoch:
            return False  # The end of the epoch saves.
        if settings.checkpoint_steps and self._run.step % settings.checkpoint_steps == 0:
            return True
        return time.monotonic() - self._saved_at > 60 * settings.checkpoint_minutes

    def end_epoch(self, figures: dict[str, float], is_best: bool) -> None:
        self._run.history.append(figures)
        self.best_epoch = self._run.epoch if is_best else self.best_epoch
        self._means, self._epoch_started = Means(), time.perf_counter()
        self.save()

    def save(self) -> None:
        """Writes the present state, unless any of it is not finite."""
        stored, optimizer = self._present()
        is_best = 0 < self.best_epoch == self._run.epoch and not self.steps_into_epoch
        with self._world._together():
            if self._world.rank == 0:
                _saving.save(self._run.path, stored, optimizer, is_best)
        self._saved, self._saved_at = stored, time.monotonic()

    def go_back(self) -> None:
        """To the latest save, with a lower rate and fresh moments.

        If that did not help the last time, its weights may be spoilt already, though finite. The
        start of the epoch is safer, since validation has tried those.
        """
        good = self._saved
        if self._went_back_to == good.place.step and good.epoch_start:
            step = good.place.epoch * self.steps_per_epoch
            start = replace(good.place, step=step, totals={}, seconds=0.0)
            good = replace(good, place=start, parameters=good.epoch_start)
        self._went_back_to = good.place.step
        self._run._restore(good)
        lower = self.rate_factor * _RATE_AFTER_DIVERGENCE
        self._enter(replace(good.place, rate_factor=lower, recoveries=self.recoveries + 1))
        self.save()

    def return_to_best(self) -> None:
        run = self._run
        if self.best_epoch != run.epoch or self._calibration:
            with self._world._together():
                run._restore(_checkpoint.read(run.path / _folder.BEST))

    def _enter(self, place: Place) -> None:
        run = self._run
        run.epoch, run.step, run.history = place.epoch, place.step, list(place.history)
        self.best_epoch, self.recoveries = place.best_epoch, place.recoveries
        self.rate_factor = place.rate_factor
        self._means = Means(place.totals if self._world.rank == 0 else None)
        self._epoch_started = time.perf_counter() - place.seconds
        self.stepper = Stepper(self._runner, self.steps_per_epoch, place.step, place.rate_factor)
        if targets := self._runner.targets:
            # A checkpoint's errors calibrate its own weights, not those that validation will see.
            self._runner.targets = replace(targets, errors=None)

    def _present(self) -> tuple[Checkpoint, Mapping[str, Array]]:
        run = self._run
        place = Place(
            epoch=run.epoch,
            step=run.step,
            best_epoch=self.best_epoch,
            history=list(run.history),
            totals=self.checked_totals(),
            seconds=self.seconds if self.steps_into_epoch else 0.0,
            rate_factor=self.rate_factor,
            recoveries=self.recoveries,
        )
        self.stepper.share_statistics()
        with using(self._runner.ctx):
            weights = {path: p.data().asnumpy() for path, p in run.model.params_by_path().items()}
            optimizer = self.stepper.trainer.get_state()
        self._require_finite(weights | {f"the optimiser's {k}": v for k, v in optimizer.items()})
        stored = Checkpoint(
            run.settings,
            run.model.spec,
            self._runner.preprocessing,
            place,
            weights,
            self._errors(),
            run._valid_checksum,
            self._fingerprints,
            self._epoch_start(),
        )
        return stored, optimizer

    def _epoch_start(self) -> dict[str, Array] | None:
        if not self.steps_into_epoch:
            return None
        return self._saved.epoch_start if self._saved.place.totals else self._saved.parameters

    def _require_finite(self, arrays: Mapping[str, Array]) -> None:
        mine = next((name for name, array in arrays.items() if not all_finite(array)), None)
        if name := next(filter(None, self._world._gather(mine)), None):
            raise Diverged(f"{name} is not finite")

    def _errors(self) -> Array | None:
        """What calibrates the intervals of the present weights."""
        part, targets = self._calibration, self._runner.targets
        if part is None or targets is None:
            return None
        return targets.errors_of(self._runner.answers(part), part.y)


def require_finite_figures(figures: Mapping[str, float], where: str = "") -> None:
    if bad := [f"{name} is {value}" for name, value in figures.items() if not math.isfinite(value)]:
        raise Diverged(where + ", ".join(bad))
