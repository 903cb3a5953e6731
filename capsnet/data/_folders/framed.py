"""Fitted pictures, kept so that none is decoded twice."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._folders.frame import Frame
from capsnet.data._rows import AnyRows, Rows, chunks_of, in_blocks
from capsnet.data._spool import Spool


class FramedSpool:
    """Takes what `Frame.fit` gives. Grey widens to colour, and 8 bits to 16, as needed."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._widen(1, np.dtype(np.uint8))
        self._sizes: list[tuple[int, ...]] = []

    def add(self, planes: NDArray[Any]) -> None:
        if not self._sizes:
            self._widen(len(planes), planes.dtype)
        elif len(planes) > self._channels or not np.can_cast(planes.dtype, self._dtype):
            earlier = self._spool.finish()
            self._widen(max(len(planes), self._channels), np.result_type(planes, self._dtype))
            for block in in_blocks(earlier):
                self._spool.add(np.broadcast_to(block, (len(block), *self._row.shape[1:])))
        area = planes.shape[1] * planes.shape[2]
        self._row[0, :, :area] = planes.reshape(len(planes), area)
        self._spool.add(self._row)
        self._sizes.append(planes.shape[1:])

    def finish(self) -> Rows:
        return _Framed(self._spool.finish(), np.array(self._sizes).reshape(-1, 2), self._frame)

    def _widen(self, channels: int, dtype: np.dtype[Any]) -> None:
        self._channels, self._dtype = channels, dtype
        self._row = np.zeros((1, channels, self._frame.most_pixels), dtype)
        self._spool = Spool(self._row.shape[1:], dtype)


class _Framed(Rows):
    """Flat planes of known `sizes`, each cut to the frame at its place: by default, the middle."""

    def __init__(
        self, flat: AnyRows, sizes: NDArray[Any], frame: Frame, places: NDArray[Any] | None = None
    ) -> None:
        super().__init__((*flat.shape[:2], frame.height, frame.width), flat.dtype)
        self._flat, self._sizes, self._frame = flat, sizes, frame
        self._spare = sizes - self.shape[2:]
        self._places = self._spare // 2 if places is None else places

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        flat, shape = self._flat[rows], (len(rows), *self.shape[1:])
        if self._frame.crop != "random":
            return flat.reshape(shape)
        cut = np.empty(shape, self.dtype)
        layouts = zip(self._sizes[rows].tolist(), self._places[rows].tolist(), strict=True)
        for row, ((height, width), (top, left)) in enumerate(layouts):
            planes = flat[row, :, : height * width].reshape(-1, height, width)
            cut[row] = planes[:, top : top + shape[2], left : left + shape[3]]
        return cut

    def vary(self, rng: np.random.Generator) -> Rows:
        if self._frame.crop != "random":
            return self
        return _Framed(self._flat, self._sizes, self._frame, rng.integers(self._spare + 1))

    def chunks(self) -> NDArray[np.int64]:
        return chunks_of(self._flat)
