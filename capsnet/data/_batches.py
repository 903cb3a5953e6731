"""Batches in their stored dtype: shuffled and augmented for training, in order for evaluation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from capsnet.data._part import Part
from capsnet.data._streams import Stream, generator
from capsnet.errors import InputError


def training_batches(
    part: Part,
    batch_size: int,
    *,
    seed: int,
    epoch: int,
    shift: int = 0,
    flip: bool = False,
    fill: float = 0,
) -> Iterator[Part]:
    """Every row once, shuffled, in `ceil(len(part) / batch_size)` batches.

    Each image moves by up to `shift` pixels along each axis, and what that uncovers is `fill`
    (give `Preprocessing.black`). With `flip`, it is mirrored left to right half of the time.
    The order depends on (seed, epoch) alone, and what happens to an image on (seed, epoch, row).
    Bad arguments raise at once, not at the first batch.
    """
    spans = _spans(len(part), batch_size)
    order = generator(seed, Stream.ORDER, epoch).permutation(len(part))
    if not (shift or flip):
        return (part.take(order[span]) for span in spans)
    if part.x.ndim != 4:
        raise InputError(
            f"shift and flip move images, and {part.name} is a table. Set shift=0 and flip=false."
        )
    height, width = part.x.shape[2:]
    if not 0 <= shift < min(height, width):
        raise InputError(
            f"a shift of {shift} pixels does not suit images of {height}×{width}. "
            f"Set it between 0 and {min(height, width) - 1}."
        )
    draws = generator(seed, Stream.AUGMENTATION, epoch).random((len(part), 3))

    def batch_of(rows: NDArray[np.int64]) -> Part:
        batch = part.take(rows)
        x = batch.x
        if flip:
            mirrored = draws[rows, 0] < 0.5
            x[mirrored] = x[mirrored, :, :, ::-1]
        if shift:
            x = _shifted(x, (draws[rows, 1:] * (2 * shift + 1)).astype(np.intp), shift, fill)
        return replace(batch, x=x)

    return (batch_of(order[span]) for span in spans)


def evaluation_batches(part: Part, batch_size: int) -> Iterator[Part]:
    """Every row once, in order and unchanged. The batches are views of `part`."""
    return (part.take(span) for span in _spans(len(part), batch_size))


def _spans(count: int, batch_size: int) -> list[slice]:
    if batch_size < 1:
        raise InputError(f"the batch size must be at least 1, got {batch_size}.")
    return [slice(start, start + batch_size) for start in range(0, count, batch_size)]


def _shifted(x: NDArray[Any], corners: NDArray[np.intp], margin: int, fill: float) -> NDArray[Any]:
    """Cut each image at its own (top, left) corner from a copy with a `margin` all round."""
    count, channels, height, width = x.shape
    padded = np.full((count, channels, height + 2 * margin, width + 2 * margin), fill, x.dtype)
    padded[:, :, margin:-margin, margin:-margin] = x
    windows = sliding_window_view(padded, (channels, height, width), axis=(1, 2, 3))
    return windows[np.arange(count), 0, corners[:, 0], corners[:, 1]]
