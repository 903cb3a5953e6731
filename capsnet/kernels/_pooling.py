"""Max pooling in C++, for images (N, C, H, W) that lie in memory as a convolution leaves them."""

from collections.abc import Callable, Sequence

from capsnet._devices import Array, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._conv.geometry import IMAGE_ORDER
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._threads import free_threads


def runs_native(x: Array) -> bool:
    """Whether `max_pool` takes `x`. On a CPU, reports the choice."""
    if is_gpu_array(x):
        return False
    tuned = x.size > 0 and x.dtype.char in "fd" and x.transpose(IMAGE_ORDER).flags.c_contiguous
    return _backend.pick_body("max_pool", x, tuned=tuned) == "native"


def max_pool(
    x: Array, places: Sequence[int], window: Sequence[int]
) -> tuple[Array, Callable[[Array], Array]]:
    """The result, of the size `places`, and the function from its gradient to that of `x`.

    `window` is the size, the strides and the padding, each for the rows and then the columns.
    """
    (N, C), pixels = x.shape[:2], _pixels(x)
    y = empty((*places, N * C), x)
    _backend.native().max_pool(pixels, y, *window, free_threads())

    def images(stored: Array) -> Array:
        return stored.reshape(*stored.shape[:2], N, C).transpose(IMAGE_ORDER)

    def gradient(g: Array) -> Array:
        given, gx = _pixels(g.astype(y.dtype, copy=False)), empty(pixels.shape, y)
        _backend.native().max_pool_gradient(pixels, y, given, gx, *window, free_threads())
        return images(gx)

    return images(y), gradient


def _pixels(images: Array) -> Array:
    """(H, W, N · C)."""
    return contiguous(images.transpose(IMAGE_ORDER)).reshape(*images.shape[2:], -1)
