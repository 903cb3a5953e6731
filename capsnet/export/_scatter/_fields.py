"""What is known about each point. The page lists these fields, and can colour by each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.export._label_sets import is_multi_hot, names_of

_VERDICTS = ("Correct", "Mistake")


@dataclass(frozen=True)
class Field:
    """`values` are numbers (NaN if unknown), or else index `groups` (-1 if unknown)."""

    name: str
    kind: str  # "classes", "verdicts" or "numbers"
    values: NDArray[Any]
    groups: Sequence[str] = ()


def fields_of(
    labels: NDArray[Any] | None,
    predictions: NDArray[Any] | None,
    confidence: NDArray[Any] | None,
    classes: Sequence[str],
    targets: Sequence[str],
) -> list[Field]:
    given = {"Label": labels, "Prediction": predictions}
    columns = {name: values for name, values in given.items() if values is not None}
    if not columns:
        fields = []
    elif any(map(is_multi_hot, columns.values())):
        fields = _sets_of_classes(columns, classes)
    elif len(classes):
        fields = _classification(columns, [str(name) for name in classes])
    elif any(values.dtype.kind == "f" or values.ndim > 1 for values in columns.values()):
        fields = _regression(columns, targets)
    else:
        names, indices = np.unique(np.stack(list(columns.values())), return_inverse=True)
        indexed = dict(zip(columns, indices.reshape(len(columns), -1), strict=True))
        fields = _classification(indexed, [str(name) for name in names])
    if confidence is not None:
        fields.append(_numbers("Confidence", confidence))
    return fields


def _classification(columns: dict[str, NDArray[Any]], classes: list[str]) -> list[Field]:
    fields = []
    for name, values in columns.items():
        known = (values >= 0) & (values < len(classes))
        fields.append(Field(name, "classes", np.where(known, values, -1).astype(np.int32), classes))
    if len(fields) == 2:
        label, prediction = (field.values for field in fields)
        verdicts = np.where((label < 0) | (prediction < 0), -1, label != prediction)
        fields.append(Field("Mistake", "verdicts", verdicts.astype(np.int8), _VERDICTS))
    return fields


def _sets_of_classes(columns: dict[str, NDArray[Any]], classes: Sequence[str]) -> list[Field]:
    """Each set that occurs is a class to colour by."""
    named = np.stack([names_of(values, classes) for values in columns.values()])
    names, indices = np.unique(named, return_inverse=True)
    indexed = dict(zip(columns, indices.reshape(len(columns), -1), strict=True))
    return _classification(indexed, names.tolist())


def _regression(columns: dict[str, NDArray[Any]], targets: Sequence[str]) -> list[Field]:
    tables = {
        name: values.reshape(len(values), -1).astype(np.float64) for name, values in columns.items()
    }
    if len(tables) == 2:
        with np.errstate(invalid="ignore", over="ignore"):
            tables["Error"] = np.abs(tables["Prediction"] - tables["Label"])
    count = next(iter(tables.values())).shape[1]
    suffixes = [f": {name}" for name in targets or range(count)] if count > 1 else [""]
    return [
        _numbers(name + suffix, table[:, column])
        for column, suffix in enumerate(suffixes)
        for name, table in tables.items()
    ]


def _numbers(name: str, values: NDArray[Any]) -> Field:
    numbers = values.astype(np.float64).reshape(len(values))
    return Field(name, "numbers", np.where(np.isfinite(numbers), numbers, np.nan))
