"""The files that `--format` adds. Each holds every row, and is written a block at a time."""

import base64
import json
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.export._embeddings import png
from capsnet.export._embeddings.points import Points
from capsnet.export._embeddings.rows import spans
from capsnet.export._embeddings.store import Store
from capsnet.export._embeddings.text import decimal_lines
from capsnet.formats._mxnet import write_mxnet

NPZ, JSONL = "embeddings.npz", "embeddings.jsonl"
MXNET = VECTORS, INFORMED_VECTORS, IMAGES, LABELS = (
    "vectors.nd",
    "label-informed-vectors.nd",
    "images.nd",
    "labels.nd",
)


def files_for(formats: Iterable[str], points: Points) -> dict[str, Callable[[Path, Store], None]]:
    """Each file's name, and what writes it."""
    files: dict[str, Callable[[Path, Store], None]] = {}
    if "npz" in formats:
        files[NPZ] = _write_npz
    if "jsonl" in formats:
        files[JSONL] = _write_jsonl
    if "mxnet" in formats:
        # Such a file has no place for a mark but its name.
        files[INFORMED_VECTORS if points.label_informed else VECTORS] = _write_vectors
        if (images := points.images) is not None:
            files[IMAGES] = lambda path, _: write_mxnet(path, [images])
        if (labels := points.labels) is not None:
            numbers = labels.astype(np.uint8) if labels.dtype == bool else labels
            files[LABELS] = lambda path, _: write_mxnet(path, [numbers])
    return files


def _write_vectors(path: Path, store: Store) -> None:
    write_mxnet(path, [store.columns["vectors"]])


def _write_npz(path: Path, store: Store) -> None:
    points = store.points
    with zipfile.ZipFile(path, "w") as archive:
        for name, dataset in store.columns.items():
            parts, dtype = list(spans(points.count, dataset.shape[1:])), dataset.dtype
            if dtype.kind == "O":  # NumPy would pickle objects.
                longest = max(len(text) for span in parts for text in store.read(name, span))
                dtype = np.dtype(("U", max(1, longest)))
            blocks = (store.read(name, span).astype(dtype) for span in parts)
            _add_array(archive, name, dataset.shape, dtype, blocks)
        names = {"classes": points.classes, "targets": points.targets}
        small = {name: np.array(values) for name, values in names.items() if values}
        for name, array in (small | {"label_informed": np.array(points.label_informed)}).items():
            _add_array(archive, name, array.shape, array.dtype, [array])


def _add_array(
    archive: zipfile.ZipFile,
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    blocks: Iterable[NDArray[Any]],
) -> None:
    # A new ZipInfo is dated 1980, so the bytes do not depend on the clock.
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        member.writelines(block.tobytes() for block in blocks)


def _write_jsonl(path: Path, store: Store) -> None:
    """An object a row. embedding-atlas takes a list for a vector, and a data URL for a picture."""
    points, done = store.points, 0
    encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
    with path.open("wb") as file:
        for block in store.blocks():
            fields = points.fields(block)
            vectors = decimal_lines(block["vectors"], ",").splitlines()
            if points.images is not None:
                shape = points.images.thumbnail_shape(points.count)
                thumbnails = points.images.thumbnails(np.arange(len(vectors)) + done, shape)
                fields["image"] = [_data_url(thumbnail, shape) for thumbnail in thumbnails]
            for vector, *values in zip(vectors, *fields.values(), strict=True):
                opened = encode(dict(zip(fields, values, strict=True))).removesuffix("}")
                file.write(b'%b,"vector":[%b]}\n' % (opened.encode(), vector))
            done += len(vectors)


def _data_url(thumbnail: NDArray[np.uint8], shape: tuple[int, int, int]) -> str:
    content = b"".join(png.encode([thumbnail], shape))
    return "data:image/png;base64," + base64.b64encode(content).decode()
