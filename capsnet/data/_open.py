"""What `--data` and `data=` may be."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet._text import as_path, did_you_mean
from capsnet.data import _cluttered, _digits
from capsnet.data._arrays.source import open_store
from capsnet.data._catalogue import FASHION_CLASSES, NAMED_SETS
from capsnet.data._files import open_path
from capsnet.data._folders import resized
from capsnet.data._named import open_named
from capsnet.data._part_names import PARTS
from capsnet.data._reading import Reading
from capsnet.data._records import is_records
from capsnet.data._source import Source, Stored, assemble
from capsnet.errors import InputError
from capsnet.formats._reading import unreadable

TOY = "toy-regression"
_BUNDLED = "fashion-small"
_BUNDLED_FILE = Path(__file__).parent / "bundled" / "fashion_2000_500.npz"
_NAMES = (_BUNDLED, *NAMED_SETS, *_cluttered.NAMES, *_digits.NAMES, TOY)
_OF_SOME_KINDS = ("labels", "bit_depth", "x_key", "y_key", "axes", "record_shape", "record_dtype")


def open_source(
    data: Any = None, *, needs_labels: bool = True, reading: Reading | None = None
) -> Source:
    """Read and check a data set of images.

    `data` is one of:
    - None or "fashion-small", the bundled 2,000 + 500 images of Fashion-MNIST;
    - "mnist", "fashion-mnist" or "cifar10", which are downloaded if they are not on disk;
    - the name of a cluttered form of one of those, "multi-mnist" or "affine-mnist";
    - the path of a folder or archive of pictures, or of HDF5, NumPy, TFRecord, IDX or CIFAR files;
    - arrays `(x, y)`, which become the training part. `y` may be None;
    - unless it `needs_labels`, also an array, or such files without their labels.

    A name wins over a folder of that name; "./mnist" means the folder. The source's `name` is
    the name, the absolute path, or "arrays".
    """
    reading = reading or Reading()
    source = _open(_BUNDLED if data is None else data, needs_labels, reading)
    parts = source.parts
    fitted: dict[str, Any] = dict.fromkeys(PARTS)
    for key in reading.needed(parts):
        fitted[key] = replace(parts[key], x=resized(parts[key].x, reading))
    return replace(source, **fitted, notes=source.notes + _unheeded(source, reading))


def _unheeded(source: Source, reading: Reading) -> tuple[str, ...]:
    """A note on settings for other kinds of data, which may yet be meant for the test data."""
    idle = [name for name in _OF_SOME_KINDS if getattr(reading, name) and name not in source.heeds]
    if "labels" in idle:
        raise InputError(
            f"labels is for pictures and array files, and {source.name} is neither. Leave it out."
        )
    if reading.like or not idle:
        return ()
    return (f"{source.name} is of a kind that makes no use of {' and '.join(idle)}",)


def _open(data: Any, needs_labels: bool, reading: Reading) -> Source:
    if not isinstance(data, str | os.PathLike):
        x, y = as_pair(data)
        if x is data and needs_labels:
            kind = type(data).__name__
            raise InputError(f"data must be a name, a path or a pair of arrays (x, y), got {kind}.")
        stored = {"train": Stored(x, y, "x", "y")}
        return assemble("arrays", stored, needs_labels=needs_labels, reading=reading)
    if data == _BUNDLED:
        source = open_store(_BUNDLED_FILE, True, Reading(), FASHION_CLASSES)
        return replace(source, name=_BUNDLED, heeds=())
    if isinstance(data, str) and data in NAMED_SETS:
        return open_named(data)
    if isinstance(data, str) and data in _cluttered.NAMES:
        return _cluttered.cluttered(data, open_source(_cluttered.original_of(data)), reading)
    if isinstance(data, str) and data in _digits.NAMES:
        return _digits.rearranged(data, open_named("mnist"), reading)
    path = as_path(data)
    try:
        if not os.fspath(data) or not (path.exists() or is_records(path)):
            raise _not_found(os.fspath(data))
        return replace(open_path(path, needs_labels, reading), name=str(path.resolve()))
    except OSError as error:
        raise unreadable(path, error) from error


def is_named(data: object) -> bool:
    return isinstance(data, str) and data in _NAMES


def as_pair(data: Any) -> tuple[Any, Any]:
    """`(x, y)` as it is, and anything else as an `x` without a `y`."""
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    are_two_rows = is_pair and isinstance(data, list) and all(isinstance(r, Mapping) for r in data)
    return (data[0], data[1]) if is_pair and not are_two_rows else (data, None)


def _not_found(data: str) -> InputError:
    hint = did_you_mean(data, _NAMES) or "Check the path."
    return InputError(
        f"{data!r} does not exist as a file or folder, and is not the name of a data set "
        f"({', '.join(_NAMES)}). {hint}"
    )
