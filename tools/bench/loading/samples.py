"""Large data sets of colour pictures, sorted by class and made from the bundled images."""

import io
import zlib
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from capsnet.data._open import open_source

SHAPE = (3, 32, 32)
CLASSES = 10
FILE_SIZES = ((64, 64), (96, 72), (72, 96))
_DISTINCT = 512
_CHUNK_ROWS = 32


def pictures() -> NDArray[np.uint8]:
    """Each has three garments, one in each channel."""
    grey = open_source().train.x[: 3 * _DISTINCT].reshape(_DISTINCT, 3, 28, 28)
    return np.pad(grey, ((0, 0), (0, 0), (2, 2), (2, 2)))


def write_hdf5(path: Path, count: int, *, compressed: bool) -> Path:
    x = pictures()
    options = {"chunks": (_CHUNK_ROWS, *SHAPE), "compression": "gzip"} if compressed else {}
    with h5py.File(path, "w") as file:
        file["labels"] = np.arange(count) * CLASSES // count
        images = file.create_dataset("images", (count, *SHAPE), np.uint8, **options)
        if compressed:
            chunks = [zlib.compress(chunk.tobytes()) for chunk in x.reshape(-1, *images.chunks)]
            for number, start in enumerate(range(0, count, _CHUNK_ROWS)):
                images.id.write_direct_chunk((start, 0, 0, 0), chunks[number % len(chunks)])
        else:
            for start in range(0, count, len(x)):
                images[start : start + len(x)] = x[: count - start]
    return path


def write_folder(folder: Path, count: int) -> Path:
    """JPEG files of several sizes, in a folder for each class."""
    files = []
    for number, planes in enumerate(pictures()):
        image = Image.fromarray(planes.transpose(1, 2, 0))
        image.resize(FILE_SIZES[number % len(FILE_SIZES)]).save(content := io.BytesIO(), "JPEG")
        files.append(content.getvalue())
    for label in range(CLASSES):
        (folder / f"class {label}").mkdir(parents=True)
    for row in range(count):
        (folder / f"class {row * CLASSES // count}/{row}.jpg").write_bytes(files[row % len(files)])
    return folder
