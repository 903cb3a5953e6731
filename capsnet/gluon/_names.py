"""The names in a weights file: picking some, changing them, and knowing MXNet's older ones."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from capsnet._text import printable
from capsnet.errors import InputError

_T = TypeVar("_T")
_LISTED = 12
_UNFUSED = re.compile(r"(?<![^.])_unfused\.(?P<layer>\d+)\.((?P<side>[lr])_cell\.)?")


def is_under(name: str, prefix: str) -> bool:
    """Whether `name` begins with whole steps of `prefix`: `1.bias` is under `1`, `10.bias` not."""
    return _rest(name, prefix) is not None


def _rest(name: str, prefix: str) -> str | None:
    """What follows the prefix and its separator. In Gluon's full names that is an underscore."""
    separator = "." if "." in name else "_"
    stem = prefix.removesuffix(separator)
    if not stem or name == stem:
        return name.removeprefix(stem)
    return name[len(stem) + 1 :] if name.startswith(stem + separator) else None


def renamed(name: str, rename: Mapping[str, str]) -> str:
    """`name` with the longest of the old prefixes that it has changed to its new one."""
    for old in sorted(rename, key=len, reverse=True):
        if (rest := _rest(name, old)) is not None:
            new = rename[old]
            return new + ("" if new.endswith((".", "_")) or not (new and rest) else ".") + rest
    return name


def destinations(prefixes: Sequence[str], rename: Mapping[str, str]) -> list[str]:
    """The prefixes under which the names under `prefixes` end up."""
    moved = under(rename, prefixes) if prefixes else []
    return [renamed(prefix, rename) for prefix in (*prefixes, *moved)]


def chosen(
    arrays: Mapping[str, _T], prefixes: Sequence[str], rename: Mapping[str, str], file: object
) -> dict[str, _T]:
    """The entries under any of the prefixes, or all if there are none, under their new names."""
    for prefix in (*prefixes, *rename):
        if not any(is_under(name, prefix) for name in arrays):
            raise InputError(
                f"no name in {file} begins with {prefix!r}. Choose from: {_stems(arrays)}."
            )
    origins: dict[str, str] = {}
    for name in under(arrays, prefixes):
        if (other := origins.setdefault(new := renamed(name, rename), name)) != name:
            clash = printable(f"{other} and {name} in {file} would both become {new}")
            raise InputError(f"{clash}. Rename one of them, or leave it out with prefix.")
    return {new: arrays[old] for new, old in origins.items()}


def under(names: Iterable[str], prefixes: Sequence[str]) -> list[str]:
    """The names under any of the prefixes, or all if there are none."""
    return [name for name in names if any(is_under(name, start) for start in prefixes or [""])]


def _stems(names: Iterable[str]) -> str:
    stems = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    return printable(", ".join(stems[:_LISTED])) + ", ..." * (len(stems) > _LISTED)


def without_roles(arrays: Mapping[str, _T]) -> dict[str, _T]:
    """An exported model marks its weights with `arg:` and its running statistics with `aux:`."""
    return {name[4:] if name[:4] in ("arg:", "aux:") else name: a for name, a in arrays.items()}


def fused(path: str) -> str:
    """MXNet files a recurrent layer's `r0_i2h_bias` as `_unfused.0.r_cell.i2h_bias`."""
    return _UNFUSED.sub(lambda found: f"{found['side'] or 'l'}{found['layer']}_", path)


def unfused(name: str, is_bidirectional: bool) -> str:
    """The way back, for the name of one of such a layer's own parameters."""
    place, _, rest = name.partition("_")
    return f"_unfused.{place[1:]}." + f"{place[0]}_cell." * is_bidirectional + rest


def by_path(arrays: Mapping[str, _T], paths: Mapping[str, str], prefix: str) -> dict[str, _T]:
    """Full names such as `net0_dense0_weight` turned into the attribute paths that `paths` gives.

    The net's own `prefix` is numbered by how many nets were made before it, so the file may have
    another one, or none.
    """
    known = set(paths.values())
    first_words = {name.partition("_")[0] for name in arrays}
    theirs = f"{first_words.pop()}_" if len(first_words) == 1 else ""

    def path_of(name: str) -> str:
        guesses = () if name in known else (name, prefix + name, prefix + name.removeprefix(theirs))
        return next((paths[guess] for guess in guesses if guess in paths), name)

    found = {path_of(name): array for name, array in arrays.items()}
    return found if len(found) == len(arrays) else dict(arrays)
