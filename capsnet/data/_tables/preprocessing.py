"""From a table's columns to the standardised float32 features that models see."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._devices import Array
from capsnet._text import as_path, counted
from capsnet.data._part import Part
from capsnet.data._tables.columns import describe_columns, match_names
from capsnet.data._tables.encoding import encode
from capsnet.data._tables.features import Categories, Feature, Quantity
from capsnet.data._tables.memory import as_table
from capsnet.data._tables.reader import Reader
from capsnet.data._tables.source import TableRows, from_one_hot, read_one_table
from capsnet.data._tables.targets import Answers, read_classes, read_quantities
from capsnet.data._tables.words import listed
from capsnet.errors import InputError
from capsnet.formats._cells import tidy
from capsnet.formats._layout import Layout
from capsnet.formats._table import Table


@dataclass(frozen=True)
class TablePreprocessing:
    """What a run knows of its table. Call it on raw rows.

    `columns` are all of the training table's, in order. `inputs` are those that were offered to
    the model, and `features` those that it got. `quantities` are the targets of a regression.
    `value_range` holds the extremes of the training features. `layout` is for later files.
    `decimal` is the mark that was set for the training table, which had that `separator`.
    """

    columns: tuple[str, ...]
    has_header: bool
    inputs: tuple[str, ...]
    target_columns: tuple[str, ...]
    id_column: str | None
    features: tuple[Feature, ...]
    quantities: tuple[Quantity, ...]
    value_range: tuple[float, float]
    layout: Layout
    decimal: str | None
    separator: str | None
    labels: str | None = None
    """The file of labels for a later array, if one was named when the run was loaded."""

    black = 0.0
    """Nothing is ever filled with it: the rows of a table are not shifted."""

    @property
    def shape(self) -> tuple[int]:
        return (sum(feature.width for feature in self.features),)

    @property
    def target_mean(self) -> NDArray[np.float64]:
        return np.array([target.mean for target in self.quantities], np.float64)

    @property
    def target_std(self) -> NDArray[np.float64]:
        return np.array([target.std for target in self.quantities], np.float64)

    @property
    def single_input(self) -> Quantity | None:
        """The model's only feature, if that is a number or a date."""
        only = self.features[0]
        return only if self.shape == (1,) and isinstance(only, Quantity) else None

    def describe(self) -> str:
        return f"{counted(len(self.features), 'column')} as {counted(self.shape[0], 'feature')}"

    def __call__(self, x: Any) -> NDArray[np.float32]:
        """(N, features) from a path, a data frame, columns or rows by name, or an array."""
        return self.read(x)[0]

    def read(self, x: Any) -> tuple[NDArray[np.float32], tuple[str, ...]]:
        """The features, and notes on the cells that were missing or unknown."""
        if isinstance(x, str | os.PathLike):
            table = read_one_table(as_path(x), self.layout, self.header_names)
        else:
            table = as_table(x, "the input", is_row=len(self.inputs) > 1)
        return self.read_table(table)[1:]

    def read_table(
        self, table: Table
    ) -> tuple[list[str] | None, NDArray[np.float32], tuple[str, ...]]:
        """The cells of the id column if it is there, the features, and the notes."""
        reader = self._reader(table)
        found = self._find_columns(reader)
        column = found.get(self.id_column or "")
        ids = None if column is None else list(map(tidy, table.cells(column)))
        return ids, self._encode(reader, found), _about(table, reader.notes)

    def conform(
        self,
        rows: TableRows,
        classes: tuple[str, ...],
        *,
        needs_labels: bool,
        keeps_blanks: bool = False,
    ) -> tuple[Part, tuple[str, ...]]:
        """Later rows with their targets, read as the training table was, and the notes.

        With `keeps_blanks`, a row without a target has -1 or NaN, and the others keep theirs.
        """
        reader = self._reader(rows.x)
        found = self._find_columns(reader)
        part = Part(self._encode(reader, found), None, rows.x.name, np.arange(len(rows.x)))
        try:
            if classes or self.quantities:
                answers, given = self._answers(reader, found, rows.y, classes)
                if needs_labels or len(given) == len(part):
                    part = replace(part, y=answers.y).take(given)
                elif keeps_blanks:
                    part = replace(part, y=answers.y)
                    del reader.notes[-1]  # These rows are not left out after all.
        except InputError as error:
            if needs_labels:
                raise
            if rows.y is not None or any(name in found for name in self.target_columns):
                reader.notes.append(f"the labels are left out: {error}")
        return part, _about(rows.x, reader.notes)

    def scale(self, batch: Array) -> Array:
        """The batch itself, since the parts of a table hold their features already."""
        return batch

    @property
    def header_names(self) -> tuple[str, ...]:
        """The names by which to know the header of a later file."""
        return self.columns if self.has_header else ()

    def to_json(self) -> dict[str, Any]:
        """Plain values for `json.dumps`, which `from_json` takes back."""
        return {"kind": "table", **asdict(self)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "TablePreprocessing":
        try:
            low, high = map(float, stored["value_range"])
            preprocessing = cls(
                columns=tuple(map(str, stored["columns"])),
                has_header=bool(stored["has_header"]),
                inputs=tuple(map(str, stored["inputs"])),
                target_columns=tuple(map(str, stored["target_columns"])),
                id_column=stored["id_column"],
                features=tuple(map(_feature, stored["features"])),
                quantities=tuple(map(_quantity, stored["quantities"])),
                value_range=(low, high),
                layout=Layout(**stored["layout"]),
                decimal=stored.get("decimal"),
                separator=stored.get("separator"),
            )
            if not preprocessing.features:
                raise ValueError("no features")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"the stored preprocessing is damaged ({error!r}). Use another checkpoint."
            ) from error
        return preprocessing

    def _reader(self, table: Table) -> Reader:
        """A table that was saved otherwise than the training table may show another mark."""
        inherited = self.decimal if table.separator == self.separator else None
        return Reader(table, self.layout.decimal or inherited, usual_decimal=self.decimal)

    def _find_columns(self, reader: Reader) -> dict[str, str]:
        """The table's name for each training column that it has."""
        table = reader.table
        if not (table.has_header and self.has_header):
            return self._by_place(reader)
        wanted = [*self.columns, *self.target_columns, *filter(None, [self.id_column])]
        found = match_names(wanted, table.columns)
        if lacking := [feature.name for feature in self.features if feature.name not in found]:
            raise InputError(
                f"{table.name} lacks {counted(len(lacking), 'column')} that the run needs: "
                f"{listed(lacking)}. {describe_columns(table)} Add or rename columns."
            )
        return found

    def _by_place(self, reader: Reader) -> dict[str, str]:
        table = reader.table
        untargeted = tuple(name for name in self.columns if name not in self.target_columns)
        for names in (self.columns, untargeted, self.inputs):
            if len(names) == len(table.columns):
                if self.has_header and table.is_file:
                    reader.notes.append(f"no header, so the columns are taken as {listed(names)}")
                return dict(zip(names, table.columns, strict=True))
        order = f": {listed(untargeted)}" if self.has_header else ""
        raise InputError(
            f"{table.name} has {counted(len(table.columns), 'column')}, but the run needs "
            f"{len(untargeted):,}{order}. Give them in the order of the training table."
        )

    def _encode(self, reader: Reader, found: Mapping[str, str]) -> NDArray[np.float32]:
        columns = [found[feature.name] for feature in self.features]
        values = [f.read(reader, column) for f, column in zip(self.features, columns, strict=True)]
        return encode(reader, self.features, columns, values)

    def _answers(
        self, reader: Reader, found: Mapping[str, str], y: Table | None, classes: tuple[str, ...]
    ) -> tuple[Answers, NDArray[np.int64]]:
        """The targets, from `y` or else from the table, and the rows that have them."""
        if y is not None:
            notes, reader = reader.notes, self._reader(from_one_hot(y) if classes else y)
            reader.notes = notes
            found = match_names(self.target_columns, reader.table.columns) if y.has_header else {}
            if not found and len(reader.table.columns) == len(self.target_columns):
                found = dict(zip(self.target_columns, reader.table.columns, strict=True))
        if lacking := [name for name in self.target_columns if name not in found]:
            raise InputError(
                f"{reader.table.name} lacks the target, {listed(lacking)}. "
                f"{describe_columns(reader.table)} Add it, or use predict, which needs none."
            )
        columns = [found[name] for name in self.target_columns]
        if classes:
            answers = read_classes(reader, columns[0], classes)
        else:
            answers = read_quantities(reader, columns, [q.unit for q in self.quantities])
        return answers, answers.given_rows(reader, columns)


def _about(table: Table, notes: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{table.name}: {note}" for note in notes)


def _feature(stored: Mapping[str, Any]) -> Feature:
    if "labels" not in stored:
        return _quantity(stored)
    labels, shares = tuple(map(str, stored["labels"])), tuple(map(float, stored["shares"]))
    if len(labels) != len(shares):
        raise ValueError(stored)
    return Categories(str(stored["name"]), labels, shares)


def _quantity(stored: Mapping[str, Any]) -> Quantity:
    quantity = Quantity(**stored)
    if not (math.isfinite(quantity.mean) and 0 < quantity.std < math.inf):
        raise ValueError(stored)
    return quantity
