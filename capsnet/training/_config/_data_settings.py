"""The settings that say what a run's data is, how to read it, and how to split it."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats._layout import Layout
from capsnet.model import setting

SPLITTING = ("seed", "valid_fraction", "test_fraction", "split", "group")
"""The settings that decide which rows are held out."""


@dataclass(frozen=True)
class DataSettings:
    """The part of a run's settings that is fixed before the model sees any data."""

    data: str | None = setting(None, "a data set's name or path; none is the bundled slice")
    test_data: str | None = setting(None, "test data, in place of the source's own")
    valid_fraction: float = setting(
        0.1, "share of training rows held out", minimum=0, below=1, fixed=True
    )
    test_fraction: float = setting(
        0.0, "share of rows held out for testing", minimum=0, below=1, fixed=True
    )
    split: Literal["random", "ordered"] = setting(
        "random", "hold out seeded rows of each class, or the last rows", fixed=True
    )
    group: str | None = setting(
        None, "the column, key or file-name pattern whose rows no split parts", fixed=True
    )
    calibration_fraction: float = setting(
        0.0, "regression: share of training rows held out to set the intervals", minimum=0, below=1
    )
    per_class: int | None = setting(None, "train on this many rows of each class", minimum=1)
    fraction: float = setting(1.0, "train on this share of the training rows", above=0, maximum=1)
    seed: int = setting(
        0, "fixes the split, weights, order and noise", minimum=0, below=2**32, fixed=True
    )
    init_from: str | None = setting(None, "start from the weights of this run or file")
    init_only: tuple[str, ...] = setting((), "init_from: take only these layers")
    data_seed: int = setting(0, "fixes generated data", minimum=0, below=2**32)
    image_size: tuple[int, ...] = setting(
        (), "bring images to this side, or height and width", minimum=1, fixed=True
    )
    crop: Literal["none", "center", "random"] = setting(
        "none", "cut images to that size's shape, where none stretches them", fixed=True
    )
    color: Literal["auto", "grey", "rgb"] = setting(
        "auto", "the channels to read images as", fixed=True
    )
    bit_depth: int | None = setting(None, "pictures: how many bits their 16-bit files use")
    normalize: bool = setting(False, "give each channel mean 0 and deviation 1", fixed=True)
    skip_corrupt: bool = setting(False, "pictures: leave out files that cannot be read")
    labels: str | None = setting(None, "a table of pictures' labels, or a file of an array's")
    x_key: str | None = setting(None, "HDF5, .npz, TFRecord: the name of the images")
    y_key: str | None = setting(None, "HDF5, .npz, TFRecord: the name of the labels")
    axes: str | None = setting(None, "the stored order of axes, such as NHWC or NCWH")
    record_shape: tuple[int, ...] = setting((), "TFRecord: the shape of a raw image", minimum=1)
    record_dtype: str | None = setting(None, "TFRecord: the type of a raw image's values")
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

    def __post_init__(self) -> None:
        if len(self.image_size) > 2:
            raise InputError(
                f"image_size takes a side, or a height and a width; got {list(self.image_size)}"
            )

    def reading(self, *, verbose: bool = False) -> Reading:
        """What the settings say about how images were saved, and how to read them."""
        names = {field.name for field in fields(Reading)} & {field.name for field in fields(self)}
        size = (self.image_size[0], self.image_size[-1]) if self.image_size else None
        chosen: dict[str, Any] = {name: getattr(self, name) for name in names}
        chosen |= {"image_size": size, "layout": self.layout, "verbose": verbose}
        return Reading(**chosen)

    @property
    def layout(self) -> Layout:
        """What the settings say about how table files were saved."""
        return Layout(self.separator, self.decimal, self.header_row, self.encoding, self.sheet)
