"""Files that are written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PARTIAL = ".partial-"


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new path to write to, which replaces `path` when the block ends without an error.

    The temporary path is hidden, lies beside the target and has its suffix. The folder must
    exist. After an error or an interrupt the temporary file is gone and the target is as it was.
    """
    target = Path(path)
    if target.exists() and not target.is_file():
        # A pipe or a device such as /dev/null must be written to, never replaced.
        yield target
        return
    suffix = target.suffix
    target = target.resolve()
    temporary = target.with_name(f"{_PARTIAL}{secrets.token_hex(8)}{suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
        _sync_folder(target.parent)
    finally:
        if temporary.exists():
            temporary.unlink()


def remove_partial_files(folder: Path) -> None:
    """Clears up after a process that was killed while it wrote. No other may be writing there."""
    for path in folder.glob(f"{_PARTIAL}*"):
        with suppress(OSError):
            path.unlink()


def _sync_folder(folder: Path) -> None:
    """Makes a rename last through a loss of power, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
