"""The one training loop. Under MPI every rank runs it, and all take each turn together."""

import math
import time
from collections.abc import Iterator, Mapping

from capsnet import parallel
from capsnet._text import counted
from capsnet.data._batches import training_batches
from capsnet.data._part import Part
from capsnet.data._splits import subset
from capsnet.errors import RunError
from capsnet.training._feeding import _measures
from capsnet.training._feeding._measures import Totals
from capsnet.training._feeding._runner import Runner
from capsnet.training._fitting._callbacks import Callbacks
from capsnet.training._fitting._course import Course, Diverged, require_finite_figures
from capsnet.training._fitting._signals import Signals
from capsnet.training._fitting._validation import validate
from capsnet.training._progress import Progress, brief
from capsnet.training._rows._splits import Splits
from capsnet.training._run import Run

# Reading a figure makes the host wait for a GPU, so it happens only this often.
_SECONDS_BETWEEN_READS = 0.5


class Loop:
    """Trains a run's model from its present place, and leaves it with its best epoch's weights."""

    def __init__(
        self,
        run: Run,
        splits: Splits,
        course: Course,
        callbacks: Callbacks,
        progress: Progress,
        signals: Signals,
    ) -> None:
        self._run, self._splits, self._course = run, splits, course
        self._callbacks, self._progress, self._signals = callbacks, progress, signals
        self._runner, self._world = run._runner, parallel.world()
        self._settings = self._runner.settings
        self._valid = splits.valid
        if self._valid is not None and (most := self._settings.max_valid_steps):
            # The same rows in every epoch, or the epochs could not be compared.
            self._valid = subset(self._valid, most * self._settings.batch_size, self._settings.seed)

    def train(self) -> None:
        """The caller defers signals."""
        while self._run.epoch < self._settings.epochs and not self._has_stalled():
            try:
                self._epoch()
            except Diverged as failure:
                self._recover(failure)
        self._stop_if(*self._agree(), is_saved=True)
        self._course.return_to_best()

    def _epoch(self) -> None:
        run, course = self._run, self._course
        self._stop_if(*self._agree(), is_saved=True)
        training = _measures.means_of(self._take_steps())
        validation = self._validate()
        run.epoch += 1
        figures = {
            "epoch": run.epoch,
            **{f"train_{name}": value for name, value in training.items()},
            **{f"valid_{name}": value for name, value in validation.items()},
            "lr": course.stepper.trainer.learning_rate,
            "seconds": round(course.seconds, 3),
        }
        if count := course.recoveries:
            figures["recoveries"] = count
        is_best = self._beats_best(figures)
        course.end_epoch(figures, is_best)
        self._progress.epoch(figures, f"valid_{monitored(self._runner)}", is_best)
        self._callbacks.fire("on_epoch", run, dict(figures))

    def _take_steps(self) -> Totals:
        """What is left of the epoch."""
        run, course = self._run, self._course
        done, last_read = course.steps_into_epoch, time.monotonic()
        with self._progress.bar(run.epoch + 1, course.steps_per_epoch, done) as bar:
            for batch in epoch_batches(self._runner, self._splits.train, run.epoch, done):
                if terms := course.step(batch):
                    self._callbacks.fire("on_step", run, terms)
                bar.update()
                is_read_due = time.monotonic() - last_read > _SECONDS_BETWEEN_READS
                # The next step would overwrite the gradient that is to be named.
                is_read_due |= course.has_held_back()
                stop, save, read = self._agree(course.is_save_due(), is_read_due)
                self._stop_if(stop)
                if save:
                    course.save()
                elif read:
                    loss = _measures.means_of(course.checked_totals())["loss"]
                    bar.set_postfix_str(f"loss {brief(loss)}", refresh=False)
                    last_read = time.monotonic()
        return course.checked_totals()

    def _agree(self, *wishes: bool) -> tuple[bool, ...]:
        """Whether any rank was asked to stop, and whether any has each of these wishes."""
        wishes = (self._signals.asked_to_stop, *wishes)
        return tuple(self._world.sum(wishes) > 0) if self._world.size > 1 else wishes

    def _validate(self) -> dict[str, float]:
        if self._valid is None:
            return {}
        self._course.stepper.share_statistics()
        figures = validate(
            self._runner, self._valid, self._run.step, lambda: self._signals.asked_to_stop
        )
        self._stop_if(figures is None)
        measured = numbers(figures or {})
        require_finite_figures(measured, "in validation, ")
        return measured

    def _stop_if(self, is_asked: object, *, is_saved: bool = False) -> None:
        if is_asked:
            if not is_saved:
                self._course.save()
            raise self._world._shared(KeyboardInterrupt())

    def _recover(self, failure: Diverged) -> None:
        course, most = self._course, self._settings.max_recoveries
        problem = f"training diverged in epoch {course.epochs_done + 1}: {failure}"
        if course.recoveries >= most:
            times, rate = course.recoveries, self._settings.lr * course.rate_factor
            tried = f" It has gone back {counted(times, 'time')} already." * (times > 0)
            raise self._world._shared(
                RunError(
                    f"{problem}.{tried} The checkpoints in {self._run.path} are from before that. "
                    f"Train again with --lr well below {rate:.3g}, or with --set clip_norm=1; "
                    "resume with them if the epochs so far went well. If that does not help, look "
                    "in the model for a slope without bound, such as a square root's at 0."
                )
            )
        course.go_back()
        self._progress.warn(
            f"{problem}. Going back to step {self._run.step:,} with {course.rate_factor:.3g} times "
            f"the learning rate ({course.recoveries} of at most {most} times)."
        )

    def _has_stalled(self) -> bool:
        patience, best = self._settings.patience, self._course.best_epoch
        if not (patience and best) or self._run.epoch - best < patience:
            return False
        self._progress.say(
            f"stopping early: valid_{monitored(self._runner)} has not improved since epoch {best}"
        )
        return True

    def _beats_best(self, figures: Mapping[str, float]) -> bool:
        """A tie goes to the lower loss. Without validation rows, the last epoch counts."""
        best = self._course.best_epoch
        if self._valid is None or not best:
            return True
        name = monitored(self._runner)
        sign = -1 if name in self._run.model.maximize else 1

        def rank(row: Mapping[str, float]) -> tuple[float, float]:
            return sign * row[f"valid_{name}"], row["valid_loss"]

        return rank(figures) < rank(self._run.history[best - 1])


def epoch_batches(runner: Runner, part: Part, epoch: int, done: int = 0) -> Iterator[Part]:
    """This rank's share of each batch of an epoch, but for the first `done`."""
    settings = runner.settings
    steps, per_pass = (
        settings.steps_per_epoch(len(part)),
        math.ceil(len(part) / settings.batch_size),
    )
    for number in range(done // per_pass, math.ceil(steps / per_pass)):
        yield from training_batches(
            part,
            settings.batch_size,
            seed=settings.seed,
            epoch=epoch * settings.passes + number,
            shift=settings.shift,
            flip=settings.flip,
            resized_crop=settings.resized_crop,
            rotate=settings.rotate,
            zoom=settings.zoom,
            fill=runner.preprocessing.black,
            balance=settings.balance,
            steps=slice(max(0, done - number * per_pass), steps - number * per_pass),
            share=parallel.world().share,
        )


def monitored(runner: Runner) -> str:
    """The name of the figure that picks the best epoch. `metrics.jsonl`'s spelling also serves."""
    return (runner.settings.monitor or runner.model.monitor).removeprefix("valid_")


def numbers(figures: Mapping[str, object]) -> dict[str, float]:
    """The figures that are single numbers."""
    return {name: value for name, value in figures.items() if isinstance(value, float)}
