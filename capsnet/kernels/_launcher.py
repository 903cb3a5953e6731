"""The one place where CUDA kernels are compiled and launched.

CuPy hands a RawKernel bare pointers and scalars and checks nothing, so a strided view or a Python
float would silently give wrong numbers. Every kernel here therefore has one form,

    template <class T, ...> __global__ void name(const T* inputs..., T* outputs..., scalars...)

with scalars of type `Index`, `T` or `bool`, and `Kernel.launch` makes the arguments fit it.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from capsnet.context import Array, array_module, is_gpu_array

# What every GPU that CuPy supports allows without being asked.
MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024
MAX_SHARED_BYTES = 48 * 1024

WARP = 32
ALIGNMENT = 16  # bytes, the widest load

_C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_NULL = np.uintp(0)
_INCLUDE = re.compile(r'#include "(.+)"')

TemplateArgument = int | bool | str
Scalar = int | float | bool


@dataclass(frozen=True)
class Kernel:
    """A `__global__` function template, and the file under kernels/ that defines it."""

    path: str
    name: str

    def launch(
        self,
        *template: TemplateArgument,
        blocks: int,
        threads: int,
        inputs: Sequence[Array | None],
        outputs: Sequence[Array | None],
        scalars: Sequence[Scalar],
        shared_bytes: int = 0,
    ) -> None:
        """Queue `name<T, *template>` on the current stream of the arrays' device.

        T is the arrays' common dtype. None is a null pointer. Inputs may have any strides, and
        outputs must be dense already. An int is passed as `Index`, and a float as T.
        """
        self._check_limits(blocks, threads, shared_bytes)
        first = self._check_arrays(inputs, outputs)
        if blocks == 0:
            return
        with first.device:
            arguments = (
                *(_NULL if array is None else dense(array) for array in inputs),
                *(_NULL if array is None else array for array in outputs),
                *(_typed(scalar, first.dtype) for scalar in scalars),
            )
            function = _instantiate(array_module(first), self, _C_TYPES[first.dtype], template)
            function((blocks,), (threads,), arguments, shared_mem=shared_bytes)

    def _check_limits(self, blocks: int, threads: int, shared_bytes: int) -> None:
        for what, count, least, most in (
            ("blocks", blocks, 0, MAX_BLOCKS),
            ("threads a block", threads, 1, MAX_THREADS),
            ("bytes of shared memory", shared_bytes, 0, MAX_SHARED_BYTES),
        ):
            if not least <= count <= most:
                raise ValueError(f"{self.name} can take {least} to {most} {what}, got {count}")

    def _check_arrays(
        self, inputs: Sequence[Array | None], outputs: Sequence[Array | None]
    ) -> Array:
        """Returns the first array, whose dtype and device all the others share."""
        arrays = [array for array in (*inputs, *outputs) if array is not None]
        first = arrays[0]
        for array in arrays:
            if not is_gpu_array(array):
                raise TypeError(f"{self.name} takes CuPy arrays, got {type(array).__name__}")
            if array.dtype != first.dtype or array.dtype not in _C_TYPES:
                dtypes = ", ".join(str(each.dtype) for each in arrays)
                raise TypeError(f"{self.name} takes all float32 or all float64, got {dtypes}")
            if array.device.id != first.device.id:
                devices = f"gpu({first.device.id}) and gpu({array.device.id})"
                raise ValueError(f"{self.name} takes arrays on one device, got {devices}")
        if not all(array is None or _is_dense(array) for array in outputs):
            raise ValueError(f"{self.name} writes only to C-contiguous, aligned arrays")
        return first


def dense(array: Array) -> Array:
    """`array` as a kernel can read it: itself, or a C-contiguous and aligned copy.

    `launch` does this to every input. Do it first for an array that several launches read.
    """
    return array if _is_dense(array) else array.copy(order="C")


def ceil_div(count: int, size: int) -> int:
    """How many pieces of `size` cover `count`."""
    return -(-count // size)


def ceil_power_of_two(count: int) -> int:
    """The least power of two that is not below `count`."""
    return 1 << (count - 1).bit_length()


@cache
def source_of(path: str) -> str:
    """A file under kernels/ with each of its includes pasted in, once.

    CuPy keys its disk cache on this text, so it would miss a change in a header left outside.
    """
    return "\n".join(_lines_of(path, set())) + "\n"


def _lines_of(path: str, seen: set[str]) -> list[str]:
    if path in seen:
        return []
    seen.add(path)
    text = files("capsnet.kernels.sources").joinpath(path).read_text(encoding="utf-8")
    lines = [f'#line 1 "{path}"']
    for number, line in enumerate(text.splitlines(), start=1):
        if include := _INCLUDE.match(line):
            header = posixpath.normpath(posixpath.join(posixpath.dirname(path), include[1]))
            lines += [*_lines_of(header, seen), f'#line {number + 1} "{path}"']
        else:
            lines.append("" if line == "#pragma once" else line)
    return lines


@cache
def _instantiate(
    cupy: Any, kernel: Kernel, c_type: str, template: tuple[TemplateArgument, ...]
) -> Any:
    """A RawKernel, which loads itself on each device. Threads that race here only compile twice."""
    words = [str(value).lower() if isinstance(value, bool) else str(value) for value in template]
    name = f"{kernel.name}<{', '.join([c_type, *words])}>"
    module = cupy.RawModule(code=source_of(kernel.path), name_expressions=(name,))
    return module.get_function(name)


def _is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and array.data.ptr % ALIGNMENT == 0


def _typed(scalar: Scalar, dtype: np.dtype[Any]) -> np.generic:
    if isinstance(scalar, bool | np.bool_):
        return np.bool_(scalar)
    return np.int64(scalar) if isinstance(scalar, int | np.integer) else dtype.type(scalar)
