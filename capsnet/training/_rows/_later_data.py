"""Data that a run meets after its training rows, read as those were."""

import os
from dataclasses import replace
from typing import Any, TypeAlias

from capsnet._text import as_path
from capsnet.data._kinds import AnyPreprocessing
from capsnet.data._open import open_source
from capsnet.data._part import Part
from capsnet.data._source import Source
from capsnet.data._tables.naming import with_groups, with_names
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.data._tables.source import is_table, open_tables
from capsnet.errors import InputError
from capsnet.training._config._data_settings import DataSettings

Data: TypeAlias = str | os.PathLike[str] | tuple[Any, Any] | Any
"""A data set's name or path, arrays `(x, y)`, or an array or a table alone."""

ARRAYS = "<arrays>"
"""What the settings say in place of data that has no name or path."""


class LaterData:
    """An open source, which must be of the kind that the run was trained on."""

    def __init__(
        self,
        data: Data | None,
        settings: DataSettings,
        preprocessing: AnyPreprocessing,
        needs_labels: bool,
        verbose: bool = False,
        *,
        keeps_blanks: bool = False,
        part: str | None = None,
        told: tuple[str, ...] = (),
    ) -> None:
        """Where the source has the `part` that is wanted, by default its best, no other is read."""
        self._keeps_blanks = keeps_blanks
        self._preprocessing, self._needs_labels = preprocessing, needs_labels
        # Only the run's own data is cut again, and other data need not have the groups.
        is_own = is_named_by(data, settings.data)
        self._group = settings.group if is_own else None
        reading = settings.reading(verbose=verbose)
        if not isinstance(preprocessing, TablePreprocessing):
            reading = preprocessing.later(reading)
            reading = replace(reading, labels=settings.labels) if is_own else reading
        elif not is_own:
            reading = replace(reading, labels=preprocessing.labels)
        # Test rows that the run cut itself outrank the source's validation part.
        best = ("test",) if settings.test_fraction else ("test", "valid")
        first_of = best if part is None else () if part == "train" else (part,)
        reading = replace(reading, group=self._group, first_of=first_of, told=told)
        name = os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"
        self._source: Any
        if is_table(kept(data), reading):
            if not isinstance(preprocessing, TablePreprocessing):
                raise InputError(
                    f"{name} is a table, but the run takes {preprocessing.describe()}. Give such "
                    "images."
                )
            layout, header = preprocessing.layout, preprocessing.header_names
            self._source = open_tables(
                data, layout, header, needs_labels=needs_labels, reading=reading
            )
        elif isinstance(preprocessing, TablePreprocessing):
            open_source(data, needs_labels=False)  # A missing file must not be called images.
            raise InputError(
                f"{name} holds images, but the run was trained on a table. Give a table."
            )
        else:
            self._source = open_source(data, needs_labels=needs_labels, reading=reading)
        self.name: str = self._source.name
        self.present = [key for key in ("test", "valid", "train") if getattr(self._source, key)]
        self.best = self.present[0]
        """The best of the parts that are `present` to test on."""

    @property
    def class_names(self) -> tuple[str, ...]:
        """The images' own classes. A table's are those of the run."""
        return self._source.class_names if isinstance(self._source, Source) else ()

    def part(self, key: str, classes: tuple[str, ...]) -> tuple[Part, tuple[str, ...]]:
        """That part in the run's units, with labels that index `classes`, and notes."""
        stored, preprocessing = getattr(self._source, key), self._preprocessing
        if isinstance(preprocessing, TablePreprocessing):
            part, notes = preprocessing.conform(
                stored, classes, needs_labels=self._needs_labels, keeps_blanks=self._keeps_blanks
            )
            part = with_groups(part, stored, self._group if key == "train" else None)
            return with_names(part, stored.x, preprocessing.id_column), notes
        try:
            part = self._source.relabel(labelled(stored, self._needs_labels), classes)
        except InputError:
            if self._needs_labels:
                raise
            part = replace(stored, y=None)
        return preprocessing.conform(part), self._source.notes


def kept(data: Data | None) -> Data | None:
    if isinstance(data, str) and data == ARRAYS:
        raise InputError(
            "this run's data was given as arrays, which a run does not keep. Name the data to "
            "use, with --data or data=."
        )
    return data


def labelled(part: Part, needs_labels: bool) -> Part:
    if part.y is None and needs_labels:
        raise InputError(f"{part.name} has no labels. Give one for each image.")
    return part


def is_named_by(data: Data | None, name: str | None) -> bool:
    return isinstance(data, str | os.PathLike) and name in (data, str(as_path(data).resolve()))
