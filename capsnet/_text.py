"""Users' names and paths, as they type them and as they are safely shown."""

import os
import re
from pathlib import Path


def as_path(typed: str | os.PathLike[str]) -> Path:
    """With "~" expanded. `Path.expanduser` would raise on "~typo"."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def printable(text: str) -> str:
    """A name from a file must not break a line or send the terminal commands."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_argument(path: object) -> str:
    """A path for a command to copy, in which a leading dash would be read as a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def escape(characters: re.Pattern[str], text: str) -> str:
    """Spells those characters out, as Python does."""
    return characters.sub(lambda match: repr(match[0])[1:-1], text)
