"""Finding columns by the names and numbers that users give."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from capsnet.data._tables.words import is_untitled, listed, quoted
from capsnet.errors import InputError
from capsnet.formats._cells import name_key, tidy
from capsnet.formats._table import Table


def match_names(wanted: Iterable[str], columns: Collection[str]) -> dict[str, str]:
    """The column for each wanted name that has one: spelled the same, or the only one alike."""
    wanted = list(wanted)
    found = {name: tidy(name) for name in wanted if tidy(name) in columns}
    if len(found) < len(wanted):
        alike: dict[str, list[str]] = {}
        for column in set(columns) - set(found.values()):
            alike.setdefault(name_key(column), []).append(column)
        for name in wanted:
            if name not in found and len(alike.get(name_key(name), ())) == 1:
                found[name] = alike.pop(name_key(name))[0]
    return found


def choose_columns(table: Table, asked: Sequence[str], setting: str) -> list[str]:
    """The columns that a setting names, each once. An item may be a list with commas."""
    chosen = []
    for item in asked:
        pieces = item.split(",")
        while pieces:
            # A name may hold commas itself, so the longest run of pieces that is one wins.
            runs = (",".join(pieces[:count]) for count in range(len(pieces), 0, -1))
            run = next((run for run in runs if _find(table, run) is not None), pieces[0])
            if (column := _find(table, run)) is None:
                raise _no_such_column(table, run.strip(), setting)
            chosen.append(column)
            del pieces[: run.count(",") + 1]
    return list(dict.fromkeys(chosen))


def describe_columns(table: Table) -> str:
    if table.has_header:
        return f"Its columns are {listed(table.columns)}."
    last = len(table.columns) - 1
    hint = " If it has one, set header_row." if table.is_file else ""
    return f"It has no header, so its columns go by number, from 0 to {last}.{hint}"


def _find(table: Table, name: str) -> str | None:
    if found := match_names([name], table.columns):
        return found[name]
    columns = list(table.columns)
    if re.fullmatch(r"\s*-?[0-9]{1,9}\s*", name) and -len(columns) <= int(name) < len(columns):
        return columns[int(name)]
    return None


def _no_such_column(table: Table, name: str, setting: str) -> InputError:
    keys = {name_key(column): column for column in table.columns if not is_untitled(column)}
    near = get_close_matches(name_key(name), keys, n=1)
    hint = f" Did you mean {keys[near[0]]!r}?" if near else ""
    return InputError(
        f"{table.name} has no column {quoted(name)}, which {setting} names. "
        f"{describe_columns(table)}{hint}"
    )
