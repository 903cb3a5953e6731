"""Helpers for training loops."""

import math
import warnings
from collections.abc import Sequence

from capsnet import nd
from capsnet.context import Array
from capsnet.kernels._memory import in_pieces
from capsnet.nd import NDArray
from capsnet.nd._op import floats, op, quiet

__all__ = ["clip_global_norm"]


@op
@quiet
def _sum_of_squares(array: NDArray) -> NDArray:
    """In float64, so that a gradient whose square overflows float32 is still clipped right."""
    xp, x = floats(array)
    sums: list[Array] = []
    in_pieces(lambda piece: sums.append(xp.square(piece, dtype=xp.float64).sum()), x)
    # Threads finish in any order, and the total must not depend on it.
    return NDArray(sum(sorted(sums)))


def _global_norm(arrays: Sequence[NDArray]) -> NDArray:
    """The length of all arrays together, as float64 on the device of the first."""
    squares = [_sum_of_squares(array).as_in_context(arrays[0].context) for array in arrays]
    return nd.concat(*squares, dim=0).sum().sqrt()


def _clip_scale(norm: NDArray, max_norm: float) -> NDArray:
    return nd.minimum(max_norm / (norm + 1e-8), 1)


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
    norm = _global_norm(arrays)
    if check_isfinite and not math.isfinite(norm):
        warnings.warn("the arrays hold NaN or inf, so they were not clipped", stacklevel=2)
        return float(norm)
    scale = _clip_scale(norm, max_norm)
    for array in arrays:
        array *= scale.as_in_context(array.context).astype(array.dtype)
    return float(norm) if check_isfinite else norm.astype(arrays[0].dtype)
