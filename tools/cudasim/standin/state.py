"""What each host thread has current: its device and stream, and the scopes that tests open."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from cupy.cuda.memory import OutOfMemoryError

from tools.cudasim.standin import transfers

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


# Counts each queue's launches, and the times that the host has waited for all of it.
_progress: Counter[tuple[int, "Stream"]] = Counter()
_syncs_allowed = ContextVar("syncs_allowed", default=True)
_largest_allocation = ContextVar("largest_allocation", default=inf)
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
def largest_allocation(size: int) -> Iterator[None]:
    """A scope in which the devices are too full for a new array of more bytes than this."""
    with _holding(_largest_allocation, size):
        yield


def allocate(size: int) -> None:
    if size > _largest_allocation.get():
        raise OutOfMemoryError(size, MEMORY_BYTES, 0)


def queue_of(stream: "Stream | None" = None, device: int | None = None) -> tuple[int, "Stream"]:
    """Where work waits its turn. Each device has a null stream of its own."""
    return current_device() if device is None else device, stream or get_current_stream()


def wait_for(cause: str, queue: tuple[int, "Stream"]) -> None:
    synchronise(cause)
    _progress[queue] += 1
    transfers.finish(lambda copy: copy.queue == queue)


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
    _progress[queue_of()] += 1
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
        transfers.finish(lambda copy: copy.queue[0] == self.id)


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
        wait_for("Stream.synchronize", queue_of(self))


Stream.null = Stream(null=True)


def get_current_stream() -> Stream:
    return (Stream.null, *_streams.get())[-1]


class Event:
    """`cupy.cuda.Event`: a place in a queue."""

    def __init__(self, block: bool = False, disable_timing: bool = False) -> None:
        self._device = current_device()
        self._queue, self._progress, self._copies = None, 0, []
        self._timed, self._seconds = not disable_timing, None

    def record(self, stream: Stream | None = None) -> None:
        if self._device != current_device():
            raise RuntimeError("cudaErrorInvalidResourceHandle: the event is another device's")
        self._queue, self._seconds = queue_of(stream), time.perf_counter()
        self._progress = _progress[self._queue]
        self._copies = [copy for copy in transfers.in_flight if copy.queue == self._queue]

    def synchronize(self) -> None:
        """`no_sync` allows it if a later launch keeps the device busy, or if it is long past."""
        if _progress[self._queue] == self._progress:
            synchronise("an event with no launch behind it")
        transfers.finish(lambda copy: any(copy is earlier for earlier in self._copies))


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """Milliseconds on the host's clock, which say nothing about a GPU."""
    if not all(event._timed and event._queue for event in (start_event, end_event)):
        raise RuntimeError("cudaErrorInvalidResourceHandle: an event is untimed or not recorded")
    return (end_event._seconds - start_event._seconds) * 1e3
