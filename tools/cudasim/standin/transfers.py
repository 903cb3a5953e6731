"""Pinned memory, and the copies from it that the device may not have made yet.

The data moves at once. But a real copy may start at any time until the host next waits for it, so
its source must stay alive and unchanged until then, and that is checked when the host does wait.
"""

import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class InFlightError(RuntimeError):
    """Pinned memory was changed or freed before its copy was known to be done."""


class PinnedMemory(bytearray):
    """What `cupy.cuda.alloc_pinned_memory` gives: a buffer, which holds anything at first."""

    def __init__(self, size: int) -> None:
        super().__init__(b"\xff" * size)


class Copy(NamedTuple):
    queue: object
    memory: "weakref.ref[PinnedMemory]"
    span: slice
    contents: bytes


in_flight: list[Copy] = []


def pinned_memory_of(array: np.ndarray) -> PinnedMemory | None:
    """The pinned memory that `array` lies in, if CuPy would copy straight from it."""
    owner = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, PinnedMemory) and array.flags.c_contiguous else None


def start(array: np.ndarray, queue: object) -> None:
    memory = pinned_memory_of(array)
    offset = array.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
    span = slice(offset, offset + array.nbytes)
    in_flight.append(Copy(queue, weakref.ref(memory), span, bytes(memory[span])))


def finish(is_done: Callable[[Copy], bool]) -> None:
    """The host has waited for these copies."""
    done = list(filter(is_done, in_flight))
    in_flight[:] = [copy for copy in in_flight if not is_done(copy)]
    for copy in done:
        memory = copy.memory()
        if memory is None:
            raise InFlightError("pinned memory was freed while its copy was in flight")
        if memory[copy.span] != copy.contents:
            raise InFlightError("pinned memory was overwritten while its copy was in flight")
