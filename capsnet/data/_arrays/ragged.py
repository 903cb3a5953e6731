"""Images of many sizes in HDF5: flat pixels with their shapes beside them, or picture files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._arrays.datasets import Dataset, axes_called
from capsnet.data._folders import Pictures, fit_arrays, fit_files
from capsnet.data._images import as_images
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats import _hdf5
from capsnet.formats._reading import damaged


def fit_ragged(array: Dataset, reading: Reading) -> Pictures:
    """The rows at one size, as (N, C, H, W)."""
    rows = array.row_numbers()
    if not rows.size:
        raise InputError(f"{array.name} is empty. Give at least one image.")
    names = [f"row {row} of {array.name}" for row in rows]
    with array.opened() as dataset:
        scales = _hdf5.row_scales(dataset)
        if "shapes" not in scales or scales["shapes"].shape[1:] in ((), (1,)):
            return fit_files(names, lambda place: dataset[rows[place]].tobytes(), reading)
        shapes = _shapes(scales["shapes"], len(dataset), array.name)[rows]
        axes = _axes(scales.get("shape_labels"), shapes, reading, array.name)
        sizes = shapes[:, [axes.index("H") - 1, axes.index("W") - 1]].tolist()

        def images() -> Iterator[NDArray[Any]]:
            for row, shape, name in zip(rows, shapes.tolist(), names, strict=True):
                flat = dataset[row]
                if min(shape) < 1 or flat.size != np.prod(shape, dtype=object):
                    raise damaged(name, f"it has {flat.size:,} values for the shape {shape}")
                yield as_images(flat.reshape(1, *shape), name, axes=axes)[:][0]

        fitted, notes = fit_arrays(images(), [(height, width) for height, width in sizes], reading)
    return Pictures(fitted, np.arange(len(rows)), notes)


def _shapes(scale: Any, count: int, name: str) -> NDArray[np.int64]:
    if scale.shape not in ((count, 2), (count, 3)) or scale.dtype.kind not in "ui":
        raise InputError(
            f"{name} has {count:,} rows, and their shapes are {scale.dtype} of the shape "
            f"{scale.shape}. Give each row's channels, height and width as whole numbers."
        )
    return scale[()].astype(np.int64)


def _axes(labels: Any, shapes: NDArray[np.int64], reading: Reading, name: str) -> str:
    said = None if labels is None else axes_called(["batch", *map(_hdf5.decoded, labels[()])])
    if reading.axes and not (said and reading.like):
        said = reading.axes.upper()
    if said is None:
        is_last = shapes[:, -1].max() < shapes[:, 0].max()
        return "NHW" if shapes.shape[1] == 2 else "NHWC" if is_last else "NCHW"
    if said[0] != "N" or sorted(said) != sorted("NHWC"[: shapes.shape[1] + 1]):
        raise InputError(
            f"the images of {name} have {shapes.shape[1]} axes, which {said} does not describe. "
            "Set axes to N and then their order, as in NCHW."
        )
    return said
