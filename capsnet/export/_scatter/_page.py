"""Joins the page's sources and its data into one file."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.export._scatter._blocks import Blocks
from capsnet.export._scatter._fields import Field, fields_of
from capsnet.export._scatter._projection import project
from capsnet.export._scatter._space import centre, describe_space
from capsnet.export._scatter._thumbnails import describe_thumbnails
from capsnet.formats._atomic import whole_file

MOST_POINTS = 50_000
_STYLES = ("colours", "page", "controls", "cards")
_SCRIPTS = (
    "data",
    "neighbours",
    "thumbnails",
    "marks",
    "colouring",
    "view",
    "gestures",
    "raster",
    "overlay",
    "plot",
    "legend",
    "cards",
    "main",
)


def write_page(
    path: str | os.PathLike[str],
    vectors: NDArray[Any],
    *,
    ids: Iterable[object],
    labels: NDArray[Any] | None = None,
    predictions: NDArray[Any] | None = None,
    confidence: NDArray[Any] | None = None,
    classes: Sequence[str] = (),
    targets: Sequence[str] = (),
    thumbnails: NDArray[np.uint8] | None = None,
    projection: str = "pca",
    title: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Write a scatter plot of finite (N, D) vectors. Every other array has a row per point too.

    `labels` and `predictions` index `classes`, and any other value, such as -1, is unknown.
    Without `classes`, floats are a regression's, (N,) or (N, T) with `targets` as the columns'
    names, and each distinct integer or text is a class. `thumbnails` is uint8 (N, h, w, 1 or 3).
    `notes` are shown as sentences under the title. The same arguments give the same bytes.
    """
    fields = fields_of(labels, predictions, confidence, classes, targets)
    before, after = _frame()
    with whole_file(path) as temporary, temporary.open("wb") as file:
        file.write(before)
        blocks = Blocks(file)
        data = {
            "title": title or "Embeddings",
            "notes": list(notes),
            "ids": [str(name) for name in ids],
            "fields": [_describe_field(field, blocks) for field in fields],
            "thumbnails": None if thumbnails is None else describe_thumbnails(thumbnails, blocks),
            **_describe_vectors(vectors, projection, blocks),
        }
        file.write(_json_element(data) + after)


def _describe_field(field: Field, blocks: Blocks) -> dict[str, Any]:
    return vars(field) | {"values": blocks.array(field.values)}


def _describe_vectors(vectors: NDArray[Any], projection: str, blocks: Blocks) -> dict[str, Any]:
    centred, unit = centre(vectors)
    space = describe_space(centred, unit, blocks)
    centred -= centred.mean(axis=0, dtype=np.float64).astype(np.float32)
    plane = project(centred, projection)
    x, y = map(blocks.array, plane.places.T)
    return {"space": space, "projection": plane.caption, "x": x, "y": y}


def _json_element(data: dict[str, Any]) -> bytes:
    # Without a "<", no text can end the element or open a comment in it.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    return f'<script type="application/json" id="data">{text}</script>'.encode()


def _frame() -> tuple[bytes, bytes]:
    """The page before and after its data. None of the user's text passes through here."""
    style = "\n".join(_source(f"{name}.css") for name in _STYLES)
    script = "\n".join(['"use strict";', *(_source(f"{name}.js") for name in _SCRIPTS)])
    page = Template(_source("page.html")).substitute(
        style=style, style_hash=_hash(style), script=script, script_hash=_hash(script)
    )
    before, after = page.encode().split(b"<!-- data -->")
    return before, after


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """How a Content-Security-Policy names the one script or style that it allows."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
