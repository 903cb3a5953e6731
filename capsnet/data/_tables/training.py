"""A training table: what its columns hold, and the preprocessing that its training rows give."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from capsnet.data._labels import listing
from capsnet.data._part import Part
from capsnet.data._tables.encoding import encode
from capsnet.data._tables.features import Categories, Feature, Quantity
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.data._tables.reader import Numbers, Reader
from capsnet.data._tables.roles import Wishes, assign_roles
from capsnet.data._tables.source import TableRows, from_one_hot
from capsnet.data._tables.targets import Answers, infer_answers
from capsnet.data._tables.texts import Texts
from capsnet.data._tables.words import called, listed
from capsnet.errors import InputError
from capsnet.formats._layout import Layout


class TrainingTable:
    """Split `rows`, whose `x` holds only row indices, then `fit`, and `fill` each piece."""

    def __init__(
        self, rows: TableRows, wishes: Wishes, layout: Layout, *, needs_labels: bool
    ) -> None:
        self._layout = layout
        self._reader = Reader(rows.x, layout.decimal)
        self.notes = self._reader.notes
        if rows.y is not None and wishes.target:
            raise InputError(f"{rows.y.name} holds the targets already. Leave out --target.")
        if shared := [
            name for name in (rows.y.columns if rows.y else ()) if name in rows.x.columns
        ]:
            raise InputError(
                f"{rows.x.name} holds the target, {listed(shared)}, too. Drop it there."
            )
        needs_target = needs_labels and rows.y is None
        self._roles = assign_roles(rows.x, wishes, self.notes, needs_target=needs_target)
        self._targets, self._target_reader = self._roles.targets, self._reader
        if rows.y is not None:
            y = rows.y if wishes.task == "regression" else from_one_hot(rows.y)
            self._targets, self._target_reader = list(y.columns), Reader(y, layout.decimal)
            self._target_reader.notes = self.notes
        is_marked = bool(set(self._targets) & set(self._roles.categorical))
        task = "classification" if is_marked and wishes.task == "auto" else wishes.task
        numbers = np.arange(len(rows.x))
        self.rows = Part(numbers, None, rows.x.name, numbers)
        self._answers = self._infer(task) if needs_labels else self._optional_classes(task)
        if self._answers:
            given = self._answers.given_rows(self._target_reader, self._targets)
            self.rows = replace(self.rows, y=self._answers.y).take(given)
        self.classes = self._answers.classes if self._answers else ()

    def fit(self, train: Part, earlier: TablePreprocessing | None = None) -> TablePreprocessing:
        """Takes all statistics and categories from `train`, which is a piece of `rows`.

        Weights that are fine-tuned expect the `earlier` ones, which stay if their columns are here.
        """
        rows = train.x[:]
        quantities = () if self.classes or not self._answers else self._fit_targets(rows)
        fitted = (earlier and self._inputs_as(earlier)) or self._fit_inputs(rows)
        if earlier and [q.name for q in quantities] == [q.name for q in earlier.quantities]:
            quantities = earlier.quantities
        features = tuple(feature for feature, _ in fitted)
        columns = [feature.name for feature in features]
        self._x = encode(self._reader, features, columns, [held for _, held in fitted])
        table, x = self._reader.table, self._x[rows]
        return TablePreprocessing(
            columns=tuple(table.columns),
            has_header=table.has_header,
            inputs=tuple(self._roles.inputs),
            target_columns=tuple(self._targets),
            id_column=self._roles.id_column,
            features=features,
            quantities=quantities,
            value_range=(float(x.min()), float(x.max())),
            layout=replace(self._layout, decimal=None),
            decimal=self._layout.decimal,
            separator=table.separator,
        )

    def fill(self, piece: Part) -> Part:
        """A piece of `rows` with its features."""
        return replace(piece, x=self._x[piece.x])

    def _infer(self, task: str) -> Answers:
        return infer_answers(self._target_reader, self._targets, task)

    def _optional_classes(self, task: str) -> Answers | None:
        """The labels for a model that needs none, if every row has a class."""
        said = len(self.notes)
        try:
            answers = self._infer(task) if self._targets else None
        except InputError:
            answers = None
        del self.notes[said:]
        return answers if answers and answers.classes and answers.y.min() >= 0 else None

    def _fit_targets(self, rows: NDArray[np.int64]) -> tuple[Quantity, ...]:
        assert self._answers is not None
        fitted = []
        for name, y, unit in zip(
            self._targets, self._answers.y.T, self._answers.units, strict=True
        ):
            if (quantity := Quantity.fit(name, Numbers(y, unit), rows)) is None:
                raise InputError(
                    f"the target, {called(name)} of {self._target_reader.table.name}, is constant: "
                    f"it is {y[rows[0]]:g} in every training row, which leaves nothing to learn. "
                    "Choose another target, or give more rows."
                )
            fitted.append(quantity)
        return tuple(fitted)

    def _inputs_as(self, earlier: TablePreprocessing) -> list[tuple[Feature, Numbers | Texts]]:
        """None of them, unless the table has all their columns."""
        names = [feature.name for feature in earlier.features]
        if not set(names) <= set(self._roles.inputs):
            return []
        if unused := [column for column in self._roles.inputs if column not in names]:
            self.notes.append(f"left out {listed(unused)}: not among the features of init_from")
        return [(each, each.read(self._reader, each.name)) for each in earlier.features]

    def _fit_inputs(self, rows: NDArray[np.int64]) -> list[tuple[Feature, Numbers | Texts]]:
        fitted = []
        dropped: dict[str, list[str]] = {}
        for column in self._roles.inputs:
            feature, held = self._fit_input(column, rows)
            if isinstance(feature, str):
                dropped.setdefault(feature, []).append(column)
            else:
                fitted.append((feature, held))
        reasons = [f"{listed(columns)}: {reason}" for reason, columns in dropped.items()]
        if not fitted:
            raise InputError(
                f"{self._reader.table.name} has no column to learn from ({'; '.join(reasons)}). "
                "Give columns of numbers or categories, and enough rows."
            )
        self.notes += [f"left out {reason}" for reason in reasons]
        return fitted

    def _fit_input(
        self, column: str, rows: NDArray[np.int64]
    ) -> tuple[Feature | str, Numbers | Texts]:
        """The column's feature, or why it has none, and what it holds."""
        remedy = (
            f" If {called(column)} holds categories, list it in categorical, or else in ignore."
        )
        is_categorical = column in self._roles.categorical
        held = self._reader.texts(column) if is_categorical else self._reader.infer(column, remedy)
        if isinstance(held, Numbers):
            if quantity := Quantity.fit(column, held, rows):
                if quantity.date_format:
                    self.notes.append(f"{called(column)} holds dates, which count as days")
                return quantity, held
            if len(set(np.isnan(held.values[rows]).tolist())) == 1:
                return "constant or empty in the training rows", held
            held = self._reader.texts(column)  # A mark or nothing: two categories.
        if held.is_near_unique and not is_categorical:
            return "text that is different in most rows (id_column can name rows by it)", held
        if not (categories := Categories.fit(column, held, rows)):
            return "constant or empty in the training rows, but for single cells", held
        self.notes.append(
            f"{called(column)} has {len(categories.labels)} categories: "
            f"{listing([label or '(missing)' for label in categories.labels])}"
        )
        return categories, held
