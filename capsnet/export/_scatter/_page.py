"""Joins the page's sources and its data into one file."""

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capsnet.errors import InputError
from capsnet.export._scatter._blocks import Blocks
from capsnet.export._scatter._fields import Field, fields_of
from capsnet.export._scatter._projection import check_projection, project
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
    vectors: ArrayLike,
    *,
    ids: Sequence[Any] | NDArray[Any],
    labels: ArrayLike | None = None,
    predictions: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    classes: Sequence[str] = (),
    targets: Sequence[str] = (),
    thumbnails: NDArray[np.uint8] | None = None,
    projection: str = "pca",
    title: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Write a scatter plot of (N, D) vectors. Every other array has a row per point too.

    `labels` and `predictions` index `classes`, and any other value, such as -1, is unknown.
    Without `classes`, floats are a regression's, (N,) or (N, T) with `targets` as the columns'
    names, and each distinct integer or text is a class. `thumbnails` is uint8 (N, h, w, 1 or 3).
    `notes` are shown as sentences under the title. Vectors that hold NaN or infinity are left
    out, and the page says so. The same arguments give the same bytes.
    """
    check_projection(projection)
    vectors = np.asarray(vectors)
    if vectors.ndim != 2 or vectors.size == 0:
        raise ValueError(f"expected vectors of shape (N, D), neither 0, got {vectors.shape}")
    finite = np.isfinite(vectors).all(axis=1)
    if not finite.any():
        raise InputError("every vector holds NaN or infinity, so there is nothing to plot.")
    if lost := len(finite) - int(finite.sum()):
        notes = [*notes, f"Left out for NaN or infinity: {lost:,} of {len(finite):,} vectors."]

    def kept(name: str, values: Any) -> Any:
        if values is None:
            return None
        if len(values) != len(finite):
            raise ValueError(f"expected {name} for {len(finite)} points, got {len(values)}")
        return np.asarray(values)[finite] if lost else np.asarray(values)

    names = kept("ids", np.asarray(ids, object))
    fields = fields_of(
        kept("labels", labels),
        kept("predictions", predictions),
        kept("confidence", confidence),
        classes,
        targets,
    )
    thumbnails = _checked_thumbnails(kept("thumbnails", thumbnails))
    before, after = _frame()
    with whole_file(path) as temporary, temporary.open("wb") as file:
        file.write(before)
        blocks = Blocks(file)
        data = {
            "title": title or "Embeddings",
            "notes": list(notes),
            "ids": [str(name) for name in names],
            "fields": [_describe_field(field, blocks) for field in fields],
            "thumbnails": None if thumbnails is None else describe_thumbnails(thumbnails, blocks),
            **_describe_vectors(kept("vectors", vectors), projection, blocks),
        }
        file.write(_json_element(data) + after)


def _checked_thumbnails(thumbnails: NDArray[Any] | None) -> NDArray[np.uint8] | None:
    if thumbnails is None:
        return None
    if thumbnails.dtype != np.uint8 or thumbnails.shape[3:] not in [(1,), (3,)]:
        raise ValueError(
            "expected uint8 thumbnails of shape (N, h, w, 1 or 3), "
            f"got {thumbnails.dtype} of shape {thumbnails.shape}"
        )
    return thumbnails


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
