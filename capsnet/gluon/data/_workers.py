"""Threads that make a loader's batches ahead of their use."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

Job = Callable[[threading.Event], Any]
"""Makes a result. Once the event is set nobody wants it, and the job may give up."""

_Tasks = SimpleQueue[tuple[Job, Future[Any]] | None]


def in_threads(jobs: Iterable[Job], threads: int, ahead: int, timeout: float) -> Iterator[Any]:
    """The jobs' results in order, with `ahead` more under way. An error is raised in its turn."""
    tasks, unwanted = _Tasks(), threading.Event()
    due: deque[Future[Any]] = deque()
    try:
        # Unlike an executor's threads, a daemon that hangs does not keep the program from ending.
        for _ in range(threads):
            threading.Thread(None, _work, "capsnet-loader", (tasks, unwanted), daemon=True).start()
        for job in jobs:
            due.append(Future())
            tasks.put((job, due[-1]))
            if len(due) > ahead:
                yield _result(due.popleft(), timeout)
        while due:
            yield _result(due.popleft(), timeout)
    finally:
        unwanted.set()
        for _ in range(threads):
            tasks.put(None)


def _work(tasks: _Tasks, unwanted: threading.Event) -> None:
    while (task := tasks.get()) and not unwanted.is_set():
        job, future = task
        try:
            future.set_result(job(unwanted))
        except BaseException as error:  # noqa: BLE001 (raised again by the loop that waits)
            future.set_exception(error)


def _result(future: Future[Any], timeout: float) -> Any:
    if not wait([future], min(timeout, threading.TIMEOUT_MAX)).done:
        raise TimeoutError(
            f"no batch came from the loader's workers for {timeout:g} s. Raise its timeout, or "
            "set num_workers=0 to see where the data set hangs."
        )
    return future.result()
