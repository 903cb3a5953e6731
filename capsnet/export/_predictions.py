"""Predictions as a CSV table."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np

from capsnet._devices import Array
from capsnet._text import as_path
from capsnet.errors import InputError
from capsnet.export._label_sets import distinct_sets, is_multi_hot
from capsnet.formats._atomic import whole_file

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")  # East Asian spreadsheets take wide signs too.
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def as_csv(
    inputs: Sequence[str],
    outputs: Mapping[str, Array],
    classes: Sequence[str],
    targets: Sequence[str] = (),
) -> bytes:
    """A row per input and a column per number in `outputs`, but for a covariance, in UTF-8."""
    columns = [("input", np.array(inputs, dtype=object)), *_columns(outputs, classes, targets)]
    rows = zip(*(values for _, values in columns), strict=True)
    lines = [_line(name for name, _ in columns), *map(_line, rows)]
    # A file name need not be valid Unicode.
    return "".join(lines).encode(errors="backslashreplace")


def check_destination(path: Path, sources: Iterable[str]) -> None:
    """Refuses a `path` where a slip of the fingers would destroy an input or a checkpoint."""
    if path.is_dir() or (path.exists() and path.suffix.lower() != ".csv"):
        raise InputError(f"{path} exists and is not a CSV file. Give --out a name ending in .csv.")
    if path.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(
            f"the answers are CSV, not {path.suffix}. Give --out a name ending in .csv."
        )
    if file := next((parent for parent in path.parents if parent.is_file()), None):
        raise InputError(f"cannot write {path}: {file} is a file. Choose another --out.")
    for source in sources:
        with suppress(OSError):
            if path.samefile(as_path(source)):
                raise InputError(
                    f"{path} is an input or the run's data, and the answers would replace it. "
                    "Give --out another name."
                )


def save_csv(path: Path, table: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as temporary:
            temporary.write_bytes(table)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --out.") from None


def _columns(
    outputs: Mapping[str, Array], classes: Sequence[str], targets: Sequence[str]
) -> Iterator[tuple[str, Array]]:
    for name, values in outputs.items():
        if name == "cov" and targets:
            continue
        if name == "prediction" and classes and is_multi_hot(values):
            yield name, _as_lists(values, classes)
        elif name == "prediction" and classes:
            yield name, np.array(classes, dtype=object)[values.astype(np.intp)]
        elif name == "scores":
            yield from zip((f"score_{label}" for label in classes), values.T, strict=True)
        elif values.ndim == 1:
            yield name, values
        elif values.shape[1:] == (len(targets),):
            yield from zip((f"{name}_{target}" for target in targets), values.T, strict=True)
        else:
            for index, column in enumerate(values.reshape(len(values), -1).T):
                yield f"{name}_{index}", column


def _as_lists(present: Array, classes: Sequence[str]) -> Array:
    """Each row's classes in JSON, since a class's name may hold any separator."""
    sets, places = distinct_sets(present)
    lists = [json.dumps(list(compress(classes, each)), ensure_ascii=False) for each in sets]
    return np.array(lists, object)[places]


def _line(values: Iterable[object]) -> str:
    # Told to end its lines in a bare LF, the csv module would leave a CR in a cell unquoted.
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    # As many digits as a spreadsheet keeps: a target such as a timestamp varies in its last ones.
    text = str(float(f"{value:.15g}")) if isinstance(value, float) else str(value)
    if isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        return "'" + text
    return text
