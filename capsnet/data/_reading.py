"""What users can say about how their images are stored, and how they want them read."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from capsnet.errors import InputError
from capsnet.formats._layout import Layout

BIT_DEPTHS = (8, 10, 12, 14, 16)
_CHANNELS = {"auto": None, "grey": 1, "rgb": 3}


@dataclass(frozen=True)
class Reading:
    """Most of these are the settings of the same names, which docs/data.md explains."""

    image_size: tuple[int, int] | None = None
    """Height and width."""
    crop: Literal["none", "center", "random"] = "none"
    color: Literal["auto", "grey", "rgb"] = "auto"
    skip_corrupt: bool = False
    labels: str | None = None
    target: tuple[str, ...] = ()
    id_column: str | None = None
    layout: Layout = field(default_factory=Layout)
    group: str | None = None
    x_key: str | None = None
    y_key: str | None = None
    axes: str | None = None
    record_shape: tuple[int, ...] = ()
    record_dtype: str | None = None
    bit_depth: int | None = None
    data_seed: int = 0
    like: tuple[int, ...] | None = None
    """For a trained run's later data: the shape of one of its inputs, which pictures must take."""
    white: float | None = None
    """For a trained run's later data: the level that is white in 16-bit picture files."""
    told: tuple[str, ...] = ()
    """For a trained run's later data: the settings that were given for it, and are no guesses."""
    first_of: tuple[str, ...] = ()
    """If the data has any of these parts, the first is all that is needed."""
    verbose: bool = False
    """Whether slow reading shows its progress on stderr."""

    def __post_init__(self) -> None:
        if self.bit_depth not in (None, *BIT_DEPTHS):
            raise InputError(f"bit_depth must be one of {BIT_DEPTHS}, got {self.bit_depth!r}")
        if self.data_seed < 0:
            raise InputError(f"data_seed must be 0 or more, got {self.data_seed}.")

    @property
    def channels(self) -> int | None:
        """How many the images must come out with, if that is settled."""
        return self.like[-3] if self.like else _CHANNELS[self.color]

    def needed(self, parts: Collection[str]) -> list[str]:
        """Those of the data's `parts` that have to be read."""
        return [part for part in self.first_of if part in parts][:1] or list(parts)
