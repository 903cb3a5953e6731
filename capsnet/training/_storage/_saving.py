"""Writing a run's checkpoints, in an order that leaves it resumable after any crash."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet._devices import Array
from capsnet.errors import RunError
from capsnet.formats._atomic import whole_file
from capsnet.model import Spec
from capsnet.training._storage import _checkpoint, _folder
from capsnet.training._storage._checkpoint import Checkpoint


def begin(run: Path, settings: dict[str, Any], spec: Spec, best: Path | None) -> None:
    """Records the settings. Other commands take them from `best.h5`, so that is made anew."""
    with writing(run):
        _folder.write_config(run, settings)
        if best:
            stored = replace(_checkpoint.read(best), settings=settings, spec=spec)
            _checkpoint.write(run / _folder.BEST, stored)


def save(run: Path, stored: Checkpoint, optimizer: Mapping[str, Array], is_best: bool) -> None:
    """`last.h5` goes first, since resuming makes the other files anew from it."""
    with writing(run):
        _checkpoint.write(run / _folder.LAST, stored, optimizer)
        if is_best:
            _checkpoint.write(run / _folder.BEST, stored)
        _folder.write_history(run, stored.place.history)
        if count := stored.settings["keep_checkpoints"]:
            _keep(run, stored.place.step, count)


@contextmanager
def writing(run: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write to {run}: {error.strerror}. The files there are whole. Free some space, "
            "mend the folder's permissions or move it, and go on with --resume."
        ) from error


def _keep(run: Path, step: int, count: int) -> None:
    (run / _folder.KEPT).mkdir(exist_ok=True)
    newest = _folder.kept_checkpoint(run, step)
    with whole_file(newest) as temporary:
        try:
            os.link(run / _folder.LAST, temporary)  # The next save replaces the name, not the file.
        except OSError:
            shutil.copyfile(run / _folder.LAST, temporary)
    # Those of later steps are from a course that the run has since left.
    earlier = [path for path in _folder.kept_checkpoints(run) if path <= newest]
    for path in set(_folder.kept_checkpoints(run)) - set(earlier[-count:]):
        path.unlink()
