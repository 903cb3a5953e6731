"""Helpers for training loops."""

import math
import warnings
from collections.abc import Sequence

from capsnet import nd
from capsnet.kernels._gate import joint_length
from capsnet.nd import NDArray
from capsnet.nd._op import floats, not_an_array, quiet

__all__ = ["clip_global_norm"]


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
