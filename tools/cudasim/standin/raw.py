"""`cupy.RawKernel` and `cupy.RawModule`, on the simulator."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tools.cudasim.executor import Dim3, Executable
from tools.cudasim.standin import state
from tools.cudasim.standin.array import host_view, ndarray

_GRID_LIMITS = (2**31 - 1, 65535, 65535)
_BLOCK_LIMITS = (1024, 1024, 64)
_THREAD_LIMIT = 1024
_SHARED_LIMIT = 48 * 1024


class LaunchError(RuntimeError):
    """What the driver reports as CUDA_ERROR_INVALID_VALUE."""


class RawKernel:
    """Built at its first call, as in CuPy."""

    def __init__(self, code: str, name: str, options: tuple[str, ...] = ()) -> None:
        self.code, self.name, self.options = code, name, options
        self._is_name_expression = False

    @cached_property
    def _executable(self) -> Executable:
        if not self._is_name_expression and 'extern "C"' not in self.code:
            raise LaunchError(f'{self.name} is mangled: declare it extern "C", or name-express it')
        return Executable(self.code, self.name, self.options)

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: tuple[Any, ...],
        *,
        shared_mem: int = 0,
    ) -> None:
        grid, block = _dim3("grid", grid, _GRID_LIMITS), _dim3("block", block, _BLOCK_LIMITS)
        blocks, threads = prod(grid), prod(block)
        if threads > _THREAD_LIMIT or shared_mem > _SHARED_LIMIT:
            raise LaunchError(f"invalid block: {threads} threads, {shared_mem} bytes shared")
        arguments = [_argument(each) for each in args]
        count = blocks if state.last_blocks() is None else min(state.last_blocks(), blocks)
        if count:
            self._executable.run(grid, block, arguments, shared_mem, blocks - count)
        stream = state.get_current_stream()
        state.record(
            state.Launch(self.name, self.code, blocks, threads, state.current_device(), stream)
        )


class RawModule:
    def __init__(
        self,
        code: str,
        *,
        options: tuple[str, ...] = (),
        name_expressions: Sequence[str] | None = None,
    ) -> None:
        self.code, self.options, self.name_expressions = code, options, name_expressions

    def get_function(self, name: str) -> RawKernel:
        kernel = RawKernel(self.code, name, self.options)
        kernel._is_name_expression = name in (self.name_expressions or ())
        return kernel


def _dim3(what: str, sizes: tuple[int, ...], limits: Dim3) -> Dim3:
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise TypeError(f"the {what} is a tuple of 1 to 3 sizes, got {sizes!r}")
    padded = (*sizes, 1, 1)[:3]
    if not all(1 <= size <= limit for size, limit in zip(padded, limits, strict=True)):
        raise LaunchError(f"invalid {what} {sizes}: the limits are {limits}")
    return padded


def _argument(value: Any) -> np.ndarray | np.generic:
    """Scalars are converted as CuPy does it, with no regard to the parameter's type."""
    if isinstance(value, ndarray):
        if value.device.id != state.current_device():
            raise ValueError(f"an array on device {value.device.id} is not on the current device")
        return host_view(value)
    if value is None:
        return np.uintp(0)
    if isinstance(value, np.generic):
        return value
    for python_type, numpy_type in ((bool, np.bool_), (int, np.int64), (float, np.float64)):
        if isinstance(value, python_type):
            return numpy_type(value)
    raise TypeError(f"Unsupported type {type(value)}")
