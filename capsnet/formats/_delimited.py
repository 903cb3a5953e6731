"""The rows of a text table, whatever its encoding and its separator."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode

from capsnet.errors import InputError
from capsnet.formats._cells import read_number
from capsnet.formats._header import HEAD_ROWS, Keys, Row, count_names, filled
from capsnet.formats._layout import Layout
from capsnet.formats._reading import open_unzipped

# In order of preference: a comma is the likeliest to be part of a cell.
_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}
_EXCEL_HINT = re.compile(r'"?sep=([^"\n\0])"?\W*', re.IGNORECASE)
_UNSPLIT = re.compile(r"[\t;|]|,(?! )|^[-+\d.eE]+( +[-+\d.eE]+)+ *$")
_QUOTED_OR_TAB = re.compile(r'("[^"]*")|\t')
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")
_MARKUP = re.compile(r'\s*(\{\s*"|\[\s*[\[{]|<[!?]|<html|<table)', re.IGNORECASE)


def read_rows(
    path: Path, layout: Layout, expected: Keys, notes: list[str]
) -> tuple[Iterator[Row], str]:
    """The filled rows, and the separator between their cells."""
    with open_unzipped(path) as stream:
        content = _as_utf8(stream.read(), path, layout.encoding, notes)
    head = list(islice(_lines(content), HEAD_ROWS))
    _refuse_other_formats("".join(head)[:4096], path)
    if hint := _EXCEL_HINT.fullmatch(head[0] if head else ""):
        separator = hint[1]
    else:
        separator = _choose_separator(head, _asked(layout.separator), expected)
    return _rows(_lines(content), separator, path, skip=bool(hint)), separator


def _as_utf8(content: bytes, path: Path, asked: str | None, notes: list[str]) -> bytes:
    marked = [name for name, marks in _BYTE_ORDER_MARKS.items() if content.startswith(marks)]
    unmarked = [asked] if asked and b"\0" in content[:4] else ["utf-8", asked or "windows-1252"]
    for encoding in marked[:1] or unmarked:
        try:
            content = content.decode(encoding).encode()
        except LookupError:
            raise InputError(
                f"there is no text encoding {encoding!r}. Set one such as encoding=cp1251."
            ) from None
        except ValueError:
            continue
        if encoding == "windows-1252" and not asked:
            notes.append("not UTF-8, so read as Windows-1252; set encoding if letters look wrong")
        return content
    raise InputError(
        f"{path} is not {encoding} text, or is damaged. Save it as UTF-8, or name its encoding, "
        "as in encoding=shift_jis."
    )


def _lines(content: bytes) -> Iterable[str]:
    """Whatever their ends. A StringIO would hold four bytes for each character."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _refuse_other_formats(start: str, path: Path) -> None:
    if len(_CONTROLS.findall(start)) > len(start) / 4:
        raise InputError(
            f"{path} is not a text table. Save it as CSV or .xlsx. If it is UTF-16 text without "
            "a byte order mark, set encoding=utf-16-le."
        )
    if _MARKUP.match(start):
        raise InputError(f"{path} holds JSON, HTML or XML, not a table. Save it as CSV or .xlsx.")


def _asked(setting: str | None) -> str | None:
    if setting is None:
        return None
    separator = (_SEPARATORS | {"\\t": "\t"}).get(setting.lower(), setting)
    if len(separator) != 1 or separator in '"\r\n\0':
        raise InputError(f"the separator must be one character, tab or space, got {setting!r}.")
    return separator


def _choose_separator(head: list[str], asked: str | None, expected: Keys) -> str:
    """The one that shows the expected names, or was asked for, or gives the tidiest rows."""

    def merit(separator: str) -> tuple[bool, bool, float]:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # Under the wrong separator, a cell can be too long.
            rows.extend(filter(filled, _parser(head, separator, strict=False)))
        if not rows:
            return False, separator == asked, 0.0
        width = mode(map(len, reversed(rows)))
        is_named = any(
            (len(cells) > 1) == (width > 1) and count_names(cells, expected)
            for cells in (rows if expected and separator != " " else ())
        )
        return is_named, separator == asked, _tidiness(rows, width, separator)

    return max([*filter(None, [asked]), *_SEPARATORS.values()], key=merit)


def _tidiness(rows: list[list[str]], width: int, separator: str) -> float:
    """The share of rows that have the usual width, plus that of their cells that look whole."""
    if width == 1:
        return 0.0
    regular = [cells for cells in rows if len(cells) == width]
    cells = [cell for row in regular[-10:] for cell in row]
    whole = sum(not _UNSPLIT.search(cell) or bool(read_number(cell)) for cell in cells)
    # Words have spaces between them in any file, so spaces must fit clearly better.
    handicap = 0.05 if separator == " " else 0.0
    return len(regular) / len(rows) + whole / len(cells) - handicap


def _rows(lines: Iterable[str], separator: str, path: Path, *, skip: bool) -> Iterator[Row]:
    number = int(skip)
    try:
        for cells in _parser(islice(lines, number, None), separator, strict=True):
            number += 1
            if "".join(cells).strip():
                yield number, cells
    except csv.Error as error:
        raise InputError(
            f"row {number + 1} of {path} has a quotation mark that is not closed at the end of "
            f'its cell ({error}). Close it, and write a mark inside a quoted cell as "".'
        ) from None


def _parser(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    # Only a strict parser keeps a stray quote from swallowing rows, and it allows no padding.
    padding = re.compile(f'" +(?={re.escape(separator)}|$)')

    def cleaned(line: str) -> str:
        line = line.replace("\0", "").removesuffix("\x1a")
        if separator == " ":
            return _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", line).strip() + "\n"
        return padding.sub('"', line) if '" ' in line else line

    return csv.reader(
        map(cleaned, lines), delimiter=separator, skipinitialspace=True, strict=strict
    )
