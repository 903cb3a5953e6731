"""What a stopped run left in its folder, and which of its settings may change as it goes on."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capsnet import parallel
from capsnet.errors import InputError
from capsnet.model import Model
from capsnet.training._config._files import read_config
from capsnet.training._config._settings import flatten, require_known, resolve
from capsnet.training._opening._preparing import PLACES, Prepared
from capsnet.training._rows._later_data import ARRAYS
from capsnet.training._storage import _checkpoint, _folder
from capsnet.training._storage._checkpoint import Checkpoint, Place

_COURSE = ("epochs", "patience", "lr", "rates", "clip_norm", "clip_value", "max_recoveries")
_UPKEEP = (
    *("micro_batch_size", "checkpoint_minutes", "checkpoint_steps", "keep_checkpoints"),
    *("read_test", "report", "tensorboard", "log_every"),
)


@dataclass(frozen=True)
class Stopped:
    """A run's folder, which this job has locked."""

    path: Path
    settings: dict[str, Any]
    last: Checkpoint | None
    """None if the run was killed before its first checkpoint."""

    def settings_with(self, changes: Mapping[str, Any], model: type[Model]) -> dict[str, Any]:
        """The stored settings after `changes`, if those leave it the same run."""
        for name in ("data", "test_data"):
            if self.settings.get(name) == ARRAYS and name not in changes:
                raise InputError(
                    f"this run's {name} was given as arrays, which a run does not keep. Give them "
                    f"again, as in capsnet.train(resume=..., {name}=(x, y))."
                )
        if (name := str(self.settings.get("model"))) != changes["model"] and ":" not in name:
            raise InputError(f"this run trains the model {name}. Leave out --model.")
        require_known(model, self.settings, self.path)
        plain = {key: value for key, value in changes.items() if key not in PLACES}
        before, after = (flatten(*resolve(model, self.settings | c)) for c in ({}, plain))
        for name in sorted(plain.keys() - {*_COURSE, *_UPKEEP}):
            if before[name] != after[name]:
                raise InputError(
                    f"this run has {name}={self.settings.get(name)}, and with another value it "
                    "would not be the same run. Leave that out, or start a new one from its "
                    "weights with --set init_from=RUN."
                )
        if self.last and after["epochs"] < (begun := self.last.place.epochs_begun):
            raise InputError(
                f"this run has reached epoch {begun}, and --epochs counts from its start. Give "
                f"{begun} or more."
            )
        return {**self.settings, **changes}

    def fit(self, prepared: Prepared) -> Prepared:
        """Squares the stored place with the new settings and the folder, and says so in notes."""
        if self.last is None:
            return prepared.with_notes("starting over, as the run had saved no checkpoint yet")
        place, now = self.last.place, prepared.runner.settings
        notes = [
            f"resuming after step {place.step:,}, with {place.epoch} of {now.epochs} epochs done"
        ]
        if now.epochs != self.settings["epochs"] and now.schedule == "cosine":
            notes.append(f"the cosine schedule now runs over {now.epochs} epochs")
        if (now.lr, list(now.rates)) != (self.settings["lr"], self.settings["rates"]):
            place = replace(place, rate_factor=1.0, recoveries=0)
        elif place.recoveries:
            notes.append(f"divergences have left {place.rate_factor:.3g} times the learning rate")
        best = None
        if place.epoch and place.best_epoch != place.epochs_begun:
            best = self._best_before(place, now.steps_per_epoch(len(prepared.splits.train)))
            if not best:
                notes.append(
                    f"{_folder.BEST} is missing or damaged, or is from further on, so a later "
                    "epoch takes its place"
                )
                place = replace(place, best_epoch=0 if place.totals else place.epoch)
        last = replace(self.last, place=place)
        return replace(prepared, last=last, best=best).with_notes(*notes)

    def _best_before(self, place: Place, steps_per_epoch: int) -> Path | None:
        """After going back to a kept checkpoint, `best.h5` may be from a course that is left."""
        kept = _folder.kept_checkpoint(self.path, place.best_epoch * steps_per_epoch)
        for file in (self.path / _folder.BEST, kept) if place.best_epoch else ():
            with suppress(InputError):
                if _checkpoint.read(file).place.history == place.history[: place.best_epoch]:
                    return file
        return None


@contextmanager
def opened(run: Path) -> Iterator[Stopped]:
    """`run` is a run's folder, its `last.h5`, or one of the checkpoints that it kept."""
    world = parallel.world()
    with ExitStack() as locks:
        with world._together():
            try:
                place = _folder_of(run)
            except OSError as error:
                raise InputError(f"cannot read the run {run}: {error.strerror}") from None
            if world.rank == 0:
                locks.enter_context(_folder.locked(place))
        with world._together():
            stopped = _read(run if run.is_file() else place / _folder.LAST, place)
        yield stopped


def _folder_of(run: Path) -> Path:
    if run.is_file():
        if run.name == _folder.LAST:
            return run.parent
        if run.absolute().parent.name == _folder.KEPT:
            return run.absolute().parents[1]
        _resumable(run, "Give the run's folder.")
        # The folder that it lies in may be another run's, or no run's at all.
        raise InputError(
            f"a run goes on in a folder of its own. Copy {run} into one as {_folder.LAST}, and "
            "resume that."
        )
    started = (run / _folder.LOG).is_file() and (run / _folder.CONFIG).is_file()
    if not (started or (run / _folder.LAST).is_file()):
        problem = f"has no {_folder.LAST}" if run.exists() else "does not exist"
        raise InputError(
            f"the run {run} {problem}, so there is nothing to resume. Give a folder made by "
            "`capsnet train`, or start a new run."
        )
    return run


def _read(file: Path, place: Path) -> Stopped:
    if not file.exists() and not (place / _folder.BEST).exists():
        return Stopped(place, read_config(place / _folder.CONFIG), None)
    if not file.exists():
        raise InputError(f"{file} is missing. {_way_on(file, place)}")
    last = _resumable(file, _way_on(file, place))
    return Stopped(place, last.settings, last)


def _resumable(file: Path, remedy: str) -> Checkpoint:
    last = _checkpoint.read(file, with_optimizer=True, remedy=remedy)
    if last.optimizer is None:
        raise InputError(
            f"{file} holds weights without their optimiser. Resume from the run's folder, or start "
            f"a new run from it with --set init_from={file}."
        )
    return last


def _way_on(file: Path, place: Path) -> str:
    others = [path for path in _folder.kept_checkpoints(place) if not _is_same(path, file)]
    if others:
        return f"Another is kept: --resume {others[-1]}."
    if (best := place / _folder.BEST).exists():
        return f"A new run can start from the best weights: --set init_from={best}."
    return "Copy it again, or start a new run."


def _is_same(first: Path, second: Path) -> bool:
    return second.exists() and first.samefile(second)
