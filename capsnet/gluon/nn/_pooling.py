"""Pooling layers, for arrays of shape `(N, C, *sizes)` with one to three sizes.

Each size becomes (size + 2 · padding - pool_size) / strides + 1, rounded down, or up with
`ceil_mode`. `strides` is by default the window's size. MXNet's order of `layout` and `ceil_mode`
differs from layer to layer, and is kept.
"""

from typing import Any, ClassVar

from capsnet import nd
from capsnet.gluon.nn._spatial import Spatial
from capsnet.nd import NDArray
from capsnet.nd._array import Shape


class _Pooling(Spatial):
    _type: ClassVar[str]

    def __init__(
        self,
        pool_size: Shape = 2,
        strides: Shape | None = None,
        padding: Shape = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **block: Any,
    ) -> None:
        super().__init__(layout, **block)
        size, padding = self._sizes("pool_size", pool_size, 1), self._sizes("padding", padding, 0)
        if any(margin >= length for margin, length in zip(padding, size, strict=True)):
            raise ValueError(f"padding must be less than pool_size, {size}, got {padding}")
        self._size, self._ceil_mode = size, ceil_mode
        self._options: dict[str, Any] = {
            "stride": size if strides is None else self._sizes("strides", strides, 1),
            "pad": padding,
            "pooling_convention": "full" if ceil_mode else "valid",
        }

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        self._check(x)
        return nd.Pooling(x, self._size, self._type, **self._options)

    def _alias(self) -> str:
        return "pool"

    def _settings(self) -> str:
        stride, padding = self._options["stride"], self._options["pad"]
        return f"size={self._size}, {stride=}, {padding=}, ceil_mode={self._ceil_mode}"


class MaxPool1D(_Pooling):
    """The largest value in each window of `(N, C, W)`."""

    _layout, _type = "NCW", "max"


class MaxPool2D(_Pooling):
    """The largest value in each window of `(N, C, H, W)`.

    H' = (H + 2 · padding - pool_size) / strides + 1, rounded down, or up with `ceil_mode`.
    `strides` is by default the window's size.
    """

    _layout, _type = "NCHW", "max"


class MaxPool3D(_Pooling):
    """The largest value in each window of `(N, C, D, H, W)`."""

    _layout, _type = "NCDHW", "max"

    def __init__(
        self,
        pool_size: Shape = 2,
        strides: Shape | None = None,
        padding: Shape = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        **block: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **block)


class _Averaging(_Pooling):
    _type = "avg"

    def __init__(
        self,
        pool_size: Shape = 2,
        strides: Shape | None = None,
        padding: Shape = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **block: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **block)
        self._options["count_include_pad"] = count_include_pad


class AvgPool1D(_Averaging):
    """The mean of each window of `(N, C, W)`."""

    _layout = "NCW"

    def __init__(
        self,
        pool_size: Shape = 2,
        strides: Shape | None = None,
        padding: Shape = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **block: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, count_include_pad, **block)


class AvgPool2D(_Averaging):
    """The mean of each window of `(N, C, H, W)`, with the sizes of `MaxPool2D`.

    The padding counts as zeros, or without `count_include_pad` not at all.
    """

    _layout = "NCHW"


class AvgPool3D(_Averaging):
    """The mean of each window of `(N, C, D, H, W)`."""

    _layout = "NCDHW"


class _GlobalPooling(Spatial):
    _type: ClassVar[str]

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        self._check(x)
        return nd.Pooling(x, pool_type=self._type, global_pool=True)

    def _alias(self) -> str:
        return "pool"


class GlobalMaxPool1D(_GlobalPooling):
    """The largest value of each channel: `(N, C, W)` → `(N, C, 1)`."""

    _layout, _type = "NCW", "max"


class GlobalMaxPool2D(_GlobalPooling):
    """The largest value of each channel: `(N, C, H, W)` → `(N, C, 1, 1)`."""

    _layout, _type = "NCHW", "max"


class GlobalMaxPool3D(_GlobalPooling):
    """The largest value of each channel: `(N, C, D, H, W)` → `(N, C, 1, 1, 1)`."""

    _layout, _type = "NCDHW", "max"


class GlobalAvgPool1D(_GlobalPooling):
    """The mean of each channel: `(N, C, W)` → `(N, C, 1)`."""

    _layout, _type = "NCW", "avg"


class GlobalAvgPool2D(_GlobalPooling):
    """The mean of each channel: `(N, C, H, W)` → `(N, C, 1, 1)`."""

    _layout, _type = "NCHW", "avg"


class GlobalAvgPool3D(_GlobalPooling):
    """The mean of each channel: `(N, C, D, H, W)` → `(N, C, 1, 1, 1)`."""

    _layout, _type = "NCDHW", "avg"
