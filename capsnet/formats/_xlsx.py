"""The rows of a sheet in an Excel workbook, through openpyxl, which is imported on first use."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from capsnet.errors import InputError
from capsnet.formats._cells import as_text, name_key
from capsnet.formats._header import HEAD_ROWS, Keys, Row, count_names, filled
from capsnet.formats._reading import damaged, open_file
from capsnet.formats._silence import silence


def is_xlsx(path: Path) -> bool:
    """Whether the file is a zip archive that holds a workbook."""
    with open_file(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return "xl/workbook.xml" in archive.namelist()
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
            return False


def read_rows(path: Path, sheet: str | None, expected: Keys, notes: list[str]) -> Iterator[Row]:
    """The filled rows of one sheet, all of one width. Formulas give their stored results."""
    try:
        import openpyxl
    except ImportError:
        raise InputError(
            f"reading {path} needs openpyxl. Install it (pip install openpyxl, or capsnet's "
            "extra xlsx), or save the sheet as CSV."
        ) from None
    # openpyxl warns of styles and extensions that it drops, which say nothing about the values.
    with open_file(path) as file, silence:
        try:
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                chosen = _choose(book.worksheets, sheet, expected, path)
                if len(book.worksheets) > 1 and sheet is None:
                    notes.append(f"read the sheet {chosen.title!r}; set sheet for another")
                rows = list(_rows(chosen))
        except InputError:
            raise
        except Exception as error:  # Damage surfaces as whatever the zip or XML code trips over.
            raise damaged(path, error) from error
    width = max((len(cells) for _, cells in rows), default=0)
    return ((number, cells + [""] * (width - len(cells))) for number, cells in rows)


def _choose(sheets: list[Any], asked: str | None, expected: Keys, path: Path) -> Any:
    """The sheet that was asked for, or else the fullest of those with the expected names."""
    for sheet in sheets:
        if asked is not None and name_key(sheet.title) == name_key(asked):
            return sheet
    if asked is not None and not (expected and len(sheets) == 1):
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise InputError(f"{path} has no sheet {asked!r}. Set sheet to one of {titles}.")

    def merit(sheet: Any) -> tuple[bool, int, int]:
        head = [cells for _, cells in islice(_rows(sheet), HEAD_ROWS)]
        names = max((count_names(cells, expected) for cells in head), default=0)
        return sheet.sheet_state == "visible", names, sum(map(filled, head))

    return max(sheets, key=merit)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table off.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(as_text, values))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells
