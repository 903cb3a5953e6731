"""The groups of pictures that no split parts."""

import re

from capsnet.data._folders.parts import Parts
from capsnet.data._folders.tree import Tree, escaped_name
from capsnet.data._reading import Reading
from capsnet.errors import InputError


def set_groups(parts: Parts, tree: Tree, reading: Reading) -> None:
    """Unless a table gave them, groups are what a pattern finds in each picture's path."""
    if not reading.group:
        return
    is_column = any(entry.group for members in parts.values() for entry in members)
    pattern = None if is_column else _pattern(reading.group)
    for part, members in parts.items():
        for entry in members:
            if pattern and (match := pattern.search(escaped_name(entry.name))):
                entry.group = "/".join(filter(None, match.groups() or [match[0]])) or None
        if lost := next((entry for entry in members if entry.group is None), None):
            if part == "train" and reading.like is None:
                raise _no_group(tree.title(lost.name), reading.group, is_column)
            for entry in members:  # Only training rows are ever split.
                entry.group = None


def _pattern(group: str) -> re.Pattern[str]:
    try:
        return re.compile(group)
    except re.error as error:
        raise InputError(
            f"group is {group!r}, which is neither a column of the table of labels nor a regular "
            f"expression ({error}). Give one such as 'patient(\\d+)'."
        ) from error


def _no_group(title: str, group: str, is_column: bool) -> InputError:
    if is_column:
        return InputError(f"{title} has nothing in the column {group!r}. Give each image a group.")
    return InputError(
        f"group is {group!r}, which is no column of a table of labels, and as a regular "
        f"expression finds nothing in {title}. Give one such as 'patient(\\d+)'."
    )
