"""Ignoring other libraries' warnings, safely on any number of threads."""

import threading
import warnings
from contextlib import ExitStack


class _Silence:
    """Ignores warnings from when the first thread enters until the last one leaves.

    `warnings.catch_warnings` changes the process's filters and puts them back. Of two threads
    that overlap, one would put back the other's change, and so silence all warnings for good.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._kept = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._kept.enter_context(warnings.catch_warnings(action="ignore"))
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._kept.close()


silence = _Silence()
