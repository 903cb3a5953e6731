"""The sizes of a convolution."""

from dataclasses import dataclass

IMAGE_ORDER = (2, 3, 0, 1)
"""From an image's shape (N, C, H, W) to the order of its axes in memory. It undoes itself."""


@dataclass(frozen=True)
class Axis:
    """A convolution along the rows, or along the columns."""

    size: int
    taps: int
    stride: int
    padding: int
    dilation: int

    @property
    def outputs(self) -> int:
        return (self.size + 2 * self.padding - self.span(1)) // self.stride + 1

    def span(self, outputs: int) -> int:
        """How many neighbouring inputs lie under so many neighbouring outputs."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1


@dataclass(frozen=True)
class Geometry:
    """All that the choice of a method, and the cutting into blocks, may depend on."""

    rows: Axis
    columns: Axis
    batch: int
    in_channels: int
    out_channels: int
    groups: int

    @property
    def is_depthwise(self) -> bool:
        """Whether there are several channels, and each is convolved by itself."""
        return 1 < self.groups == self.in_channels == self.out_channels

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return self.rows.size, self.columns.size, self.batch, self.in_channels

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        return self.rows.outputs, self.columns.outputs, self.batch, self.out_channels

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        return self.rows.taps, self.columns.taps, self.in_channels // self.groups, self.out_channels

    def count_tiles(self, tile: tuple[int, int]) -> tuple[int, int]:
        """How many tiles cover the outputs, down and across."""
        return -(-self.rows.outputs // tile[0]), -(-self.columns.outputs // tile[1])
