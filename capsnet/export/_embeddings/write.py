"""One export, from its vectors to its folder."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from capsnet._text import as_path
from capsnet.errors import InputError
from capsnet.export import _scatter
from capsnet.export._embeddings import formats, neighbours, projector, store
from capsnet.export._embeddings.folder import replacing
from capsnet.export._embeddings.guarded_hdf5 import new_hdf5
from capsnet.export._embeddings.points import LABEL_INFORMED, Columns, Points
from capsnet.export._embeddings.rows import Numbers, across_classes, at_random

FORMATS = ("npz", "jsonl", "mxnet")
PAGE = "index.html"
_ALWAYS = (store.NAME, PAGE, projector.CONFIG, projector.VECTORS, projector.METADATA)
_OURS = (*_ALWAYS, projector.SPRITE, formats.NPZ, formats.JSONL, *formats.MXNET)


@dataclass(frozen=True)
class Export:
    """What was written. Printing it gives a summary."""

    path: Path
    """The folder."""
    files: tuple[Path, ...]
    shape: tuple[int, int]
    """The number of vectors, and their length."""
    knn_accuracy: float | None
    """None without classes. A note gives the method."""
    notes: tuple[str, ...]

    def _lines(self) -> list[str]:
        count, width = self.shape
        return [f"Wrote {count:,} vectors of length {width:,} to {self.path}.", *self.notes]

    def __str__(self) -> str:
        return "\n".join(self._lines())


@dataclass(frozen=True)
class Choices:
    """Where and how to write."""

    folder: Path
    formats: tuple[str, ...]
    projection: str

    @classmethod
    def checked(
        cls, out: str | os.PathLike[str], formats: str | Iterable[str], projection: str
    ) -> "Choices":
        if not isinstance(out, str | os.PathLike) or not os.fspath(out):
            raise InputError("out must be the path of a folder. Name one, such as 'embeddings'.")
        given = [formats] if isinstance(formats, str) else formats or ()
        names = tuple(name.strip() for each in given for name in str(each).split(","))
        for name in names:
            if name not in FORMATS:
                raise InputError(f"there is no format {name!r}. Choose from {', '.join(FORMATS)}.")
        _scatter.check_projection(projection)
        return cls(as_path(out), names, projection)


def write_export(
    points: Points,
    blocks: Iterable[Columns],
    choices: Choices,
    say: Callable[[str], object] = lambda line: None,
) -> Export:
    """`blocks` are every row's finite float32 vectors, in order, and any predictions.

    None is asked for until the folder has proved fit. `say` hears of work that will take long.
    """
    added = formats.files_for(choices.formats, points)
    names = [*_ALWAYS, *[projector.SPRITE] * (points.images is not None), *added]
    notes = [LABEL_INFORMED] * points.label_informed
    page_rows, page_notes = _sample(points, _scatter.MOST_POINTS, "The page")
    projector_rows, projector_notes = _sample(points, projector.MOST_ROWS, "The projector")
    with replacing(choices.folder, names, _OURS) as hidden, new_hdf5(hidden / store.NAME) as file:
        stored = store.Store(file, points, blocks)
        stored.describe(names)
        if score := neighbours.score(stored):
            notes.append(f"Label-informed {score}." if points.label_informed else f"{score}.")
        if choices.projection != "pca":
            say(f"placing the points by {choices.projection}, which takes minutes if they are many")
        _write_page(hidden / PAGE, stored, page_rows, choices.projection, notes + page_notes)
        projector.write_projector(hidden, stored, projector_rows)
        for name, write in added.items():
            write(hidden / name, stored)
    notes += page_notes + projector_notes
    files = tuple(choices.folder / name for name in names)
    accuracy = score.value if score and score.is_accuracy else None
    return Export(choices.folder, files, (points.count, stored.width), accuracy, tuple(notes))


def _sample(points: Points, most: int, viewer: str) -> tuple[Numbers, list[str]]:
    """The rows for a viewer that takes only so many, and a note if they are not all."""
    labels = points.class_labels
    rows = at_random(points.count, most) if labels is None else across_classes(labels, most)
    how = "at random" if labels is None else "evenly across the classes"
    note = f"{viewer} shows {len(rows):,} of the {points.count:,} rows, sampled {how}."
    return rows, [note] * (len(rows) < points.count)


def _write_page(
    path: Path, stored: store.Store, rows: Numbers, projection: str, notes: list[str]
) -> None:
    points, thumbnails = stored.points, None
    if points.images is not None:
        thumbnails = points.images.thumbnails(rows, points.images.thumbnail_shape(len(rows)))
    _scatter.write_page(
        path,
        **{name: stored.take(name, rows) for name in stored.columns},
        classes=points.classes,
        targets=points.targets,
        thumbnails=thumbnails,
        projection=projection,
        title=points.title,
        notes=notes,
    )
