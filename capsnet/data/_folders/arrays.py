"""Images that are arrays already, brought to one size as picture files are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._folders.colours import with_channels
from capsnet.data._folders.decoding import progress
from capsnet.data._folders.frame import Size, choose_frame
from capsnet.data._folders.framed import FramedSpool
from capsnet.data._reading import Reading
from capsnet.data._rows import AnyRows, Rows, in_blocks
from capsnet.data._spool import Spool
from capsnet.errors import InputError


def fit_arrays(
    images: Iterable[NDArray[Any]], sizes: Sequence[Size], reading: Reading
) -> tuple[Rows, list[str]]:
    """(C, H, W) `images`, whose heights and widths are `sizes`, at one size; and notes on that."""
    frame, notes = choose_frame(sizes, reading)
    store, channels = FramedSpool(frame), set()
    for planes in progress(images, len(sizes), reading):
        channels.add(len(planes))
        if len(channels - {1}) > 1:
            raise InputError(
                f"the images have {' or '.join(map(str, sorted(channels)))} channels. "
                "Store them all with the same."
            )
        store.add(frame.fit(planes.astype(np.float32) if planes.dtype == bool else planes))
    return store.finish(), notes


def resized(x: AnyRows, reading: Reading) -> AnyRows:
    """(N, C, H, W) or (N, T, C, H, W) `x` at the size and in the colour that `reading` asks for."""
    return _in_colour(_at_size(x, reading), reading)


def _in_colour(x: AnyRows, reading: Reading) -> AnyRows:
    channels, wanted = x.shape[-3], reading.channels
    if wanted is None or wanted == channels:
        return x
    if channels not in (1, 3):
        raise InputError(
            f"color={reading.color} is for grey and RGB images, and these have {channels} "
            "channels. Set color=auto."
        )
    spool = Spool((*x.shape[1:-3], wanted, *x.shape[-2:]), x.dtype)
    for block in in_blocks(x):
        planes = with_channels(np.moveaxis(block, -3, 0), wanted)
        spool.add(np.moveaxis(planes, 0, -3))
    return spool.finish()


def _at_size(x: AnyRows, reading: Reading) -> AnyRows:
    """The frames of a video are all cut at one place."""
    size = (x.shape[-2], x.shape[-1])
    if reading.image_size in (None, size):
        return x
    images = (row.reshape(-1, *size) for block in in_blocks(x) for row in block)
    rows, _ = fit_arrays(images, [size] * len(x), replace(reading, like=None))
    shape = (*x.shape[1:-2], *rows.shape[2:])
    return rows.map(lambda batch: batch.reshape(len(batch), *shape))
