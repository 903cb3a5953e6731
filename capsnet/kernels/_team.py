"""Lends the pool's threads to the C++ for a run of short passes. See kernels/common/team.h."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from capsnet.kernels import _backend
from capsnet.kernels._threads import start_helpers

_team: ContextVar[bytearray] = ContextVar("team")


@contextmanager
def gathered(tasks: int) -> Iterator[None]:
    """A scope in which `current()` is a team for passes of so many tasks. Its threads spin."""
    native = _backend.native()
    team = bytearray(native.team_bytes)
    token = _team.set(team)
    try:
        start_helpers(partial(native.serve, team), tasks)
        yield
    finally:
        native.dismiss(team)
        _team.reset(token)


def current() -> bytearray:
    return _team.get()
