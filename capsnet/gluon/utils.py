"""Helpers for training loops, and for fetching their files."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from capsnet import nd
from capsnet._devices import Context
from capsnet.gluon._fetching import check_sha1, download
from capsnet.gluon.nn._options import whole
from capsnet.kernels._gate import joint_length
from capsnet.nd import NDArray
from capsnet.nd._op import checked_axis, floats, not_an_array, quiet

__all__ = ["check_sha1", "clip_global_norm", "download", "split_and_load", "split_data"]


def split_data(
    data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """`num_slice` parts along `batch_axis`. Without `even_split`, the first may be one longer."""
    axis = checked_axis(batch_axis, data.ndim)
    size, extra = divmod(data.shape[axis], whole("num_slice", num_slice, 1))
    if even_split and extra:
        raise ValueError(
            f"cannot split axis {axis} of the shape {data.shape} into {num_slice} equal parts. "
            "Change the batch size, or pass even_split=False."
        )
    cuts = [part * size + min(part, extra) for part in range(num_slice + 1)]
    return [data[(*[slice(None)] * axis, slice(*ends))] for ends in pairwise(cuts)]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """A part of `data` on each device. What is not an NDArray goes through `nd.array`."""
    if isinstance(ctx_list, Context) or not ctx_list:
        raise ValueError(f"expected a list of one or more devices, got {ctx_list!r}")
    array = data if isinstance(data, NDArray) else nd.array(data)
    count = len(ctx_list)
    parts = [array] if count == 1 else split_data(array, count, batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list, strict=True)]


@quiet
def clip_global_norm(
    arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True
) -> float | NDArray:
    """Scale `arrays` in place so that their joint length is at most `max_norm`.

    Returns the length they had. With `check_isfinite` that is a float; if it is not finite there
    is a warning and the arrays are left alone. Otherwise it is an array, and no GPU is waited for.
    """
    if not arrays:
        raise ValueError("expected one or more arrays to clip, got none")
    if not max_norm > 0:
        raise ValueError(f"max_norm must be positive, got {max_norm}")
    for array in arrays:
        if not isinstance(array, NDArray):
            raise not_an_array(array)
    norm = NDArray(joint_length([floats(array)[1] for array in arrays]))
    if check_isfinite and not math.isfinite(norm):
        warnings.warn("the arrays hold NaN or inf, so they were not clipped", stacklevel=2)
        return float(norm)
    scale = nd.minimum(max_norm / (norm + 1e-8), 1)
    for array in arrays:
        array *= scale.as_in_context(array.context).astype(array.dtype)
    return float(norm) if check_isfinite else norm.astype(arrays[0].dtype)
