"""The files of TensorBoard's embedding projector."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from capsnet._text import escape
from capsnet.export._embeddings import png
from capsnet.export._embeddings.images import Images
from capsnet.export._embeddings.rows import Numbers
from capsnet.export._embeddings.store import Store
from capsnet.export._embeddings.text import decimal_lines

CONFIG, VECTORS, METADATA = "projector_config.pbtxt", "vectors.tsv", "metadata.tsv"
SPRITE = "sprite.png"
MOST_ROWS = 100_000
"""The projector drops any further rows without a word."""
LONGEST_SPRITE_SIDE = 8192
# The projector opens on three principal components, and draws no point that lacks one.
_FEWEST_COLUMNS = 3

# The format has no quoting.
_BREAKS_A_ROW = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# The projector skips a blank line and turns "007" into 7. A spreadsheet runs a formula, and takes
# a quote to open a cell. After an invisible word joiner, each of these is plain text.
_NUMBER = r"[\d.]+(e[-+]?\d+)?|0[box][\da-f]+|Infinity"
_MISREAD = re.compile(rf'[\s\ufeff]*($|[-+=@"]|({_NUMBER})\s*$)', re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,8})\.\d{0,5}[1-9]")
_WORD_JOINER = "\u2060"


def write_projector(folder: Path, store: Store, rows: Numbers) -> None:
    """The config, and the files that it names, for those rows."""
    points, width = store.points, max(_FEWEST_COLUMNS, store.width)
    with (folder / VECTORS).open("wb") as vectors, (folder / METADATA).open("wb") as metadata:
        for number, block in enumerate(store.blocks(rows)):
            padded = np.pad(block["vectors"], [(0, 0), (0, width - store.width)])
            vectors.write(decimal_lines(padded, "\t"))
            fields = points.fields(block)
            # The first line is a header exactly if it holds a tab.
            if number == 0 and len(fields) > 1:
                metadata.write(_lines([_text(name)] for name in fields))
            metadata.write(_lines(list(map(_cell, values)) for values in fields.values()))
    name = "label-informed embeddings" if points.label_informed else "embeddings"
    if len(rows) < points.count:
        name += f" (a sample, {len(rows)} of {points.count})"
    entries = [
        f'tensor_name: "{name}"',
        f'tensor_path: "{VECTORS}"',
        f"tensor_shape: [{len(rows)}, {width}]",
        f'metadata_path: "{METADATA}"',
    ]
    if points.images is not None:
        down, across = _write_sprite(folder / SPRITE, points.images, rows)
        entries.append(f'sprite {{ image_path: "{SPRITE}" single_image_dim: [{across}, {down}] }}')
    (folder / CONFIG).write_bytes("\n  ".join(["embeddings {", *entries]).encode() + b"\n}\n")


def _write_sprite(path: Path, images: Images, rows: Numbers) -> tuple[int, int]:
    """The grid must have as many rows as columns. Returns a cell's height and width."""
    side = math.ceil(math.sqrt(len(rows)))
    down, across, channels = cell = images.thumbnail_shape(len(rows), LONGEST_SPRITE_SIDE // side)

    def strips() -> Iterator[NDArray[np.uint8]]:
        for start in range(0, side * side, side):
            thumbnails = images.thumbnails(rows[start : start + side], cell)
            strip = np.zeros((down, side, across, channels), np.uint8)
            strip[:, : len(thumbnails)] = thumbnails.swapaxes(0, 1)
            yield strip

    with path.open("wb") as file:
        file.writelines(png.encode(strips(), (side * down, side * across, channels)))
    return down, across


def _lines(columns: Iterable[list[str]]) -> bytes:
    return "\n".join([*map("\t".join, zip(*columns, strict=True)), ""]).encode()


def _cell(value: object) -> str:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


@lru_cache(maxsize=1024)
def _text(text: str) -> str:
    text = escape(_BREAKS_A_ROW, text)
    is_misread = _MISREAD.match(text) and not _PLAIN_NUMBER.fullmatch(text)
    return _WORD_JOINER + text if is_misread else text
