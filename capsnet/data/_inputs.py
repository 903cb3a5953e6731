"""The files and folders given to `capsnet predict`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._files import read_array_file
from capsnet.data._images import check_finite, describe_shape
from capsnet.data._kinds import AnyPreprocessing
from capsnet.data._labels import natural_order
from capsnet.data._open import as_path
from capsnet.data._preprocessing import Preprocessing, to_unit_range
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.data._tables.source import read_one_table
from capsnet.errors import InputError
from capsnet.formats._reading import list_folder, unreadable
from capsnet.formats.image import IMAGE_SUFFIXES, read_image

_DARKEST_VISIBLE = 0.2
_LUMA = np.array([0.299, 0.587, 0.114], np.float32).reshape(3, 1, 1)  # ITU-R BT.601


def read_inputs(
    paths: Iterable[str | os.PathLike[str]], preprocessing: AnyPreprocessing
) -> tuple[list[str], NDArray[np.float32], tuple[str, ...]]:
    """A name for each row, the rows ALREADY preprocessed, and notes on how they were read.

    An image file is converted to the run's channels and resized, and is named by its path. A
    folder gives the image files in and below it. A .npy, .npz or IDX file must hold inputs of the
    run's shape, which are named "path[row]". The rows of a table file are named by their id, or
    else "path:row".
    """
    files = list(map(as_path, paths))
    if not files:
        raise InputError(
            "there are no inputs. Give image files, folders of them, tables or arrays."
        )
    if isinstance(preprocessing, TablePreprocessing):
        return _read_tables(files, preprocessing)
    return *_read_images(files, preprocessing), ()


def _read_tables(
    paths: list[Path], preprocessing: TablePreprocessing
) -> tuple[list[str], NDArray[np.float32], tuple[str, ...]]:
    names: list[str] = []
    notes: list[str] = []
    blocks = []
    for path in paths:
        table = read_one_table(path, preprocessing.layout, preprocessing.header_names)
        ids, x, said = preprocessing.read_table(table)
        places = [
            f"{path}:{row}" if table.is_file else f"{path}[{row}]" for row in table.row_numbers
        ]
        names += [name or place for name, place in zip(ids or places, places, strict=True)]
        notes += said
        blocks.append(x)
    return names, np.concatenate(blocks), tuple(notes)


def _read_images(
    paths: list[Path], preprocessing: Preprocessing
) -> tuple[list[str], NDArray[np.float32]]:
    names: list[str] = []
    blocks = []
    for path in _files(paths):
        array = read_array_file(path)
        if array is None:
            blocks.append(_read_picture(path, preprocessing)[None])
            names.append(str(path))
        else:
            blocks.append(preprocessing(array, str(path)))
            names += [f"{path}[{row}]" for row in range(len(blocks[-1]))]
    return names, np.concatenate(blocks)


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        try:
            files = list(_pictures_below(path, set())) if path.is_dir() else [path]
        except OSError as error:
            raise unreadable(path, error) from error
        if not files:
            raise InputError(
                f"{path} holds no image files ({', '.join(sorted(IMAGE_SUFFIXES))}). "
                "For a .npy, .npz or IDX file, give the file itself."
            )
        yield from files


def _pictures_below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())  # A link may lead back up.
    for path in sorted(list_folder(folder), key=lambda path: natural_order(path.name)):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _pictures_below(path, seen)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield path


def _read_picture(path: Path, preprocessing: Preprocessing) -> NDArray[np.float32]:
    pixels = read_image(path)
    check_finite(pixels[None], str(path))
    if pixels.dtype.kind == "u" and _spans_bit_depth(pixels, preprocessing):
        black, white = 0.0, float(np.iinfo(pixels.dtype).max)
    else:
        black, white = preprocessing.range_of(pixels, str(path))
    planes = _with_channels(to_unit_range(pixels, black, white), preprocessing.shape, path)
    return _resized(planes, *preprocessing.shape[1:])


def _spans_bit_depth(pixels: NDArray[Any], preprocessing: Preprocessing) -> bool:
    """Whether white is the dtype's largest value. A file says so; an array leaves it open."""
    if preprocessing.dtype == "uint16" and pixels.dtype == np.uint16:
        return preprocessing.has_usual_range and pixels.max() > preprocessing.white
    return preprocessing.has_usual_range


def _with_channels(
    planes: NDArray[np.float32], shape: tuple[int, int, int], path: Path
) -> NDArray[np.float32]:
    """Grey or RGB planes, with or without alpha, as the run's 1, 2, 3 or 4 channels."""
    channels = shape[0]
    if channels > 4:
        raise InputError(
            f"{path} is an image file, but the training images are {describe_shape(shape)}. "
            "Give such images as a .npy array."
        )
    colours, alpha = (planes, np.ones_like(planes[:1]))
    if len(planes) in (2, 4):
        colours, alpha = planes[:-1], planes[-1:]
    if channels <= 2 and len(colours) == 3:
        colours = (colours * _LUMA).sum(axis=0, keepdims=True)
    elif channels >= 3 and len(colours) == 1:
        colours = colours.repeat(3, axis=0)
    return np.concatenate([colours, alpha]) if channels in (2, 4) else _opaque(colours, alpha)


def _opaque(colours: NDArray[np.float32], alpha: NDArray[np.float32]) -> NDArray[np.float32]:
    """The picture on black, or on white if it is dark ink that black would swallow."""
    on_black = colours * alpha
    is_ink = on_black.max() < _DARKEST_VISIBLE and alpha.any()
    return on_black + (1 - alpha) if is_ink else on_black


def _resized(planes: NDArray[np.float32], height: int, width: int) -> NDArray[np.float32]:
    from PIL import Image

    # Plane by plane in float, which keeps 16-bit precision. Pillow's filter also antialiases.
    resized = [
        Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR)
        for plane in planes
    ]
    return np.stack([np.asarray(plane) for plane in resized]).clip(0, 1)
