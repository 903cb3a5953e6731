"""A run from its settings to its result. All is checked before anything is written."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from capsnet import parallel
from capsnet._text import as_argument
from capsnet.errors import InputError, RunError
from capsnet.model import Model
from capsnet.training import _progress
from capsnet.training._fitting import _events
from capsnet.training._fitting._callbacks import Callbacks
from capsnet.training._fitting._course import Course
from capsnet.training._fitting._loop import Loop
from capsnet.training._fitting._signals import Signals
from capsnet.training._opening._plan import plan
from capsnet.training._opening._preparing import Prepared, prepare, require_alike
from capsnet.training._opening._resuming import Stopped
from capsnet.training._outputs import _drawing
from capsnet.training._rows._later_data import ARRAYS
from capsnet.training._run import Run
from capsnet.training._storage import _folder


def train(
    model_class: type[Model],
    given: Mapping[str, Any],
    out: Path | None,
    callbacks: Iterable[object],
    signals: Signals,
    verbose: bool,
) -> Run:
    """Trains a new run. In `given`, "data" and "test_data" may be arrays."""
    world = parallel.world()
    is_first = world.rank == 0
    with world._together():
        hooks = Callbacks(callbacks)
        if out and is_first:
            _folder.check_free(out)  # before the data, which can take long to read
        prepared = prepare(model_class, given, None, verbose and is_first)
        drawn = _drawing.file_names(prepared.runner, prepared.splits.train)
        if out and is_first and prepared.runner.settings.report:
            _folder.check_free(out, drawn)
    require_alike(prepared)
    with ExitStack() as lock:
        with world._together():
            claim = _folder.claimed(out, prepared.runner.settings.model)
            mine = os.fspath(lock.enter_context(claim)) if is_first else None
        path = Path(world._gather(mine)[0])
        return _carry_out(prepared, path, hooks, signals, verbose and is_first)


def resume(
    model_class: type[Model],
    changes: Mapping[str, Any],
    stopped: Stopped,
    callbacks: Iterable[object],
    signals: Signals,
    verbose: bool,
) -> Run:
    """Goes on with a run, after `changes` to its settings."""
    world = parallel.world()
    verbose = verbose and world.rank == 0
    with world._together():
        hooks = Callbacks(callbacks)
        given = stopped.settings_with(changes, model_class)
        prepared = stopped.fit(prepare(model_class, given, stopped.last, verbose))
    require_alike(prepared)
    return _carry_out(prepared, stopped.path, hooks, signals, verbose)


def _carry_out(
    prepared: Prepared, path: Path, hooks: Callbacks, signals: Signals, verbose: bool
) -> Run:
    world, runner, splits = parallel.world(), prepared.runner, prepared.splits
    run = Run(runner, path, verbose)
    run._begin(splits)
    with ExitStack() as scopes:
        if world.rank == 0:
            scopes.enter_context(_progress.logged(path))
        scopes.enter_context(_explaining_the_end(run))
        with runner.explaining_memory(training=True), signals.deferred():
            _progress.say(plan(runner, splits, path), verbose)
            course = Course(run, splits, prepared.fingerprints, prepared.last, prepared.best)
            if world.rank == 0:
                scopes.enter_context(_events.logging(run, splits, hooks))
            shown = _progress.Progress(runner.settings.epochs, verbose)
            Loop(run, splits, course, hooks, shown, signals).train()
        with world._together():
            if world.rank == 0:
                run._conclude()
        run.result = world._gather(run.result)[0]
        hooks.fire("on_end", run)
    return run


@contextmanager
def _explaining_the_end(run: Run) -> Iterator[None]:
    """Says how to go on after an interrupt, and keeps what ended the run in its log."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.args = (f"Interrupted. To go on from the last checkpoint:\n  {_resuming(run)}",)
        _progress.say(str(interrupt).splitlines(), verbose=False)
        raise
    except Exception as error:
        kind = "Error" if isinstance(error, InputError | RunError) else type(error).__name__
        _progress.say(f"{kind}: {error}".splitlines(), verbose=False)
        raise


def _resuming(run: Run) -> str:
    model = run.settings["model"]
    own = [model] * (":" in model)
    if arrays := [key for key in ("data", "test_data") if run.settings[key] == ARRAYS]:
        again = "".join(f", {key}=..." for key in ["model"] * len(own) + arrays)
        return f"capsnet.train(resume={os.fspath(run.path)!r}{again})"
    place = as_argument(run.path)
    return shlex.join(["capsnet", "train", "--resume", place, *["--model"] * len(own), *own])
