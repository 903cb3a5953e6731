"""Users' names and paths, as they type them and as they are safely shown."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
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


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A question that names the nearest known word, or nothing when none is near."""
    near = get_close_matches(word.lower(), sorted(known), n=1, cutoff=cutoff)
    return f"Did you mean {near[0]!r}?" if near else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """That question, or else a sentence that lists all known words."""
    known = sorted(known)
    return did_you_mean(word, known) or f"Choose from: {', '.join(known)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
