"""Files that are written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

__all__ = ["whole_file"]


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
    temporary = target.with_name(f".partial-{secrets.token_hex(8)}{suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        if temporary.exists():
            temporary.unlink()
