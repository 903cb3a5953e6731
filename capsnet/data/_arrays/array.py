"""An array in a file, which is read whole if it is small and else a few rows at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._levelled import with_levels
from capsnet.data._reading import Reading
from capsnet.data._rows import AnyRows
from capsnet.data._spool import Spool
from capsnet.errors import InputError

MOST_BYTES_IN_MEMORY = 64 << 20
LEVELS = "capsnet_levels"
"""The attribute of converted pictures that holds their black and their white."""
_MOST_VALUES_PER_ROW = 1 << 28


class Array(ABC):
    """Nothing is read or checked before it is asked for: a file's other arrays may be anything."""

    name: str

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @abstractmethod
    def read(self) -> NDArray[Any]:
        """All of it."""

    @abstractmethod
    def stream(self, axis: int) -> AnyRows:
        """All of it, with `axis` moved to the front, in little memory."""

    def axes(self) -> str | None:
        """The order of the axes, such as "NCWH", if the file says it."""
        return None

    def attributes(self) -> Mapping[str, Any]:
        return {}

    @property
    def is_table(self) -> bool:
        return len(self.shape) in (1, 2) and not self.is_ragged

    @property
    def is_ragged(self) -> bool:
        """Whether each row is numbers of a length of its own."""
        metadata: Mapping[str, Any] = self.dtype.metadata or {}
        return len(self.shape) == 1 and isinstance(metadata.get("vlen"), np.dtype)

    def images(self, reading: Reading) -> tuple[AnyRows, str | None]:
        """The rows, and the order of their axes if it is known."""
        # A run's setting describes its training file, and later ones may say otherwise.
        said = (self.axes(), reading.axes) if reading.like else (reading.axes, self.axes())
        axes = next((each.upper() for each in said if each), None)
        if self.dtype.kind not in "buif":
            raise InputError(
                f"{self.name} holds values of type {self.dtype}, which are not pixels. Store the "
                "images as uint8 or float32, or name them with x_key."
            )
        axis = 0
        if axes and len(axes) == len(self.shape) and axes.count("N") == 1:
            axis, axes = axes.index("N"), "N" + axes.replace("N", "")
        self._check_row_size(math.prod(self.shape[:axis] + self.shape[axis + 1 :]))
        if math.prod(self.shape) * self.dtype.itemsize > MOST_BYTES_IN_MEMORY:
            x = self.stream(axis)
        else:
            x = np.moveaxis(self.read(), axis, 0) if axis else self.read()
        return with_levels(x, self.attributes().get(LEVELS, ())), axes

    def _check_row_size(self, values: int) -> None:
        if values > _MOST_VALUES_PER_ROW:
            raise InputError(
                f"{self.name} has {values:,} values in each image, and the limit is "
                f"{_MOST_VALUES_PER_ROW:,}. Cut the images into tiles, or set axes if the rows are "
                "not its first axis."
            )


@dataclass(frozen=True)
class Arrays:
    """A part's inputs, and what goes with each of its rows."""

    x: Array
    y: Array | None = None
    ids: Array | None = None
    groups: Array | None = None


@dataclass(frozen=True)
class Store:
    """What a file or a folder has under "train", "valid" and "test", in that order."""

    parts: dict[str, Arrays]
    class_names: Array | None = None
    notes: list[str] = field(default_factory=list)


def spooled(blocks: Iterable[NDArray[Any]], row_shape: tuple[int, ...], dtype: Any) -> AnyRows:
    """For arrays whose single rows are slow to get at: all are read once, in order."""
    spool = Spool(row_shape, np.dtype(dtype).newbyteorder("="))
    for block in blocks:
        spool.add(block)
    return spool.finish()
