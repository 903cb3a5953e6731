"""What each host thread has current: its device and stream, and the scopes that tests open."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

DEVICE_COUNT = 2
MEMORY_BYTES = 8 * 2**30


class SyncError(RuntimeError):
    """The host would wait for the device inside `no_sync()`."""


class Launch(NamedTuple):
    """One call of a RawKernel."""

    name: str
    code: str
    blocks: int
    threads: int
    device: int
    stream: "Stream"


class Recording(NamedTuple):
    launches: list[Launch]
    last_blocks: int | None


_syncs_allowed = ContextVar("syncs_allowed", default=True)
_devices = ContextVar("devices", default=(0,))
_streams: ContextVar[tuple["Stream", ...]] = ContextVar("streams", default=())
_recordings: ContextVar[tuple[Recording, ...]] = ContextVar("recordings", default=())


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def no_sync() -> Iterator[None]:
    """A scope that refuses downloads, uploads, and calls whose result's size depends on data."""
    with _holding(_syncs_allowed, False):
        yield


def synchronise(cause: str) -> None:
    if not _syncs_allowed.get():
        raise SyncError(f"{cause} makes the host wait for the device")


@contextmanager
def recording(*, last_blocks: int | None = None) -> Iterator[list[Launch]]:
    """Collect the launches in the scope.

    With `last_blocks`, only that many blocks of each grid run, and `empty` leaves its memory
    untouched. Results then mean nothing, but shapes may be far too large to simulate or to store.
    With 0, nothing is even built.
    """
    launches: list[Launch] = []
    with _holding(_recordings, (*_recordings.get(), Recording(launches, last_blocks))):
        yield launches


def record(launch: Launch) -> None:
    for each in _recordings.get():
        each.launches.append(launch)


def last_blocks() -> int | None:
    """How many blocks of a grid are to run, or None for all."""
    limits = (each.last_blocks for each in _recordings.get() if each.last_blocks is not None)
    return min(limits, default=None)


def current_device() -> int:
    return _devices.get()[-1]


@dataclass(frozen=True)
class Device:
    """`cupy.cuda.Device`."""

    id: int = field(default_factory=current_device)
    mem_info = (MEMORY_BYTES, MEMORY_BYTES)  # free and total

    def __enter__(self) -> "Device":
        if not 0 <= self.id < DEVICE_COUNT:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        _devices.set((*_devices.get(), self.id))
        return self

    def __exit__(self, *exception: object) -> None:
        _devices.set(_devices.get()[:-1])

    def synchronize(self) -> None:
        synchronise("Device.synchronize")


class Stream:
    """`cupy.cuda.Stream`. Work runs at once, so a stream only labels the launches made on it."""

    null: "Stream"

    def __init__(self, null: bool = False, non_blocking: bool = False) -> None:
        pass

    def __enter__(self) -> "Stream":
        _streams.set((*_streams.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _streams.set(_streams.get()[:-1])

    def synchronize(self) -> None:
        synchronise("Stream.synchronize")


Stream.null = Stream(null=True)


def get_current_stream() -> Stream:
    return (Stream.null, *_streams.get())[-1]
