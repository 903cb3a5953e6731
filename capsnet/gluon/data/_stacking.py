"""From a list of samples to a batch."""

from typing import Any

import numpy as np

from capsnet import nd
from capsnet._devices import Array
from capsnet.nd import NDArray
from capsnet.nd._creation import checked_dtype


def default_batchify_fn(data: list[Any]) -> Any:
    """One array with the samples' own dtype, or for tuples a list of such arrays."""
    if isinstance(data[0], tuple):
        return [default_batchify_fn(list(parts)) for parts in zip(*data, strict=True)]
    if hasattr(data[0], "shape") and len(shapes := {np.shape(x) for x in data}) > 1:
        raise ValueError(
            f"the samples of a batch have different shapes, such as {min(shapes)} and "
            f"{max(shapes)}. Give them one with a transform such as Resize, or give the loader "
            "a batchify_fn."
        )
    return nd.stack(*data) if isinstance(data[0], NDArray) else wrapped(np.asarray(data))


def wrapped(values: Array) -> NDArray:
    """A new NumPy array as an NDArray of its type, copied only if its dtype has a byte order."""
    return NDArray(values.astype(checked_dtype(values.dtype), copy=values.dtype.byteorder in "<>"))
