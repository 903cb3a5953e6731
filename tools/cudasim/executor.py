"""Loads a kernel's host build, checks the arguments against its C++ type, and runs the grid."""

import ctypes
import threading
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from tools.cudasim import build

Dim3 = tuple[int, int, int]

_one_launch_at_a_time = threading.Lock()


class KernelFault(RuntimeError):
    """The kernel did something that is undefined on a GPU."""


class _Parameter(Structure):
    _fields_ = (("kind", c_int), ("size", c_int), ("is_pointer", c_int))

    def accepts(self, dtype: np.dtype) -> bool:
        if chr(self.kind) == "V":
            return bool(self.is_pointer)
        return (dtype.kind, dtype.itemsize) == (chr(self.kind), self.size)

    def __str__(self) -> str:
        name = np.dtype(f"{chr(self.kind)}{self.size}").name
        return f"an array of {name}" if self.is_pointer else f"a scalar {name}"


class _Buffer(Structure):
    _fields_ = (("base", c_size_t), ("bytes", c_size_t), ("item_bytes", c_size_t))


class _Request(Structure):
    _fields_ = (
        ("run_thread", c_void_p),
        ("arguments", POINTER(c_void_p)),
        ("buffers", POINTER(_Buffer)),
        ("buffer_count", c_size_t),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("dynamic_shared_bytes", c_size_t),
        ("first_block", c_int64),
    )


class _Fault(Structure):
    _fields_ = (
        ("what", c_char_p),
        ("code_address", c_size_t),
        ("block", c_int64),
        ("thread", c_int),
    )


class Executable:
    """One kernel, or one instance of a template, built for the host."""

    def __init__(self, code: str, name: str, options: Sequence[str]) -> None:
        runtime = build.runtime_library()
        self._name = name
        self._path = build.kernel_library(runtime, code, name, options)
        self._runtime = ctypes.CDLL(str(runtime))
        self._library = ctypes.CDLL(str(self._path))
        self._library.cudasim_parameters.restype = POINTER(_Parameter)
        listed = self._library.cudasim_parameters()
        self._parameters = list(takewhile(lambda each: each.kind, (listed[n] for n in count())))

    def run(
        self, grid: Dim3, block: Dim3, arguments: Sequence[Any], shared_bytes: int, first_block: int
    ) -> None:
        """Arguments are NumPy arrays, which stand for device memory, and NumPy scalars."""
        if len(arguments) != len(self._parameters):
            expected = len(self._parameters)
            raise TypeError(f"{self._name} takes {expected} arguments, got {len(arguments)}")
        values = [self._by_value(place, argument) for place, argument in enumerate(arguments)]
        buffers = _buffers([each for each in arguments if isinstance(each, np.ndarray)])
        request = _Request(
            ctypes.cast(self._library.cudasim_thread, c_void_p),
            (c_void_p * len(values))(*(value.ctypes.data for value in values)),
            (_Buffer * len(buffers))(*buffers),
            len(buffers),
            grid,
            block,
            shared_bytes,
            first_block,
        )
        fault = _Fault()
        with _one_launch_at_a_time:
            self._runtime.cudasim_launch(ctypes.byref(request), ctypes.byref(fault))
        if fault.what:
            # A return address belongs to the instruction after the call.
            offset = fault.code_address - 1 - _load_address(self._path)
            places = "".join(f"\n  at {place}" for place in build.source_lines(self._path, offset))
            where = f"{self._name}, block {fault.block}, thread {fault.thread}"
            raise KernelFault(f"{fault.what.decode()} in {where}{places}")

    def _by_value(self, place: int, argument: Any) -> np.ndarray:
        """The bytes that the kernel receives. A GPU would take any bytes at all."""
        parameter, is_array = self._parameters[place], isinstance(argument, np.ndarray)
        if parameter.is_pointer and isinstance(argument, np.uintp) and argument == 0:
            return np.array(argument)
        if is_array != bool(parameter.is_pointer) or not parameter.accepts(argument.dtype):
            got = f"an array of {argument.dtype}" if is_array else f"a scalar {argument.dtype}"
            raise TypeError(f"argument {place} of {self._name} must be {parameter}, got {got}")
        if not is_array:
            return np.array(argument)
        if not argument.flags.c_contiguous:
            raise TypeError(f"argument {place} of {self._name} is strided; a kernel cannot tell")
        return np.array(argument.ctypes.data, np.uintp)


def _buffers(arrays: list[np.ndarray]) -> list[_Buffer]:
    """Arrays that overlap become one buffer, so that a race between them shows."""
    buffers: list[_Buffer] = []
    for base, size, item in sorted(
        (each.ctypes.data, each.nbytes, each.itemsize) for each in arrays
    ):
        if buffers and base < buffers[-1].base + buffers[-1].bytes:
            last = buffers[-1]
            last.bytes = max(last.bytes, base + size - last.base)
            last.item_bytes = min(last.item_bytes, item)
        else:
            buffers.append(_Buffer(base, size, item))
    return buffers


def _load_address(library: Path) -> int:
    mappings = Path("/proc/self/maps").read_text().splitlines()
    return next(int(line.partition("-")[0], 16) for line in mappings if library.name in line)
