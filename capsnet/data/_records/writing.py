"""A source as one TFRecord file, which opens again without settings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from capsnet.data._levelled import levels_of
from capsnet.data._part import Part
from capsnet.data._rows import in_blocks
from capsnet.data._source import Source
from capsnet.formats._tfrecord import write_examples


def write_records(source: Source, path: Path) -> None:
    """Write all parts, whole or not at all. Each record's "split" says which part it is in."""
    write_examples(path, _examples(source))


def _examples(source: Source) -> Iterator[dict[str, Any]]:
    names = [_encoded(name) for name in source.class_names]
    # Only the whole list gives the classes' order, and those that have no rows.
    once = {"class_names": names} if names else {}
    for split, part in source.parts.items():
        for features in _rows(part, names):
            yield features | once | {"split": [split.encode()]}
            once = {}


def _rows(part: Part, class_names: list[bytes]) -> Iterator[dict[str, Any]]:
    *frames, depth, height, width = part.x.shape[1:]
    dtype = part.x.dtype.newbyteorder("<")
    described = {
        "height": [height],
        "width": [width],
        "depth": [depth],
        "dtype": [dtype.name.encode()],
        "axes": [b"NTHWC" if frames else b"NHWC"],
    } | ({"frames": frames} if frames else {})
    if dtype == np.uint16 and (levels := levels_of(part.x)):
        described["levels"] = levels
    columns = {"label": part.y, "id": part.ids, "group": part.groups}
    images = (image for block in in_blocks(part.x) for image in np.moveaxis(block, -3, -1))
    for row, image in enumerate(images):
        features = described | {"image_raw": [image.astype(dtype, copy=False).tobytes()]}
        features |= {key: [_value(held[row])] for key, held in columns.items() if held is not None}
        yield features if part.y is None else features | {"class_name": [class_names[part.y[row]]]}


def _value(value: Any) -> int | bytes:
    if isinstance(value, np.integer | int) and abs(int(value)) < 2**63:
        return int(value)
    return bytes(value) if isinstance(value, bytes) else _encoded(str(value))


def _encoded(text: str) -> bytes:
    """A file's name may hold bytes that are no text."""
    return text.encode(errors="surrogateescape")
