"""Joining transforms, and the ones that make a picture into a net's input."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from capsnet import nd
from capsnet._devices import Array
from capsnet.gluon._block import Block
from capsnet.gluon._hybrid import HybridBlock
from capsnet.gluon.nn import Sequential
from capsnet.image._pixels import check_axes
from capsnet.nd import NDArray
from capsnet.nd._array import DType
from capsnet.nd._creation import checked_dtype
from capsnet.nd._op import floats, op, track
from capsnet.nd._streams import host


class Compose(Sequential):
    """The `transforms`, one after another."""

    def __init__(self, transforms: Iterable[Block]) -> None:
        super().__init__()
        self.add(*transforms)


class RandomApply(Block):
    """`transforms(x)` with probability `p`, or else `x`. Join several with `Compose`."""

    def __init__(self, transforms: Callable[[Any], Any], p: float = 0.5) -> None:
        super().__init__()
        if not callable(transforms):
            raise TypeError(f"expected one transform, got {transforms!r}. Use Compose for several.")
        self.transforms, self.p = transforms, probability("p", p)

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if host().random() < self.p else x


class Cast(HybridBlock):
    """The same values as `dtype`."""

    def __init__(self, dtype: DType = "float32") -> None:
        super().__init__()
        self._dtype = checked_dtype(dtype)

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return x.astype(self._dtype)


class ToTensor(HybridBlock):
    """(H, W, C) → (C, H, W) float32, divided by 255 whatever its dtype. It takes batches too."""

    def __init__(self) -> None:
        super().__init__()

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return _to_tensor(x)


@op
def _to_tensor(x: NDArray) -> NDArray:
    check_axes(x, "H, W, C", batches=True)
    planes, dtype = x.raw.swapaxes(-1, -2).swapaxes(-2, -3).astype(np.float32, order="C"), x.dtype
    planes /= 255

    def pullback(g: Array, needs: Sequence[bool]) -> list[Array]:
        return [g.swapaxes(-3, -2).swapaxes(-2, -1).astype(dtype) / 255]

    return track(planes, [x], pullback)


class Normalize(HybridBlock):
    """(x - mean) / std for (C, H, W) or a batch. Each is a number, or one for each channel."""

    def __init__(
        self, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0
    ) -> None:
        super().__init__()
        self._mean, self._std = (np.array(each, float).reshape(-1, 1, 1) for each in (mean, std))
        if not self._std.all():
            raise ValueError(f"std must not be 0, got {std}")

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        check_axes(x, "C, H, W", batches=True)
        floats(x)
        if not {len(self._mean), len(self._std)} <= {1, x.shape[-3]}:
            raise ValueError(
                f"{len(self._mean)} means and {len(self._std)} deviations do not fit the channels "
                f"of shape {x.shape}, read as (C, H, W). Normalize comes after ToTensor."
            )
        mean, std = (nd.array(each, x.context, x.dtype) for each in (self._mean, self._std))
        return (x - mean) / std


def probability(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must lie between 0 and 1, got {value!r}")
    return value
