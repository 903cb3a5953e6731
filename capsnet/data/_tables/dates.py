"""Dates in a column, as days since 1970."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.formats._cells import is_missing, tidy

FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_DATE = re.compile(r"(\w{1,9}[-/. ]\w{1,9}(?:[-/. ]|, )\d{1,4})(?:,?[ T](\d\d?:.*))?")
_SECONDS_A_DAY = 86_400
_CHARTED_DAYS = (-500_000, 2_700_000)  # about the years 600 to 9360, which leaves room for margins


def is_date(cell: str) -> bool:
    return any(_days(tidy(cell), form) is not None for form in FORMATS)


def read_dates(cells: Iterable[str], form: str) -> dict[str, float]:
    """The days for each cell, NaN if it is missing, up to the first that is not in this `form`."""
    days = {}
    for cell in cells:
        value = _days(tidy(cell), form)
        if value is None and not is_missing(cell):
            break
        days[cell] = math.nan if value is None else value
    return days


def to_datetime64(days: NDArray[Any]) -> NDArray[np.datetime64]:
    """Kept within the years that a chart can show. Tables write 9999-12-31 for "never"."""
    return (np.clip(days, *_CHARTED_DAYS) * _SECONDS_A_DAY * 1000).astype("datetime64[ms]")


def _days(text: str, form: str) -> float | None:
    if not (match := _DATE.fullmatch(text)):
        return None
    if form == FORMATS[0]:
        with suppress(ValueError):
            return _seconds(datetime.fromisoformat(text)) / _SECONDS_A_DAY
    date = _parse(match[1], (form,))
    time = _parse(f"1970 {match[2]}", _TIME_FORMATS, "%Y ") if match[2] else 0.0
    return None if date is None or time is None else (date + time) / _SECONDS_A_DAY


@lru_cache(maxsize=1 << 17)
def _parse(text: str, forms: tuple[str, ...], prefix: str = "") -> float | None:
    for form in forms:
        with suppress(ValueError):
            return _seconds(datetime.strptime(text, prefix + form))
    return None


def _seconds(moment: datetime) -> float:
    """A time without a zone is taken as UTC, so that it means the same on every computer."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
