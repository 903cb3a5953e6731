"""One table of labels: which column names the pictures, and which holds their classes."""

import re
from dataclasses import replace
from pathlib import Path

from capsnet.data._folders.entries import Entry, Several, part_named
from capsnet.data._folders.matching import Finder
from capsnet.data._folders.tree import suffix_of
from capsnet.data._labels import listing
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats._cells import name_key, tidy
from capsnet.formats._image import IMAGE_SUFFIXES
from capsnet.formats._table import read_table

_LABEL_TITLES = (
    *("label", "labels", "class", "class name", "classname", "category", "target", "y"),
    *("class id", "classid"),
)
_SPLIT_TITLES = ("split", "set", "subset", "part", "partition", "usage")
_NO_LABEL = ("", "nan", "NaN", "NA", "N/A", "#N/A", "NULL", "?")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")
_CELLS_TRIED = 500
_FEWEST_FOR_A_RIVAL = 4
_RIVALS_SHARE = 0.75


class LabelTable:
    """Raises unless some column names pictures that `finder` knows."""

    def __init__(self, path: Path, title: str, finder: Finder, reading: Reading) -> None:
        self.title, self._finder, self._reading = title, finder, reading
        named = [name for name in (reading.id_column, *reading.target) if name]
        layout = reading.layout
        self._table = read_table(path, layout, [name for name in named if not name.isdecimal()])
        if layout.header_row is None and (row := self._true_header()) is not None:
            self._table = read_table(path, replace(layout, header_row=row))
        if reading.like and not all(name.isdecimal() or self._titled(name) for name in named):
            # The names were given for the training data's table.
            reading = self._reading = replace(reading, id_column=None, target=())
        self._ids = self._column(reading.id_column) if reading.id_column else self._sole_column()
        self.files = self._table.cells(self._ids)
        self.row_numbers = self._table.row_numbers
        if not self._matches(self._ids)[0]:
            example = f", such as {self.files[0]!r}" if self.files else ""
            raise InputError(
                f"{title} names none of the images in its column {self._ids!r}{example}. "
                "Give the column of file names with --set id_column=NAME."
            )

    def entry(self, row: int, own_name: str | None, part: str | None) -> Entry | None:
        """The picture in a row. Of namesakes, it is the one beside the table or in `part`."""
        found = self._finder.find(self.files[row])
        if len(found) > 1:
            folder = (own_name or "").rpartition("/")[0]
            found = tuple(e for e in found if e.name.startswith(f"{folder}/")) or found
            found = tuple(e for e in found if e.part == (part or "train")) or found
        if len(found) > 1:
            raise InputError(
                f"{self.files[row]!r} in row {self.row_numbers[row]} of {self.title} may be "
                f"{found[0].name} or {found[1].name}. Give the path, with folder and suffix."
            )
        return found[0] if found else None

    def labels(self) -> tuple[list[str | None], str]:
        """Each row's class, and what to call the columns that hold it."""
        columns = [self._column(name) for name in self._reading.target] or self._label_columns()
        if len(columns) > 1:
            return self._flagged(columns), f"the columns {listing(columns)}"
        cells = self._table.cells(columns[0])
        spelled = {cell: _label(cell) for cell in set(cells)}
        if not any(spelled.values()):
            raise InputError(f"the column {columns[0]!r} of {self.title} is empty. Fill it in.")
        return [spelled[cell] for cell in cells], f"the column {columns[0]!r}"

    def groups(self) -> list[str] | None:
        column = self._titled(self._reading.group or "")
        return None if column is None else list(map(tidy, self._table.cells(column)))

    def parts(self) -> list[str | None] | None:
        """What a column such as "split" says, if it holds only the names of parts."""
        column = self._split_column()
        return None if column is None else list(map(part_named, self._table.cells(column)))

    def _split_column(self) -> str | None:
        columns = filter(None, map(self._titled, _SPLIT_TITLES))
        return next((c for c in columns if all(map(part_named, set(self._table.cells(c))))), None)

    def _titled(self, name: str) -> str | None:
        titles = self._table.columns
        return name if name in titles else {name_key(t): t for t in titles}.get(name_key(name))

    def _column(self, name: str) -> str:
        titles = list(self._table.columns)
        if found := self._titled(name):
            return found
        if name.isdecimal() and int(name) < len(titles):
            return titles[int(name)]
        raise InputError(f"{self.title} has no column {name!r}. Its columns are {listing(titles)}.")

    def _matches(self, column: str) -> tuple[int, bool, bool]:
        """How well a column names pictures. Row numbers may name them by chance, so lose a tie."""
        cells = self._table.cells(column)
        cells = cells[:: max(1, len(cells) // _CELLS_TRIED)] + cells[:_CELLS_TRIED]
        found = [cell for cell in set(cells) if self._finder.find(cell)]
        has_suffix = any(suffix_of(tidy(cell)) in IMAGE_SUFFIXES for cell in found)
        return len(found), has_suffix, not _is_untitled(column)

    def _best_column(self) -> str:
        scores = {column: self._matches(column) for column in self._table.columns}
        return max(scores, key=lambda column: (scores[column][1], *scores[column]))

    def _sole_column(self) -> str:
        """The best column, unless bare numbers in another name the pictures about as well."""
        best = self._best_column()
        count, has_suffix, _ = self._matches(best)
        if has_suffix or count < _FEWEST_FOR_A_RIVAL:
            return best
        roles = (*_LABEL_TITLES, *self._reading.target, self._reading.group or "")
        others = set(self._table.columns) - set(map(self._titled, roles)) | {best}
        rivals = [c for c in self._table.columns if c in others and self._is_rival(c, count)]
        rivals = [column for column in rivals if not _numbers_rows(column)] or rivals
        named = {tuple(map(self._finder.find, self._table.cells(c)[:_CELLS_TRIED])) for c in rivals}
        if len(named) > 1:
            raise InputError(
                f"cannot tell which column of {self.title} names the images: {listing(rivals)} "
                "all could. Choose with --set id_column=NAME."
            )
        return rivals[0]

    def _is_rival(self, column: str, count: int) -> bool:
        return self._matches(column)[0] >= _RIVALS_SHARE * count

    def _true_header(self) -> int | None:
        """`header_row`, if it was misjudged, as it easily is where all cells are text."""
        table = self._table
        column = self._best_column()
        if table.has_header:
            return 0 if self._finder.find(column) else None
        first = table.cells(column)[0]
        is_title = not self._finder.find(first) and not re.search(r"[0-9.]", first)
        return table.row_numbers[0] if is_title and self._matches(column)[0] else None

    def _label_columns(self) -> list[str]:
        taken = (self._ids, self._titled(self._reading.group or ""), self._split_column())
        others = [column for column in self._table.columns if column not in taken]
        if self._table.has_header:
            others = [column for column in others if not _is_untitled(column)]
        usual = [column for column in map(self._titled, _LABEL_TITLES) if column in others]
        if usual and usual[0]:
            return [usual[0]]
        is_flags = all(set(map(_label, set(self._table.cells(c)))) <= {"0", "1"} for c in others)
        if len(others) == 1 or (others and is_flags):
            return others
        raise InputError(
            f"cannot tell which column of {self.title} holds the labels: it has "
            f"{listing(list(self._table.columns))}. Name it with --target, or repeat that for each "
            "class's column of zeros and ones."
        )

    def _flagged(self, columns: list[str]) -> list[str | None]:
        """Only where some picture has several classes may another have none."""
        cells = list(zip(*map(self._table.cells, columns), strict=True))
        rows = [list(map(_label, each)) for each in cells]
        is_multi_hot = any(flags.count("1") > 1 for flags in rows)
        labels: list[str | None] = []
        for number, typed, flags in zip(self.row_numbers, cells, rows, strict=True):
            # A blank is 0, but where classes do not rule each other out, "NA" need not be.
            is_in_doubt = is_multi_hot and any(flags) and any(map(_says_unknown, typed))
            found = [column for column, flag in zip(columns, flags, strict=True) if flag == "1"]
            if is_in_doubt or not (found or is_multi_hot) or not set(flags) <= {"0", "1", None}:
                raise InputError(
                    f"row {number} of {self.title} does not have ones among zeros in the columns "
                    f"{listing(columns)}. Mark each image's classes with 1, or name one column "
                    "with --target."
                )
            label = found[0] if len(found) == 1 else Several.of(found)
            labels.append(label if any(flags) else None)
        return labels


def _is_untitled(column: str) -> bool:
    return bool(re.fullmatch(r"column \d+|Unnamed: \d+", column))


def _numbers_rows(column: str) -> bool:
    """Whether it is what pandas or a spreadsheet puts before the real columns."""
    return _is_untitled(column) or column.lower() in ("index", "level_0", "row", "#")


def _says_unknown(cell: str) -> bool:
    return bool(tidy(cell)) and _label(cell) is None


def _label(cell: str) -> str | None:
    text = tidy(cell)
    whole = _WHOLE_NUMBER.fullmatch(text)  # pandas writes 1.0 once a column has a gap.
    return None if text in _NO_LABEL else whole[1] if whole else text
