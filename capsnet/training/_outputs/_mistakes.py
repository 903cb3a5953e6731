"""A part's most confident mistakes, with their inputs as their owner knows them."""

from collections.abc import Iterator

import numpy as np

from capsnet._devices import Array
from capsnet.data._part import Part
from capsnet.data._tables.features import Categories, Quantity
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.export._label_sets import names_of
from capsnet.export._mistakes import Mistake, most_confident, thumbnail
from capsnet.training._feeding._runner import Runner


def find_mistakes(runner: Runner, part: Part, scores: Array) -> list[Mistake]:
    assert part.y is not None
    classes, preprocessing = runner.model.spec.classes, runner.preprocessing
    names, found = part.row_names(), []
    predicted = runner.decode(scores)
    for row, score in zip(*most_confident(scores, predicted, part.y), strict=True):
        [x] = preprocessing.scale(part.x[row : row + 1])
        true, said = (names_of(each[row : row + 1], classes)[0] for each in (part.y, predicted))
        verdict = str(names[row]), true, said, float(score)
        if isinstance(preprocessing, TablePreprocessing):
            found.append(Mistake(*verdict, cells=dict(_cells(preprocessing, x))))
        else:
            found.append(Mistake(*verdict, picture=thumbnail(x)))
    return found


def _cells(table: TablePreprocessing, x: Array) -> Iterator[tuple[str, str]]:
    """Each column's name and value, which is empty where the model was told nothing."""
    ends = np.cumsum([feature.width for feature in table.features])
    for feature, values in zip(table.features, np.split(x, ends[:-1]), strict=True):
        if isinstance(feature, Categories):
            is_it = np.isclose(values + feature.shares, 1)
            yield feature.name, feature.labels[is_it.argmax()] if is_it.any() else ""
        else:
            is_missing = len(values) > 1 and values[1] > 0
            yield feature.name, "" if is_missing else _quantity(feature, values[0])


def _quantity(column: Quantity, standard: np.float32) -> str:
    """The shortest number or date that gives this feature, which is rounded to float32."""
    [value] = column.decode(np.array([standard], np.float64))
    doubt = column.std * abs(float(np.spacing(standard))) + 1e-14 * abs(column.mean)
    if column.date_format:
        day = (value + np.timedelta64(12, "h")).astype("datetime64[D]")
        minute = (value + np.timedelta64(30, "s")).astype("datetime64[m]")
        is_midnight = abs(value - day) / np.timedelta64(1, "D") <= doubt or minute == day
        return str(day if is_midnight else minute).replace("T", " ")
    rounded = [0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 16))]
    return f"{next((each for each in rounded if abs(each - value) <= doubt), value):.15g}"
