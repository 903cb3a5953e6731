"""The direct method in C++, which reads each patch where it lies. See kernels/conv/implicit.h."""

import math

from capsnet._devices import Array
from capsnet.kernels import _backend
from capsnet.kernels._conv.epilogue import gated
from capsnet.kernels._conv.geometry import Geometry
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._threads import even_tasks, free_threads

_FEWEST_CHANNELS = 16  # that fill a vector
_BAND_ROWS = 128  # of the weight's gradient: each band reads the whole of the result's gradient
_SMALLEST_TASK, _MOST_TASKS = 1 << 20, 16
_SMALLEST_PASS = 1 << 17  # elements
_DEPTHWISE_EXAMPLES = 8  # that the C++ sums at a time
_LONGEST_SUM = 512  # pixels in a part of the weight's gradient: a longer sum drifts in float32
_MOST_IN_PARTS = 1 << 22  # elements


class Implicit:
    """A `Convolver` for any geometry."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        axes = geometry.rows, geometry.columns
        self._steps = [getattr(a, name) for name in ("stride", "padding", "dilation") for a in axes]

    def forward(
        self, x: Array, w: Array, bias: Array | None = None, *, relu: bool = False
    ) -> Array:
        return self._convolve(x, w, bias, relu, transposed=False)

    def transposed(self, x: Array, w: Array, bias: Array | None, *, relu: bool) -> Array:
        return self._convolve(x, w, bias, relu, transposed=True)

    def backward(
        self,
        x: Array | None,
        w: Array,
        gy: Array,
        need_x: bool,
        need_w: bool,
        need_bias: bool,
        *,
        gate: Array | None = None,
    ) -> tuple[Array | None, Array | None, Array | None]:
        g, gbias = gated(gy, gate, need_bias)
        gx = self.transposed(g, w, None, relu=False) if need_x else None
        return gx, self._weight_gradient(contiguous(x), g) if need_w else None, gbias

    def _convolve(
        self, x: Array, w: Array, bias: Array | None, relu: bool, *, transposed: bool
    ) -> Array:
        y = empty(self.geometry.input_shape if transposed else self.geometry.output_shape, x)
        w = _swap_channels(w, self.geometry.groups) if transposed else w
        bias = None if bias is None else contiguous(bias)
        _backend.native().convolve(
            contiguous(x), w, bias, relu, y, self._steps, transposed, free_threads()
        )
        return y

    def _weight_gradient(self, x: Array, g: Array) -> Array:
        if self.geometry.is_depthwise:
            return self._depthwise_gradient(x, g)
        height, width, C, K = self.geometry.weight_shape
        # The lanes go across the channels of the output, unless the input fills them far better.
        transposed = self.geometry.groups == 1 and min(C, _FEWEST_CHANNELS) > K
        source, target, channels = (g, x, (K, C)) if transposed else (x, g, (C, K))
        tasks = min(_MOST_TASKS, 1 + g.size * height * width * C // _SMALLEST_TASK)
        bands = even_tasks(min(tasks, height * width * channels[0] // _BAND_ROWS))
        pixels, size = math.prod(target.shape[:2]), height * width * C * K
        for_accuracy = min(pixels // _LONGEST_SUM, _MOST_IN_PARTS // size)
        count = even_tasks(min(pixels, max(tasks // bands, for_accuracy)))
        parts = empty((count, height, width, *channels), g)
        _backend.native().convolve_gradient(
            source, target, parts, self._steps, transposed, bands, free_threads()
        )
        gw = parts[0] if count == 1 else parts.sum(axis=0)
        return gw.swapaxes(2, 3) if transposed else gw

    def _depthwise_gradient(self, x: Array, g: Array) -> Array:
        height, width, _, C = self.geometry.weight_shape
        tasks = min(_MOST_TASKS, 1 + x.size // _SMALLEST_PASS)
        sums = math.prod(g.shape[:2]) * math.ceil(g.shape[2] / _DEPTHWISE_EXAMPLES)
        for_accuracy = min(sums // _LONGEST_SUM, _MOST_IN_PARTS // (height * width * C))
        parts = empty((even_tasks(min(sums, max(tasks, for_accuracy))), height, width, C), g)
        _backend.native().depthwise_gradient(x, g, parts, self._steps, free_threads())
        return parts.sum(axis=0)[:, :, None]


def _swap_channels(w: Array, groups: int) -> Array:
    """(h, w, C / groups, K) as (h, w, K / groups, C)."""
    by_group = w.reshape(*w.shape[:3], groups, -1).swapaxes(2, 4)
    return by_group.reshape(*by_group.shape[:3], -1)
