"""Comparisons that fail on NaN, and ways to lay out an array."""

import numpy as np

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-11}


def relative_error(got, want):
    assert got.shape == want.shape
    assert np.isfinite(got).all()
    scale = np.linalg.norm(want.ravel())
    return np.linalg.norm((got.astype(np.float64) - want).ravel()) / (scale or 1)


def assert_close(got, want, tolerance=None):
    assert relative_error(got, want) <= (tolerance or TOLERANCE[got.dtype.type])


def unaligned(array):
    buffer = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    buffer[...] = array
    return buffer


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "transposed": np.asfortranarray,
    "sliced": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "read-only": read_only,
}
