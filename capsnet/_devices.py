"""Devices, and the array module that belongs to each. CuPy is imported on first use."""

import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from capsnet.errors import InputError

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""


class _Scopes(threading.local):
    """The devices of the `with` blocks that this thread is in, the innermost last."""

    entered: tuple["Context", ...] = ()


_scopes = _Scopes()


@dataclass(frozen=True, init=False)
class Context:
    """The device that holds an array: `cpu()` or `gpu(i)`.

    Inside `with device:`, this thread's new arrays and parameters go there by default.
    """

    device_type: str
    device_id: int

    def __init__(self, device_type: "str | Context", device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in ("cpu", "gpu"):
            raise ValueError(f"device_type must be 'cpu' or 'gpu', got {device_type!r}")
        object.__setattr__(self, "device_type", device_type)
        object.__setattr__(self, "device_id", device_id if device_type == "gpu" else 0)

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> "Context":
        _scopes.entered += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.entered = _scopes.entered[:-1]


_HOST = Context("cpu")


def cpu(device_id: int = 0) -> Context:
    """The host. As in MXNet the id is accepted, and all ids share one memory."""
    return _HOST


def gpu(device_id: int = 0) -> Context:
    """A CUDA device. Whether it exists is checked when an array is first put there."""
    return Context("gpu", device_id)


def current_context() -> Context:
    """The default device: that of the innermost `with device:` block, or else `cpu()`."""
    return _scopes.entered[-1] if _scopes.entered else _HOST


def try_gpu(device_id: int = 0) -> Context:
    """`gpu(device_id)` if it is usable, or else `cpu()`."""
    return gpu(device_id) if 0 <= device_id < num_gpus() else cpu()


def num_gpus() -> int:
    """How many GPUs CuPy can use."""
    return probe_gpus()[0]


def probe_gpus() -> tuple[int, str | None]:
    """The number of usable GPUs and, when that is 0, the reason."""
    try:
        cupy = import_module("cupy")
    except (ImportError, OSError) as error:  # It makes a cache folder, which may be forbidden.
        if getattr(error, "name", None) != "cupy":
            return 0, f"CuPy is installed but does not load ({error})"
        return 0, "CuPy is not installed (it comes with the extras cuda12 and cuda13)"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return 0, f"CuPy finds no usable NVIDIA driver or device ({error})"
    return count, None if count else "CuPy finds no CUDA device"


def module_for(ctx: Context) -> Any:
    """NumPy or CuPy, whichever makes arrays on `ctx`. Raises if that device is not usable."""
    if ctx.device_type == "cpu":
        return np
    count, reason = probe_gpus()
    if not 0 <= ctx.device_id < count:
        reason = reason or f"the GPUs are numbered 0 to {count - 1}"
        raise InputError(f"cannot use {ctx}: {reason}. Choose another device, such as the CPU.")
    return sys.modules["cupy"]


def is_gpu_array(value: object) -> bool:
    """Whether `value` is a CuPy array. Nobody can hold one before CuPy is imported."""
    if type(value) is np.ndarray:
        return False
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def array_module(array: Array) -> Any:
    """NumPy or CuPy, whichever `array` belongs to."""
    return np if type(array) is np.ndarray or not is_gpu_array(array) else sys.modules["cupy"]


def context_of(array: Array) -> Context:
    """The device that holds `array`."""
    return gpu(array.device.id) if is_gpu_array(array) else _HOST


def using(ctx: Context) -> AbstractContextManager[Any]:
    """A scope in which new arrays and kernel launches go to `ctx`."""
    if ctx.device_type == "cpu":
        return nullcontext()
    return module_for(ctx).cuda.Device(ctx.device_id)


def to_host(array: Array) -> Array:
    """`array` as a NumPy array: itself, or a copy from the GPU."""
    if not is_gpu_array(array):
        return array
    with array.device:  # so that the copy queues behind the work on that device's stream
        return array.get()


def to_context(array: Array, ctx: Context) -> Array:
    """`array` on `ctx`: itself if it is there already, or else a copy."""
    if ctx.device_type == "cpu":
        return to_host(array)
    if context_of(array) != ctx:
        # Between GPUs, CuPy refuses a strided view and does not wait for the source's stream.
        array = to_host(array)
    with using(ctx):
        return module_for(ctx).asarray(array)
