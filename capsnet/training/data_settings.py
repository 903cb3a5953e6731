"""The settings that say what a run's data is, how to read it, and how to split it."""

from dataclasses import dataclass
from typing import Literal

from capsnet.formats.layout import Layout
from capsnet.model import setting


@dataclass(frozen=True)
class DataSettings:
    """The part of a run's settings that is fixed before the model sees any data."""

    data: str | None = setting(None, "a data set's name or path; none is the bundled slice")
    test_data: str | None = setting(None, "test data, in place of the source's own")
    valid_fraction: float = setting(
        0.1, "share of training rows held out", minimum=0, below=1, fixed=True
    )
    calibration_fraction: float = setting(
        0.0, "regression: share of training rows held out to set the intervals", minimum=0, below=1
    )
    per_class: int | None = setting(None, "train on this many rows of each class", minimum=1)
    seed: int = setting(
        0, "fixes the split, weights, order and noise", minimum=0, below=2**32, fixed=True
    )
    target: tuple[str, ...] = setting(
        (), "tables: columns to predict, by name or number from 0", fixed=True
    )
    task: Literal["auto", "regression", "classification"] = setting(
        "auto", "tables: whether the target is a quantity or a class", fixed=True
    )
    ignore: tuple[str, ...] = setting((), "tables: columns to leave out", fixed=True)
    id_column: str | None = setting(None, "tables: the column that names each row")
    categorical: tuple[str, ...] = setting(
        (), "tables: columns whose numbers are categories", fixed=True
    )
    separator: str | None = setting(None, "tables: one character, tab or space; none detects it")
    decimal: Literal[".", ","] | None = setting(None, "tables: the decimal mark, where in doubt")
    header_row: int | None = setting(
        None, "tables: the row of column names, from 1; 0 if there are none", minimum=0
    )
    encoding: str | None = setting(None, "tables: the encoding of files that are not Unicode")
    sheet: str | None = setting(None, "tables: the name of a workbook's sheet")

    @property
    def layout(self) -> Layout:
        """What the settings say about how table files were saved."""
        return Layout(self.separator, self.decimal, self.header_row, self.encoding, self.sheet)
