"""TFRecord shards as a source. One pass verifies them, and a second decodes each image once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from capsnet.data._folders import fit_arrays, fit_files
from capsnet.data._images import as_images
from capsnet.data._labels import LostLabels, listing
from capsnet.data._levelled import with_levels
from capsnet.data._part_names import PARTS
from capsnet.data._reading import Reading
from capsnet.data._records.contents import Contents, each_record
from capsnet.data._records.keys import Keys, find_keys
from capsnet.data._records.raw import RawLayout, find_layout
from capsnet.data._records.shards import find_shards
from capsnet.data._rows import AnyRows, selected
from capsnet.data._source import Source, Stored, assemble
from capsnet.data._spool import Spool
from capsnet.errors import InputError
from capsnet.formats._example import Example
from capsnet.formats._tfrecord import record_name

_Shards: TypeAlias = Mapping[str, Sequence[Path]]

_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"II*\0", b"MM\0*", b"BM")


class _Images(NamedTuple):
    rows: AnyRows
    kept: NDArray[np.int64]
    """The numbers of the records that the rows came from."""
    axes: str | None
    notes: list[str]
    are_fitted: bool = True
    heeds: tuple[str, ...] = ("axes", "record_shape", "record_dtype")


def open_records(path: Path, reading: Reading, needs_labels: bool) -> Source:
    """The images in a TFRecord file, in a folder of them, or in those that a pattern matches."""
    shards, notes = find_shards(path)
    contents, keys = _read_contents(path, shards, reading, needs_labels)
    if reading.y_key and keys.y not in (None, reading.y_key):
        notes.append(f"{path} has no {reading.y_key!r}, so the labels are {keys.y!r}")
    images = _read_images(shards, contents, keys, reading)
    parts = np.array(contents.parts)[images.kept]
    stored: dict[str, Stored] = {}
    for part in PARTS:
        if (places := np.flatnonzero(parts == part)).size:
            rows = images.kept[places]
            if needs_labels and stored and not contents.has_labels(rows):
                notes.append(f"left out the {part} records, which have no labels")
                continue
            name = str(path) if len(places) == len(parts) else f"the {part} part of {path}"
            y = _labels(contents, part, rows, needs_labels, notes) if keys.y else None
            ids, groups = (_picked(values, rows) for values in (contents.ids, contents.groups))
            x = images.rows if len(places) == len(parts) else selected(images.rows, places)
            stored[part] = Stored(x, y, name, f"{keys.y!r} in {name}", ids, groups)
    source = assemble(
        str(path),
        stored,
        contents.class_names(),
        needs_labels=needs_labels,
        reading=replace(reading, axes=images.axes),
        notes=notes + images.notes,
    )
    heeds = ("x_key", "y_key", *images.heeds)
    return replace(source, are_pictures=images.are_fitted, heeds=heeds)


def _read_contents(
    path: Path, shards: _Shards, reading: Reading, needs_labels: bool
) -> tuple[Contents, Keys]:
    first = next(each_record(shards), None)
    if first is None:
        raise InputError(f"{path} holds no records. Close the writer before the file is used.")
    keys = find_keys(first[2], reading, needs_labels)
    contents = Contents(keys)
    for part, file, example in each_record(shards):
        if keys.x not in example and not (reading.skip_corrupt and contents.counts[file]):
            raise InputError(
                f"{example.name} has no {keys.x!r}, unlike {first[2].name}. It holds "
                f"{listing(example.keys()) or 'no features'}. Write all records in one way, and "
                "keep other data sets in other folders."
            )
        contents.add(part, file, example)
    return contents, keys


def _labels(
    contents: Contents, part: str, rows: NDArray[np.int64], needs_labels: bool, notes: list[str]
) -> NDArray[Any] | None:
    if part not in contents.faults:
        return contents.labels(rows)
    if needs_labels:
        raise contents.faults[part]
    notes.append(LostLabels.because(contents.faults[part]))
    return None


def _picked(values: list[Any], rows: NDArray[np.int64]) -> NDArray[Any] | None:
    """Those records' values, if all have one."""
    picked = [values[row] for row in rows] if values else [None]
    return None if None in picked else np.array(picked)


def _read_images(shards: _Shards, contents: Contents, keys: Keys, reading: Reading) -> _Images:
    sample = list(contents.sample.values())
    starts = [value for each in sample for value in each.get(keys.x)[:1]]
    encoded = sum(
        isinstance(start, bytes) and start.startswith(_PICTURE_STARTS) for start in starts
    )
    if 2 * encoded > len(starts):
        return _read_pictures(shards, contents, keys.x, reading)
    layout, notes = find_layout(sample, keys, reading)
    everything = np.arange(len(contents.parts))
    if (rows := _of_one_shape(shards, layout, sample[0])) is not None:
        levels = keys.integers(sample[0], "levels")
        if rows.dtype == np.uint16 and all(0 <= level < 2**16 for level in levels):
            rows = with_levels(rows, levels)
        return _Images(rows, everything, layout.axes, notes, are_fitted=False)
    sizes = [(planes.shape[1], planes.shape[2]) for planes in _planes(shards, layout)]
    rows, said = fit_arrays(_planes(shards, layout), sizes, reading)
    return _Images(rows, everything, "NCHW", notes + said)


def _of_one_shape(shards: _Shards, layout: RawLayout, first: Example) -> AnyRows | None:
    """The raw images as they are, unless their shapes differ."""
    like = layout.image(first)
    spool = Spool(like.shape, like.dtype.newbyteorder("="))
    for *_, example in each_record(shards):
        image = layout.image(example)
        if image.dtype != like.dtype:
            raise InputError(
                f"the image in {example.name} is {image.dtype.name}, and the first is "
                f"{like.dtype.name}. Write all in one way."
            )
        if image.shape != like.shape:
            return None
        spool.add(image[None])
    return spool.finish()


def _planes(shards: _Shards, layout: RawLayout) -> Iterator[NDArray[Any]]:
    for *_, example in each_record(shards):
        image = layout.image(example)
        planes = as_images(image[None], example.name, None, layout.axes)[:][0]
        if planes.ndim != 3:
            raise InputError(
                f"{example.name} is a video, and not all have its shape. Give them one."
            )
        yield planes.astype(planes.dtype.newbyteorder("="), copy=False)


def _read_pictures(shards: _Shards, contents: Contents, key: str, reading: Reading) -> _Images:
    records = enumerate(each_record(shards))

    def content(number: int) -> bytes:
        # But for the sample, they are asked for in order.
        example = contents.sample.get(number) or next(e for n, (*_, e) in records if n == number)
        values = example.get(key)
        if len(values) != 1 or not isinstance(values[0], bytes):
            raise InputError(f"{key!r} in {example.name} is not one picture. Give each record one.")
        return values[0]

    names = [
        record_name(file, n + 1) for file, size in contents.counts.items() for n in range(size)
    ]
    rows, kept, notes = fit_files(names, content, reading, list(contents.sample))
    return _Images(rows, kept, "NCHW", notes, heeds=("bit_depth",))
