"""Linear maps between a grid of matrices (rows, columns, m, n) and a stack of them."""

from dataclasses import dataclass, field
from functools import cached_property

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels import _backend
from capsnet.kernels._conv import cuda
from capsnet.kernels._launcher import runs_cuda
from capsnet.kernels._memory import contiguous, empty, exceeds_cache
from capsnet.kernels._products import product
from capsnet.kernels._threads import cut, each

_TASK_ELEMENTS = 1 << 19  # read and written
_RUN = 64  # elements that the C++ takes at a time
# Rows that lie a power of two apart would all compete for one set of the cache.
_STAGGER = 80


@dataclass(frozen=True)
class Transform:
    """`left` acts on the grid's rows, and `right` on its columns. Both are NumPy arrays.

    On the CPU, each matrix of the grid must be dense.
    """

    left: Array
    right: Array
    _on_devices: dict[int, list[Array]] = field(default_factory=dict)

    @cached_property
    def T(self) -> "Transform":
        return Transform(contiguous(self.left.T), contiguous(self.right.T))

    @staticmethod
    def empty_stack(shape: tuple[int, int, int], like: Array) -> Array:
        if is_gpu_array(like):
            return empty(shape, like)  # CuPy's batched product would copy a staggered stack
        count, m, n = shape
        return empty((count, m * n + _STAGGER), like)[:, : m * n].reshape(shape)

    def to_stack(self, grid: Array) -> Array:
        """The transformed grid, one row after another."""
        _, _, m, n = grid.shape
        stack = self.empty_stack((len(self.left) * len(self.right), m, n), grid)
        self._apply(grid, stack.reshape(len(self.left), len(self.right), m, n), add=False)
        return stack

    def to_transposed_stack(self, grid: Array) -> Array:
        """As `to_stack`, with each matrix transposed."""
        if runs_cuda("transpose", grid):  # the grid is no larger than its stack
            return self.to_stack(cuda.transpose(grid))
        return self.to_stack(grid).swapaxes(1, 2)

    def from_stack(self, stack: Array, grid: Array, *, add: bool = False) -> None:
        """Set `grid` to the transformed stack, or add that."""
        shape = self.left.shape[1], self.right.shape[1], *stack.shape[1:]
        self._apply(stack.reshape(shape), grid, add=add)

    def _apply(self, source: Array, out: Array, *, add: bool) -> None:
        if is_gpu_array(out):
            self._apply_on_gpu(source, out, add=add)
            return
        source, out = (array.reshape(*array.shape[:2], -1) for array in (source, out))
        native, count, bypass = _backend.native(), out.shape[2], exceeds_cache(out)

        def run(part: slice) -> None:
            if native:
                native.transform(
                    self.left, self.right, source[..., part], out[..., part], add, bypass
                )
                return
            halfway = empty((len(out), source.shape[1], part.stop - part.start), out)
            product(self.left, source[..., part].swapaxes(0, 1), halfway.swapaxes(0, 1))
            product(self.right, halfway, out[..., part], add=add)

        each(run, cut(count, _TASK_ELEMENTS * count // (source.size + out.size), multiple=_RUN))

    def _apply_on_gpu(self, source: Array, out: Array, *, add: bool) -> None:
        if out.device.id not in self._on_devices:
            # Blocking, since the next call may come on another stream.
            copies = [array_module(out).asarray(m, blocking=True) for m in (self.left, self.right)]
            self._on_devices[out.device.id] = copies
        left, right = self._on_devices[out.device.id]
        if runs_cuda("transform", out):
            cuda.transform(left, right, source, out, add)
            return
        halfway = (left @ source.reshape(len(source), -1)).reshape(len(left), source.shape[1], -1)
        result = (right @ halfway).reshape(out.shape)
        out[...] = out + result if add else result
