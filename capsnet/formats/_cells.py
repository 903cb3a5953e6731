"""What the text of one cell says: a number, a name, or that the value is missing."""

import re
import unicodedata
from typing import NamedTuple

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "#N/A", "<NA>", "\\N"}
)
"""What stands for a missing value in any column."""
# Among words these could be meant, as "None" is in a column of garage types.
_MISSING_AMONG_NUMBERS = {text.lower() for text in MISSING} | {
    *("-", "--", "–", "—", ".", "none", "n.a.", "missing"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}

_PLAIN_SIGNS = str.maketrans("−–－＋．，’\xa0\u2009\u202f", "---+.,'   ")
_CURRENCY = r"[A-Z]{0,2}[$¢£¥\u20a0-\u20c0]"
_NUMBER = re.compile(
    rf"""
    (?P<sign>[-+]?) (?:(?P<prefix>{_CURRENCY}|(?:CHF|EUR|GBP|USD)(?=\ ))\ ?(?P<inner_sign>-?))?
    (?P<digits>[.,]?\d(?:[\d.,]|['\ ](?=\d))*) (?P<exponent>[eE][-+]?\d+)?
    (?:\ ?(?P<symbol>{_CURRENCY}|%|°[CF]?)|\ (?P<word>[^\W\d_][^\s\d]{{0,7}}))?
    """,
    re.VERBOSE,
)
_GROUPED = r"[1-9]\d{0,2}(?:(?: \d{3})+|(?:'\d{3})+|%s)"
_DIGITS = {
    # Commas may also group as in India: 12,34,567.
    ".": re.compile(r"(\d*|" + _GROUPED % r"(?:,\d{3})+|(?:,\d\d)+,\d{3}" + r")(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|" + _GROUPED % r"(?:\.\d{3})+" + r")(?:,(\d+))?"),
}
_UNGROUP = str.maketrans("", "", ".,' ")
_INVISIBLE = str.maketrans("", "", "\u200b\u200e\u200f\ufeff")


class Number(NamedTuple):
    """A cell's value under each decimal mark that it can be read with, and the unit beside it."""

    values: dict[str, float]
    unit: str


def read_number(cell: str) -> Number | None:
    """A number as people write it: 1234.5, "1.234,5 €", "(1,234.50)" or "12%", which is 0.12."""
    text = tidy(cell).translate(_PLAIN_SIGNS)
    in_brackets = text[:1] + text[-1:] == "()"
    match = _NUMBER.fullmatch(f"-{text[1:-1]}" if in_brackets else text)
    if not match:
        return None
    unit = (match["prefix"] or "") + (match["symbol"] or match["word"] or "")
    sign = "-" if "-" in (match["sign"], match["inner_sign"]) else ""
    values = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(match["digits"]):
            whole, fraction = digits[1].translate(_UNGROUP), digits[2] or ""
            value = float(f"{sign}{whole}.{fraction}{match['exponent'] or ''}")
            values[mark] = value / 100 if unit == "%" else value
    return Number(values, unit) if values else None


def is_missing(cell: str) -> bool:
    """Whether the cell, in a column of numbers or dates, says that there is no value."""
    return tidy(cell).lower() in _MISSING_AMONG_NUMBERS


def tidy(cell: str) -> str:
    """Without padding, and with accents spelled one way."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell.translate(_INVISIBLE))
    return cell.strip()


def name_key(name: str) -> str:
    """Equal for two spellings of a column's name, such as "Sale Price" and "sale_price"."""
    key = " ".join(tidy(name).casefold().replace("_", " ").split())
    return key.lstrip("# ") or key  # np.savetxt writes its header as a comment.


def as_text(value: object) -> str:
    """A typed value, from a workbook or from Python, as a cell that reads back as that value."""
    if value is None:
        return ""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = str(value).replace("\0", "")
    # 1.234 could be taken for a thousand and more. 1.2340 cannot.
    return f"{text}0" if isinstance(value, float) and text[-4:-3] == "." else text
