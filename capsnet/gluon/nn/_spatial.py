"""What the layers over one, two or three spatial axes share."""

from typing import Any, ClassVar

from capsnet.gluon._hybrid import HybridBlock
from capsnet.gluon.nn._options import check_axes, sizes
from capsnet.nd import NDArray
from capsnet.nd._array import Shape


class Spatial(HybridBlock):
    """A layer for one `layout`, which always has the channels second."""

    _layout: ClassVar[str]

    def __init__(self, layout: str | None = None, **block: Any) -> None:
        super().__init__(**block)
        if layout not in (None, self._layout):
            raise ValueError(
                f"the only layout is {self._layout!r}, got {layout!r}. Transpose the input."
            )

    def _sizes(self, name: str, value: Shape, least: int) -> tuple[int, ...]:
        return sizes(name, value, least, len(self._layout) - 2)

    def _check(self, x: NDArray) -> None:
        check_axes(x, self._layout)
