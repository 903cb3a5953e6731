"""The thread pool for Python's tasks, which release the GIL in NumPy and in the C++.

A C++ pass shares out its own work, at a hundredth of the cost (kernels/threads/pool.h), on as many
threads as `free_threads` allows it. Only one of the two pools is at work at a time.

A multi-threaded BLAS keeps its threads spinning after each product, and they starve whatever runs
next. So BLAS is held to one thread while tasks run, and large products are cut into tasks here.
Callers cut their work by its shapes alone, so results do not depend on the number of threads.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

from capsnet.kernels import _backend
from capsnet.kernels._backend import num_threads

Item = TypeVar("Item")

_in_task = ContextVar("in_task", default=False)
_has_turn = ContextVar("has_turn", default=False)  # tasks inherit it from their caller
_turn = threading.Lock()
_limits: list[Any] = []  # those in force


def cut(length: int, most: int, *, multiple: int = 1) -> list[slice]:
    """`range(length)` in near-equal slices of up to `most` items, that start at a `multiple`."""
    return split(length, -(-length // max(multiple, most - most % multiple)), multiple=multiple)


def split(length: int, count: int, *, multiple: int = 1) -> list[slice]:
    """`range(length)` in `count` near-equal slices, or fewer, that start at a `multiple`."""
    units = -(-length // multiple)
    count = min(count, units)
    edges = [min(length, units * n // count * multiple) for n in range(1, count + 1)]
    return [slice(start, stop) for start, stop in zip([0, *edges], edges, strict=False)]


def even_tasks(most: int) -> int:
    """The largest power of two up to `most`, or 1. So many share out evenly on most machines."""
    return 1 << max(0, most.bit_length() - 1)


def in_task() -> bool:
    """Whether the work has been shared out already, so that cutting it further gains nothing."""
    return _in_task.get()


def free_threads() -> int:
    """How many threads a C++ pass may use: all, unless it is part of a task here."""
    return 1 if _has_turn.get() else num_threads()


def each(task: Callable[[Item], object], items: Sequence[Item], *, large: bool = False) -> None:
    """Call `task` on every item, in no fixed order.

    A lone task may share out work of its own, and so may `large` ones, for machines that have more
    threads than there are items.
    """
    if len(items) > 1 and not _in_task.get():
        with one_blas_thread():
            _share_out([partial(task, item) for item in reversed(items)], large)
    else:
        for item in items:
            task(item)


def _share_out(todo: list[Callable[[], object]], large: bool) -> None:
    """The caller works too, and waits only for helpers that have started, so nesting is safe."""

    def work() -> None:
        _in_task.set(not large)
        while True:
            try:
                task = todo.pop()
            except IndexError:
                return
            task()

    def help_out() -> None:
        with _blas().limit(limits=1):  # MKL and OpenMP keep a limit for each thread
            work()

    helpers: list[Future[None]] = []
    try:
        helpers = _start_helpers(help_out, len(todo))
        copy_context().run(work)
    finally:
        # After an error or an interrupt too: no task may outlive the arrays that it writes to.
        todo.clear()
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def _start_helpers(work: Callable[[], None], tasks: int) -> list[Future[None]]:
    """Call `work` on as many of the pool's threads as can help the caller with so many tasks."""
    if native := _backend.native():
        native.rest()
    helpers = []
    with suppress(RuntimeError):  # no new work is taken once the interpreter shuts down
        for _ in range(min(num_threads(), tasks) - 1):
            helpers.append(_pool().submit(copy_context().run, work))
    return helpers


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A scope in which BLAS stays on the calling thread.

    OpenBLAS has one limit for the whole process, and only the thread that set it can lift it.
    So callers on different threads take turns, which also keeps them from fighting over the cores.
    """
    if _has_turn.get():
        yield
        return
    with _turn, _blas().limit(limits=1) as limit:
        _limits.append(limit)
        token = _has_turn.set(True)
        try:
            yield
        finally:
            _has_turn.reset(token)
            _limits.pop()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(num_threads() - 1, thread_name_prefix="capsnet")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _after_fork() -> None:
    """The child has neither the pool's threads, nor the one that would have lifted the limit."""
    global _turn
    _turn = threading.Lock()
    _pool.cache_clear()
    while _limits:
        with _limits.pop():  # leaving the scope restores what the limit found
            pass


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
