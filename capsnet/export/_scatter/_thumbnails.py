"""Thumbnails, packed into sheets that the page decodes as it needs them."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.export._scatter._blocks import Blocks

_COLUMNS = 16
_PER_SHEET = _COLUMNS * _COLUMNS
# Beyond this many values, JPEG: it is written several times faster than PNG, and is smaller.
_MOST_LOSSLESS = 500_000
# Cells begin where JPEG's blocks do, so no thumbnail bleeds into the next.
_JPEG_BLOCK = 8
_OPTIONS: dict[str, dict[str, Any]] = {"png": {}, "jpeg": {"quality": 75, "subsampling": 0}}


def describe_thumbnails(thumbnails: NDArray[np.uint8], blocks: Blocks) -> dict[str, Any]:
    _, height, width, _ = thumbnails.shape
    kind = "png" if thumbnails.size <= _MOST_LOSSLESS else "jpeg"
    down, across = height + -height % _JPEG_BLOCK, width + -width % _JPEG_BLOCK
    sheets = [
        blocks.add(_encoded(_sheet(thumbnails[start : start + _PER_SHEET], down, across), kind))
        for start in range(0, len(thumbnails), _PER_SHEET)
    ]
    return {
        "sheets": sheets,
        "type": f"image/{kind}",
        "columns": _COLUMNS,
        "size": [width, height],
        "cell": [across, down],
    }


def _sheet(thumbnails: NDArray[np.uint8], down: int, across: int) -> NDArray[np.uint8]:
    count, height, width, channels = thumbnails.shape
    cells = np.zeros((count + -count % _COLUMNS, down, across, channels), np.uint8)
    cells[:count, :height, :width] = thumbnails
    # Repeating the edge spares JPEG a step, which would ring.
    cells[:, height:] = cells[:, height - 1 : height]
    cells[:, :, width:] = cells[:, :, width - 1 : width]
    rows = cells.reshape(-1, _COLUMNS, down, across * channels).swapaxes(1, 2)
    return rows.reshape(-1, _COLUMNS * across, channels)


def _encoded(sheet: NDArray[np.uint8], kind: str) -> bytes:
    from PIL import Image

    content = io.BytesIO()
    picture = Image.fromarray(sheet[..., 0] if sheet.shape[2] == 1 else sheet)
    picture.save(content, kind, **_OPTIONS[kind])
    return content.getvalue()
