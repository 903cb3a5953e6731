"""The one place where CUDA kernels are compiled and launched.

CuPy hands a RawKernel bare pointers and scalars and checks nothing, so a strided view or a Python
float would silently give wrong numbers. Every kernel here therefore has one form,

    template <class T, ...> __global__ void name(const T* inputs..., T* outputs..., scalars...)

with scalars of type `Index`, `T` or `bool`, and `CudaKernel.launch` makes the arguments fit it.
An array is dense, unless it is marked `Strided`.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels._backend import pick_body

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


@dataclass(slots=True)
class Strided:
    """An array that a kernel takes as it lies: a pointer, then an `Index` stride for each axis."""

    array: Array


@dataclass(frozen=True)
class CudaKernel:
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
        tallies: Sequence[Array | None] = (),
        shared_bytes: int = 0,
    ) -> None:
        """Queue `name<T, *template>` on the current stream of the arrays' device.

        T is the arrays' common dtype. None is a null pointer. Inputs may have any strides, and
        outputs must be dense already, or `Strided`. An int is passed as `Index`, and a float as T.
        `tallies` follow the outputs: small dense arrays whose type does not depend on T.
        """
        self._check_limits(blocks, threads, shared_bytes)
        first = self._check_arrays((*inputs, *outputs), tallies)
        if not all(a is None or type(a) is Strided or is_dense(a) for a in (*outputs, *tallies)):
            raise ValueError(f"{self.name} writes only to C-contiguous, aligned arrays")
        if blocks == 0:
            return
        with first.device:
            arguments = _pointers(inputs, dense) + _pointers((*outputs, *tallies), _itself)
            real = first.dtype.type
            arguments += [_typed(scalar, real) for scalar in scalars]
            function = _instantiate(array_module(first), self, _C_TYPES[first.dtype], template)
            function((blocks,), (threads,), tuple(arguments), shared_mem=shared_bytes)

    def _check_limits(self, blocks: int, threads: int, shared_bytes: int) -> None:
        for what, count, least, most in (
            ("blocks", blocks, 0, MAX_BLOCKS),
            ("threads a block", threads, 1, MAX_THREADS),
            ("bytes of shared memory", shared_bytes, 0, MAX_SHARED_BYTES),
        ):
            if not least <= count <= most:
                raise ValueError(f"{self.name} can take {least} to {most} {what}, got {count}")

    def _check_arrays(
        self, given: Sequence[Array | None], tallies: Sequence[Array | None]
    ) -> Array:
        """Returns the first array. All share its device, and all but the tallies its dtype."""
        arrays = [a.array if type(a) is Strided else a for a in given if a is not None]
        first, everything = arrays[0], arrays + [a for a in tallies if a is not None]
        for array in everything:
            if not is_gpu_array(array):
                raise TypeError(f"{self.name} takes CuPy arrays, got {type(array).__name__}")
        if first.dtype not in _C_TYPES or len({array.dtype for array in arrays}) > 1:
            dtypes = ", ".join(str(each.dtype) for each in arrays)
            raise TypeError(f"{self.name} takes all float32 or all float64, got {dtypes}")
        if len(ids := {array.device.id for array in everything}) > 1:
            devices = " and ".join(f"gpu({number})" for number in sorted(ids))
            raise ValueError(f"{self.name} takes arrays on one device, got {devices}")
        return first


def runs_cuda(kernel: str, array: Array) -> bool:
    """Whether `array` is on a GPU and gets the CUDA body. If it is there, reports the choice."""
    return is_gpu_array(array) and pick_body(kernel, array, tuned=array.dtype in _C_TYPES) == "cuda"


def dense(array: Array) -> Array:
    """`array` as a kernel can read it: itself, or a C-contiguous and aligned copy.

    `launch` does this to every input. Do it first for an array that several launches read.
    """
    return array if is_dense(array) else array.copy(order="C")


def is_dense(array: Array) -> bool:
    """Whether `array` is C-contiguous and aligned."""
    return array.flags.c_contiguous and array.data.ptr % ALIGNMENT == 0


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
    cupy: Any, kernel: CudaKernel, c_type: str, template: tuple[TemplateArgument, ...]
) -> Any:
    """A RawKernel, which loads itself on each device. Threads that race here only compile twice."""
    name = f"{kernel.name}<{', '.join([c_type, *map(_in_cpp, template)])}>"
    module = cupy.RawModule(code=source_of(kernel.path), name_expressions=(name,))
    return module.get_function(name)


def _in_cpp(value: TemplateArgument) -> str:
    """An option given as a NumPy integer makes each comparison with it a NumPy bool."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _pointers(arrays: Sequence[Array | None], prepare: Callable[[Array], Array]) -> list[Any]:
    arguments: list[Any] = []
    for array in arrays:
        if type(array) is Strided:
            arguments += _with_strides(array.array, prepare)
        else:
            arguments.append(_NULL if array is None else prepare(array))
    return arguments


def _itself(array: Array) -> Array:
    return array


def _with_strides(array: Array, prepare: Callable[[Array], Array]) -> list[Any]:
    """The stretch of memory from the first element to the last, and the strides in elements."""
    if min(array.strides) < 0:
        array = prepare(array)
    size = array.itemsize
    strides = [stride // size for stride in array.strides]
    if not array.flags.c_contiguous:
        last = sum((count - 1) * stride for count, stride in zip(array.shape, strides, strict=True))
        array = array_module(array).lib.stride_tricks.as_strided(array, (last + 1,), (size,))
    return [array, *strides]


def _typed(scalar: Scalar, real: type[np.generic]) -> Any:
    """CuPy passes a Python int as 64 bits and a bool as one byte, but every float as a double."""
    if type(scalar) is int or type(scalar) is bool:
        return scalar
    return real(scalar) if isinstance(scalar, float | np.floating) else np.asarray(scalar).item()
