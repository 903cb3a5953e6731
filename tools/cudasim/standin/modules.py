"""The stand-in's namespaces. A name exists only if the real CuPy has it."""

import mmap
from collections.abc import Callable
from math import prod
from types import ModuleType
from typing import Any

import cupy as real_cupy
import cupyx.scipy.special
import numpy as np
import scipy.special

from tools.cudasim.standin import raw, rules, state, transfers
from tools.cudasim.standin.array import DLPACK_CUDA, imitate, ndarray

_MAP_NORESERVE = 0x4000  # Linux's value; the mmap module names it only from Python 3.13
_REAL_GENERATOR = real_cupy.random.Generator  # loads lazily, which fails once we are installed


class _Namespace(ModuleType):
    """Has `members`, and imitates each other function that both `real` and `numpy_twin` have."""

    def __init__(self, real: ModuleType, numpy_twin: ModuleType | None, **members: Any) -> None:
        super().__init__(real.__name__)
        for name in members:
            getattr(real, name)
        vars(self).update(members, _real=real, _twin=numpy_twin, __spec__=real.__spec__)

    def __getattr__(self, name: str) -> Any:
        real = getattr(self._real, name)
        twin = getattr(self._twin, name, self)
        if real is twin or isinstance(real, float):  # dtypes, constants, and helpers for shapes
            return real
        if twin is self or isinstance(real, type) or not callable(real):
            raise AttributeError(f"the stand-in does not model {self.__name__}.{name}")
        function = imitate(name, real, twin)
        if rules.is_ufunc(real) and name in ("add", "maximum", "minimum"):
            function.at = _scatter(twin)
        setattr(self, name, function)
        return function


def _scatter(ufunc: np.ufunc) -> Callable[..., None]:
    return imitate("at", real_cupy.ufunc.at.__get__(real_cupy.add), ufunc.at)


def _poisoned(make: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Fresh device memory holds anything, so a result that depends on it should show."""

    def call(*args: Any, **kwargs: Any) -> np.ndarray:
        array = make(*args, **kwargs)
        array.fill(np.nan if array.dtype.kind in "fc" else 113)
        return array

    return call


def _empty(shape: Any, dtype: Any = float, order: str = "C") -> np.ndarray:
    if state.last_blocks() is None:
        return _poisoned(np.empty)(shape, dtype, order)
    size = max(1, prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize)
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.ndarray(shape, dtype, pages, order=order)


def _importer(name: str) -> Callable[..., ndarray]:
    """The functions that also take host data, which arrives in C or Fortran order.

    CuPy's take a dense array from another device too, but without waiting for its stream.
    """
    real, convert = getattr(real_cupy, name), getattr(np, name)

    def call(source: Any, *args: Any, **kwargs: Any) -> ndarray:
        rules.check_call(name, real, (source, *args), kwargs)
        kwargs.pop("blocking", None)
        if isinstance(source, ndarray):
            return imitate(name, real, convert)(source, *args, **kwargs)
        state.synchronise("an upload")
        host = np.array(source, args[0] if args else kwargs.get("dtype"), order="A")
        return ndarray(convert(host, *args, **kwargs), state.Device())

    return call


def _asnumpy(a: Any, stream=None, order="C", out=None, *, blocking=True) -> np.ndarray:
    return a.get(stream, order, out) if isinstance(a, ndarray) else np.asarray(a, order=order)


def _from_dlpack(array: Any) -> ndarray:
    if (place := array.__dlpack_device__()) != (DLPACK_CUDA, state.current_device()):
        raise BufferError(f"DLPack device {place} is not the current GPU")
    return ndarray(array.__dlpack__(stream=1, max_version=(1, 0)).memory, state.Device())


def _get_array_module(*args: Any) -> ModuleType:
    return cupy if any(isinstance(each, ndarray) for each in args) else np


class _Generator:
    """Has only the methods of CuPy's. Its numbers are NumPy's, and so not those of a GPU."""

    def __init__(self, seed: Any = None) -> None:
        self._generator = np.random.default_rng(seed)

    def __getattr__(self, name: str) -> Any:
        real = getattr(_REAL_GENERATOR, name)

        def draw(_: object, *args: Any, **kwargs: Any) -> np.ndarray:
            return np.asarray(getattr(self._generator, name)(*args, **kwargs))

        return imitate(name, real, draw).__get__(self)


_runtime = _Namespace(
    real_cupy.cuda.runtime,
    None,
    CUDARuntimeError=real_cupy.cuda.runtime.CUDARuntimeError,
    deviceSynchronize=lambda: state.Device().synchronize(),
    getDevice=state.current_device,
    getDeviceCount=lambda: state.DEVICE_COUNT,
    getDeviceProperties=lambda device: {"name": b"Simulated GPU"},
)

_cuda = _Namespace(
    real_cupy.cuda,
    None,
    Device=state.Device,
    Event=state.Event,
    Stream=state.Stream,
    alloc_pinned_memory=transfers.PinnedMemory,
    get_current_stream=state.get_current_stream,
    get_elapsed_time=state.get_elapsed_time,
    is_available=lambda: True,
    memory=_Namespace(
        real_cupy.cuda.memory, None, OutOfMemoryError=real_cupy.cuda.memory.OutOfMemoryError
    ),
    runtime=_runtime,
)

cupy = _Namespace(
    real_cupy,
    np,
    __version__=real_cupy.__version__,
    RawKernel=raw.RawKernel,
    RawModule=raw.RawModule,
    array=_importer("array"),
    asanyarray=_importer("asanyarray"),
    asarray=_importer("asarray"),
    asnumpy=_asnumpy,
    cuda=_cuda,
    empty=imitate("empty", real_cupy.empty, _empty),
    empty_like=imitate("empty_like", real_cupy.empty_like, _poisoned(np.empty_like)),
    from_dlpack=_from_dlpack,
    get_array_module=_get_array_module,
    is_available=lambda: True,
    lib=_Namespace(
        real_cupy.lib,
        None,
        stride_tricks=_Namespace(real_cupy.lib.stride_tricks, np.lib.stride_tricks),
    ),
    linalg=_Namespace(real_cupy.linalg, np.linalg),
    ndarray=ndarray,
    random=_Namespace(
        real_cupy.random, None, Philox4x3210=np.random.Philox, default_rng=_Generator
    ),
)

special = _Namespace(cupyx.scipy.special, scipy.special)
