"""SIGINT, SIGTERM and SIGHUP, held back until the run can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A launcher may pass on a signal that the terminal has sent to its processes too.
_SECONDS_OF_ONE_PRESS = 1.0


class Signals:
    """Inside `handled`, each signal is a KeyboardInterrupt, but `deferred` makes it wait."""

    def __init__(self) -> None:
        self._is_deferring = False
        self._asked_at: float | None = None

    @property
    def asked_to_stop(self) -> bool:
        return self._asked_at is not None

    @contextmanager
    def handled(self) -> Iterator["Signals"]:
        before = {number: signal.signal(number, self._handle) for number in _ours()}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """The caller watches `asked_to_stop`. Ctrl-C for a second time still stops it at once."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False

    def _handle(self, number: int, frame: object) -> None:
        now = time.monotonic()
        if self._asked_at is None:
            self._asked_at = now
        is_second = number == signal.SIGINT and now - self._asked_at > _SECONDS_OF_ONE_PRESS
        if is_second or not self._is_deferring:
            raise KeyboardInterrupt


def _ours() -> list[signal.Signals]:
    """Only the main thread may set a handler, and a program's own are not ours to take."""
    if threading.current_thread() is not threading.main_thread():
        return []
    usual = (signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler)
    found = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) in usual]
    # Under nohup it is ignored, so that the run outlives its terminal. Windows has none.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        found.append(signal.SIGHUP)
    return found
