"""Small tables for tests, and the steps from them to splits."""

import csv
from pathlib import Path

import numpy as np

from capsnet.training._config._data_settings import DataSettings
from capsnet.training._rows._splits import open_splits

SAMPLES = Path(__file__).parents[1] / "formats" / "tables"
CLEAN = SAMPLES / "clean.csv"


def houses():
    """The columns of the clean sample, read without the code under test."""
    with CLEAN.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    kinds = {"area": float, "age": int, "town": str, "price": float}
    return {name: [kind(row[name]) for row in rows] for name, kind in kinds.items()}


def save(path, columns, separator=",", header=True):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = zip(*columns.values(), strict=True)
        csv.writer(file, delimiter=separator).writerows([list(columns), *rows][not header :])
    return path


def splits_of(data, *, needs_labels=True, test_data=None, **settings):
    arrays = {"data": data} if test_data is None else {"data": data, "test_data": test_data}
    lists = {
        key: (value,) for key, value in settings.items() if key in _LISTS and isinstance(value, str)
    }
    return open_splits(DataSettings(**settings | lists), arrays, needs_labels=needs_labels)


def standardised(values):
    values = np.asarray(values, float)
    return (values - values.mean()) / values.std()


def said(notes, text):
    return any(text in note for note in notes)


_LISTS = ("target", "ignore", "categorical")
