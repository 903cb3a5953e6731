"""Which body a kernel runs, and on how many threads."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from capsnet._devices import Array, is_gpu_array
from capsnet.errors import InputError

Body = Literal["array", "native", "cuda"]

_watchers: ContextVar[tuple[list[tuple[str, Body]], ...]] = ContextVar("watchers", default=())


@cache
def extensions() -> dict[str, Any]:
    """The builds of the C++ kernels that this CPU can run, by instruction set, widest last."""
    try:
        baseline = import_module("capsnet.kernels._native_baseline")
    except ImportError:
        return {}
    found = {"baseline": baseline}
    for name in baseline.instruction_sets():
        try:
            found[name] = import_module(f"capsnet.kernels._native_{name}")
        except ImportError:  # a compiler too old for these instructions
            break
    return found


@cache
def native() -> Any:
    """The widest build of the C++ kernels, or None if the array bodies are to run."""
    return None if forced_to_arrays() else next(reversed(extensions().values()), None)


def choice(variable: str, default: str, *others: str) -> str:
    """The value of an environment variable that takes one of a few words."""
    value = os.environ.get(variable, "").strip().lower() or default
    if value not in (default, *others):
        words = " or ".join((default, *others))
        raise InputError(f"{variable} is {value!r}. Set it to {words}, or unset it.")
    return value


def cpu_kernels() -> str:
    """What runs on NumPy arrays: "native" or "numpy"."""
    return "native" if native() else "numpy"


def why_not_native() -> str | None:
    """Why the C++ kernels are not in use, or None if they are."""
    if native():
        return None
    if forced_to_arrays():
        return "CAPSNET_KERNELS=numpy is set"
    return "the C++ kernels were not built; install g++ or clang++, then install capsnet again"


def forced_to_arrays() -> bool:
    """Whether the environment asks for the array bodies, on every device."""
    return choice("CAPSNET_KERNELS", "native", "numpy") == "numpy"


def pick_body(kernel: str, array: Array, *, tuned: bool = True) -> Body:
    """The body for arrays like `array`. `tuned` says that the shapes suit the tuned bodies."""
    body: Body = "array"
    if tuned and is_gpu_array(array):
        body = "array" if forced_to_arrays() else "cuda"
    elif tuned and native():
        body = "native"
    for calls in _watchers.get():
        calls.append((kernel, body))
    return body


@cache
def load_body(package: str, body: Body) -> Any:
    """The module of `package` that holds a body, imported when it is first needed."""
    return import_module(f"{package}.{body}")


@contextmanager
def watch_bodies() -> Iterator[list[tuple[str, Body]]]:
    """Collect `(kernel, body)` for each kernel that this thread calls in the scope."""
    calls: list[tuple[str, Body]] = []
    token = _watchers.set((*_watchers.get(), calls))
    try:
        yield calls
    finally:
        _watchers.reset(token)


_sharers = [1, 1]


@cache
def num_threads() -> int:
    """The CPUs that this process may use, capped by CAPSNET_NUM_THREADS."""
    cap = os.environ.get("CAPSNET_NUM_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise InputError(f"CAPSNET_NUM_THREADS is {cap!r}. Set it to 1 or more, or unset it.")
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = zip((cpus or 1, _container_cpus(), int(cap or 0)), (*_sharers, 1), strict=True)
    return min(max(1, limit // sharers) for limit, sharers in limits if limit)


def share_cpus(on_these_cores: int, in_container: int) -> int:
    """Leaves room for so many processes, this one included, and returns its threads."""
    _sharers[:] = on_these_cores, in_container
    num_threads.cache_clear()
    return num_threads()


def _container_cpus() -> int | None:
    """A container's CPU quota, which the affinity mask does not show."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no such file, or the quota is "max"
        return None
