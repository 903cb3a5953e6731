"""A source of images or tables as a file in Fuel's layout, which opens again without settings."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.array import LEVELS
from capsnet.data._arrays.hdf5_files import GROUPED_BY
from capsnet.data._arrays.tables import column_of
from capsnet.data._levelled import levels_of
from capsnet.data._part import Part
from capsnet.data._reading import Reading
from capsnet.data._rows import in_blocks
from capsnet.data._source import Source
from capsnet.data._tables.source import TableSource
from capsnet.formats._fuel import Column, write_fuel

_AXES = {
    4: ("batch", "channel", "height", "width"),
    5: ("batch", "time", "channel", "height", "width"),
}


def write_images(source: Source, path: Path, reading: Reading) -> None:
    """The parts must share one shape and one dtype."""
    parts = source.parts
    first = next(iter(parts.values())).x
    shape = (sum(map(len, parts.values())), *first.shape[1:])
    blocks = _blocks(parts, shape[0], reading.verbose)
    columns = {"features": Column(shape, first.dtype, blocks, _AXES[len(shape)], _levels(first))}
    labels = {split: part.y for split, part in parts.items() if part.y is not None}
    if labels:
        columns["targets"] = _targets(np.concatenate(list(labels.values())), source.class_names)
        columns["class_names"] = Column.of(np.array(source.class_names, object))
    ids = [part.row_names() for part in parts.values()]
    if not all(np.array_equal(each, np.arange(len(each))) for each in ids):
        columns["ids"] = Column.of(_joined(ids), "batch")
    columns |= _groups([(part.groups, len(part)) for part in parts.values()], reading)
    write_fuel(path, columns, _splits(parts, labels))


def write_tables(source: TableSource, path: Path, reading: Reading) -> None:
    parts = source.parts
    inputs = {split: rows.x for split, rows in parts.items()}
    targets = {split: rows.y for split, rows in parts.items() if rows.y is not None}
    columns = {"features": column_of(list(inputs.values()), reading.layout.decimal)}
    if targets:
        columns["targets"] = column_of(list(targets.values()), reading.layout.decimal)
    columns |= _groups([(rows.groups, len(rows.x)) for rows in parts.values()], reading)
    write_fuel(path, columns, _splits(inputs, targets))


def _targets(y: NDArray[Any], classes: tuple[str, ...]) -> Column:
    if y.ndim == 2:
        return Column.of(y.astype(np.uint8), "batch", "class")
    return Column.of(y[:, None].astype(np.min_scalar_type(len(classes) - 1)), "batch", "index")


def _blocks(parts: Mapping[str, Part], count: int, verbose: bool) -> Iterator[NDArray[Any]]:
    from tqdm import tqdm

    hidden = None if verbose else True
    with tqdm(None, "writing", count, leave=False, unit="image", disable=hidden, delay=1) as bar:
        for part in parts.values():
            for block in in_blocks(part.x):
                yield block
                bar.update(len(block))


def _levels(x: Any) -> dict[str, Any]:
    levels = [] if x.dtype == np.uint8 else levels_of(x)
    return {LEVELS: np.array(levels, x.dtype)} if levels else {}


def _groups(parts: list[tuple[NDArray[Any] | None, int]], reading: Reading) -> dict[str, Column]:
    """Only training rows are ever split, so another part may lack its groups."""
    if parts[0][0] is None:
        return {}
    values = _joined([np.full(count, "") if each is None else each for each, count in parts])
    return {"groups": Column.of(values, "batch", **{GROUPED_BY: reading.group or "groups"})}


def _joined(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    are_numbers = all(piece.dtype.kind in "buif" for piece in pieces)
    return np.concatenate(pieces, dtype=None if are_numbers else object)


def _splits(features: Mapping[str, Any], targets: Mapping[str, Any]) -> dict[str, dict[str, range]]:
    splits: dict[str, dict[str, range]] = {split: {} for split in features}
    for source, parts in {"features": features, "targets": targets}.items():
        start = 0
        for split, rows in parts.items():
            splits[split][source] = range(start, start + len(rows))
            start += len(rows)
    return splits
