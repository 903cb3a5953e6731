"""Tables as people save them, as text or as a workbook, read into named columns of cells."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path
from statistics import mode
from typing import Any

from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats import _delimited, _xlsx
from capsnet.formats._body import BETWEEN_CELLS, Body
from capsnet.formats._cells import name_key, read_number, tidy
from capsnet.formats._header import HEAD_ROWS, Keys, Row, count_names, find_start
from capsnet.formats._layout import Layout
from capsnet.formats._reading import damaged, open_unzipped, unzipped_suffix

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_UNREAD_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".feather")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by name, in their order: cells joined by `BETWEEN_CELLS`, or an array of numbers.

    `row_numbers` are what the user calls the rows. `separator` is None unless the table was text.
    """

    name: str
    columns: dict[str, str | NDArray[Any]]
    has_header: bool
    row_numbers: Sequence[int]
    is_file: bool = False
    separator: str | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.row_numbers)

    def cells(self, column: str) -> list[str]:
        stored = self.columns[column]
        return stored.split(BETWEEN_CELLS) if isinstance(stored, str) else list(map(str, stored))


def is_table_file(path: Path) -> bool:
    """Whether the file is named as a table is, or holds a workbook or lines of text."""
    suffix = unzipped_suffix(path)
    with open_unzipped(path) as stream:
        start = stream.read(4096)
    if start.startswith(b"PK\x03\x04"):
        return suffix in _WORKBOOK_SUFFIXES + _UNREAD_SUFFIXES or _xlsx.is_xlsx(path)
    if start.startswith((b"\x93NUMPY", b"\0\0\x08")):
        return False
    if suffix in _TEXT_SUFFIXES + _WORKBOOK_SUFFIXES + _UNREAD_SUFFIXES:
        return True
    return suffix not in (".npy", ".npz", ".bin") and b"\n" in start and b"\0" not in start


def read_table(path: Path, layout: Layout, names: Collection[str] = ()) -> Table:
    """The table in a file.

    A row with these column `names` is the header. That counts for more than `layout`, which
    may describe another file of the same run.
    """
    expected = frozenset(map(name_key, names)) - {""}
    notes: list[str] = []
    rows, separator = _read_rows(path, layout, expected, notes)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise InputError(f"{path} is empty. Check how it was saved.")
    if layout.header_row is None or any(count_names(cells, expected) for _, cells in head):
        header, start = find_start([cells for _, cells in head], expected)
        notes += _notes_on_start(head, header, start, expected)
        rows = chain(head[start:], rows)
    else:
        header, rows = _below(layout.header_row, chain(head, rows), path)
    head = list(islice(rows, HEAD_ROWS))
    titles = _titles(header, head, separator)
    body = Body(path, header, len(titles), separator)
    columns = _without_margins(titles, body.read(chain(head, rows)), separator)
    names = column_names([title for title, _ in columns], notes)
    named: dict[str, Any] = {name: cells for name, (_, cells) in zip(names, columns, strict=True)}
    notes += body.notes()
    return Table(
        str(path),
        named,
        header is not None,
        body.row_numbers,
        is_file=True,
        separator=separator,
        notes=tuple(notes),
    )


def column_names(titles: Sequence[str], notes: list[str]) -> list[str]:
    """A name of its own for each column: "column 3" without a title, "a (2)" for a second "a"."""
    names = [tidy(title) or f"column {number}" for number, title in enumerate(titles)]
    while repeated := [name for name, count in Counter(names).items() if count > 1]:
        places = [place for place, name in enumerate(names) if name == repeated[0]]
        for count, place in enumerate(places, 1):
            names[place] += f" ({count})"
        listed = ", ".join(repr(names[place]) for place in places)
        notes.append(f"columns that share a name are told apart as {listed}")
    return names


def _read_rows(
    path: Path, layout: Layout, expected: Keys, notes: list[str]
) -> tuple[Iterator[Row], str | None]:
    if _xlsx.is_xlsx(path):
        return _xlsx.read_rows(path, layout.sheet, expected, notes), None
    if unzipped_suffix(path) in _WORKBOOK_SUFFIXES:
        raise damaged(path, "it is not a workbook, or it has a password")
    if unzipped_suffix(path) in _UNREAD_SUFFIXES:
        raise InputError(f"{path} is in a format that cannot be read. Save it as CSV or .xlsx.")
    return _delimited.read_rows(path, layout, expected, notes)


def _notes_on_start(
    head: list[Row], header: list[str] | None, start: int, expected: Keys
) -> Iterator[str]:
    first = start - (header is not None)
    if first:
        yield f"the table starts in row {head[first][0]}"
    if header and any(map(read_number, header)) and not count_names(header, expected):
        yield f"row {head[first][0]} is taken for the header; set header_row=0 if it is data"


def _below(
    header_row: int, rows: Iterator[Row], path: Path
) -> tuple[list[str] | None, Iterator[Row]]:
    if header_row == 0:
        return None, rows
    rows = dropwhile(lambda row: row[0] < header_row, rows)
    number, header = next(rows, (None, None))
    if number != header_row:
        raise InputError(f"row {header_row} of {path} is empty. Correct header_row.")
    return header, rows


def _titles(header: list[str] | None, head: list[Row], separator: str | None) -> list[str]:
    """What stands above each column, which may be nothing."""
    if not head:
        return header or []
    width = mode(len(cells) for _, cells in head)
    if header is None:
        return [""] * width
    titles = list(header)
    # np.savetxt writes its header as a comment.
    if titles[0] == "#" and separator == " " and len(titles) > width:
        del titles[0]
    if len(titles) == width - 1 and _has_row_names(head, separator):
        return ["", *titles]
    while len(titles) > width and not titles[-1].strip():
        titles.pop()
    return titles


def _has_row_names(head: list[Row], separator: str | None) -> bool:
    """Whether each row starts with a name or a number of its own, above which R writes no title."""
    firsts = [cells[0] for _, cells in head]
    counts_up = firsts == [str(count + 1) for count in range(len(head))]
    # A subset keeps its rows' old numbers. Between commas, they may be halves of 80,5 instead.
    are_numbers = separator != "," and all(map(str.isdecimal, firsts))
    are_names = len(set(firsts)) == len(firsts) and (
        are_numbers or not any(map(read_number, firsts))
    )
    return len(head) > 1 and (counts_up or are_names) and any(cells[-1] for _, cells in head)


def _without_margins(
    titles: list[str], columns: list[str], separator: str | None
) -> list[tuple[str, str]]:
    """The columns, less the blank ones after a last separator or around a table on a sheet."""
    pairs = list(zip(titles, columns, strict=True))
    used = [
        place
        for place, (title, cells) in enumerate(pairs)
        if title.strip() or cells.strip(BETWEEN_CELLS + " \t")
    ]
    has_left_margin = separator is None or any(titles)
    return pairs[used[0] if has_left_margin else 0 : used[-1] + 1]
