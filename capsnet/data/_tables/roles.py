"""What each column of a training table is for."""

import re
from dataclasses import dataclass

from capsnet.data._tables.columns import choose_columns, describe_columns
from capsnet.data._tables.words import called, listed
from capsnet.errors import InputError
from capsnet.formats._cells import name_key, read_number
from capsnet.formats._table import Table

_TARGET_NAMES = ("target", "label", "class", "y")
_INDEX_NAME = re.compile(r"column 0|Unnamed: 0")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|index)|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Wishes:
    """The settings of these names."""

    target: tuple[str, ...] = ()
    task: str = "auto"
    ignore: tuple[str, ...] = ()
    id_column: str | None = None
    categorical: tuple[str, ...] = ()
    group: str | None = None

    @property
    def names(self) -> list[str]:
        """Words that the header must hold."""
        items = [
            *self.target,
            *self.ignore,
            *self.categorical,
            self.id_column or "",
            self.group or "",
        ]
        return [name for name in items if name and not read_number(name.split(",")[0])]


@dataclass(frozen=True)
class Roles:
    """The table's columns by what they are for. The `categorical` ones are among the `inputs`."""

    inputs: list[str]
    targets: list[str]
    id_column: str | None
    categorical: list[str]


def assign_roles(table: Table, wishes: Wishes, notes: list[str], *, needs_target: bool) -> Roles:
    if table.is_file and not table.has_header:
        notes.append("no header, so columns go by number, from 0; set header_row if there is one")
    targets = choose_columns(table, wishes.target, "--target")
    ignored = choose_columns(table, wishes.ignore, "the setting ignore")
    # New rows come from new groups, so their answers must not depend on the group's name.
    ignored += choose_columns(table, [wishes.group] if wishes.group else [], "the setting group")
    categorical = choose_columns(table, wishes.categorical, "the setting categorical")
    asked_id = [wishes.id_column] if wishes.id_column else []
    ids = choose_columns(table, asked_id, "the setting id_column")
    if len(ids) > 1:
        raise InputError(f"id_column takes one column, got {listed(ids)}. Ignore the others.")
    if both := [column for column in targets if column in ignored + ids]:
        raise InputError(f"{called(both[0])} is the target, so it cannot be ignored, or name rows.")
    inputs = [column for column in table.columns if column not in targets + ignored + ids]
    if needs_target and not targets and inputs:
        targets = [_default_target(table, inputs.pop(), notes)]
    for column in [c for c in inputs if c not in categorical and _is_id(table, c)]:
        notes.append(
            f"{called(column)} only tells the rows apart, so it is no input; rename it to use it"
        )
        inputs.remove(column)
        ids.append(column)
    if not inputs:
        raise InputError(
            f"{table.name} has no column left to learn from. {describe_columns(table)} If it has "
            "more, set separator."
        )
    # A column called "id" makes a better name than pandas' index, which comes first.
    ids.sort(key=lambda column: not asked_id and bool(_INDEX_NAME.fullmatch(column)))
    return Roles(inputs, targets, next(iter(ids), None), categorical)


def _default_target(table: Table, last: str, notes: list[str]) -> str:
    if not (table.is_file or table.has_header):
        raise InputError(
            f"{table.name} has no labels or targets. Give them as y, or name a column by its "
            "number from 0, with --target or target=."
        )
    if table.has_header and name_key(last) not in _TARGET_NAMES:
        raise InputError(
            f"which column of {table.name} is to be predicted? {describe_columns(table)} Name "
            f"it, as in --target {last!r} (target= in Python)."
        )
    notes.append(f"the target is the last column, {listed([last])}; --target chooses another")
    return last


def _is_id(table: Table, column: str) -> bool:
    """Whether it is pandas' index, or is named as an id and has a new whole value in each row."""
    is_index = _INDEX_NAME.fullmatch(column)
    if not table.has_header or not (is_index or _ID_NAME.fullmatch(column)):
        return False
    cells = table.cells(column)
    if is_index and all(cell.strip().isdecimal() for cell in cells):
        return True
    has_fractions = any(re.fullmatch(r"\s*-?\d*[.,]\d*[1-9]\d*\s*", cell) for cell in cells[:100])
    return len(set(cells)) == len(cells) and not has_fractions
