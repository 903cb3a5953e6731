"""The run folder: its files, and how a new run gets one without harming another."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from capsnet.errors import InputError
from capsnet.formats._atomic import remove_partial_files, whole_file

CONFIG, METRICS, BEST, LAST = "config.json", "metrics.jsonl", "best.h5", "last.h5"
LOG, KEPT = "train.log", "checkpoints"
_RUNS = Path("runs")


def check_free(out: Path, other_files: Iterable[str] = ()) -> None:
    """Refuses an `out` in which a new run would replace something."""
    remedy = "Choose another folder for --out, or leave it out to get a new one."
    try:
        taken = [name for name in (BEST, LAST, METRICS) if (out / name).exists()]
        in_the_way = [name for name in (CONFIG, *other_files) if (out / name).exists()]
        taken += [LOG] * (CONFIG in in_the_way and (out / LOG).exists())
        is_file = out.exists() and not out.is_dir()
    except OSError as error:
        raise InputError(f"cannot use the folder {out}: {error.strerror}. {remedy}") from None
    if taken:
        raise InputError(f"{out} already holds a run, which --resume continues. {remedy}")
    if in_the_way:
        raise InputError(f"{out} already holds {in_the_way[0]}, which a run writes. {remedy}")
    if is_file:
        raise InputError(f"{out} is a file, and a run needs a folder. {remedy}")


@contextmanager
def claimed(out: Path | None, model_name: str) -> Iterator[Path]:
    """Makes `out`, or the next free `runs/<model>-<n>`, the folder of this run and no other."""
    try:
        path = out or _make_next(re.sub(r".*[:.]", "", model_name).lower())
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot start a run in {out or _RUNS}: {error.strerror}. Choose another folder "
            "with --out."
        ) from None
    with locked(path):
        check_free(path)  # Another process may have come and gone while the data was read.
        yield path


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """Keeps other processes from training here. The system lifts the lock when this one dies."""
    try:
        log = (run / LOG).open("ab")
    except OSError as error:
        raise InputError(
            f"cannot write to {run}: {error.strerror}. Mend its permissions, or use another folder."
        ) from None
    with log:
        if not _lock(log.fileno()):
            raise InputError(
                f"another process is training in {run}. Wait for it to end, or stop it."
            )
        for place in (run, run / KEPT):
            remove_partial_files(place)
        yield


def _lock(descriptor: int) -> bool:
    # Windows has no such locks, nor have some clusters' file systems. Runs must work there too.
    with suppress(ImportError, OSError):
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def log(run: Path, text: str) -> None:
    """Adds to `train.log`. On a full disk, the next checkpoint says what is wrong."""
    with suppress(OSError), (run / LOG).open("ab") as file:
        file.write(f"{text}\n".encode(errors="backslashreplace"))


def kept_checkpoint(run: Path, step: int) -> Path:
    return run / KEPT / f"step-{step:09}.h5"


def kept_checkpoints(run: Path) -> list[Path]:
    """The oldest first."""
    return sorted((run / KEPT).glob(f"step-{'[0-9]' * 9}.h5"))


def _make_next(stem: str) -> Path:
    _RUNS.mkdir(exist_ok=True)
    numbers = count(1)
    while True:
        path = _RUNS / f"{stem}-{next(numbers)}"
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path


def find_checkpoint(run: Path) -> Path:
    """`run` itself if it is a file, or else the best checkpoint in it."""
    for path in (run, run / BEST, run / LAST):
        if path.is_file():
            return path
    problem = f"holds neither {BEST} nor {LAST}" if run.exists() else "does not exist"
    raise InputError(
        f"the run {run} {problem}. Give a folder made by `capsnet train`, or a .h5 file from one."
    )


def write_config(run: Path, settings: Mapping[str, Any]) -> None:
    _write(run / CONFIG, json.dumps(settings, indent=2, allow_nan=False) + "\n")


def write_history(run: Path, history: Iterable[Mapping[str, float]]) -> None:
    _write(run / METRICS, "".join(json.dumps(row, allow_nan=False) + "\n" for row in history))


def read_history(run: Path) -> list[dict[str, float]] | None:
    """Every finished epoch's figures, or None if the folder lacks their file."""
    path = run / METRICS
    if not path.is_file():
        return None
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        return [{**row, "epoch": int(row["epoch"])} for row in rows]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Give {run / BEST} as the run, which does without it."
        ) from None


def _write(path: Path, text: str) -> None:
    with whole_file(path) as temporary:
        temporary.write_bytes(text.encode())
