"""The ranks of a job, and what passes between them. Nothing is pickled."""

import io
import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capsnet.errors import InputError, RunError

_E = TypeVar("_E", bound=BaseException)

_MOST_AT_ONCE = 1 << 27  # Before its version 4, MPI counts elements and bytes in 32 bits.
_LEAVING = -1
_SECONDS_AWAKE, _LONGEST_NAP = 0.002, 0.005
_SECONDS_TO_FORWARD_OUTPUT = 0.2


class World:
    """What `world()` returns. Every rank must call `sum` at the same point."""

    rank: int = 0
    """This process's number, from 0."""
    size: int = 1
    """How many processes there are."""
    local_rank: int = 0
    """This process's number among those on its machine, by which to choose a GPU."""

    def __init__(self) -> None:
        """A world of one process, whatever started it."""
        self._mpi: Any = None
        self._comm: Any = None
        self._machine, self._local_size = "", 1
        self._meeting: tuple[Any, NDArray[np.int64]] | None = None
        self._shared_error: BaseException | None = None

    def _join(self, mpi: Any) -> None:
        # A copy, so that our messages never meet those of the user's own code.
        self._mpi, self._comm = mpi, mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._comm.rank, self._comm.size
        self._machine = mpi.Get_processor_name()
        machines = self._gather(self._machine)
        self.local_rank = machines[: self.rank].count(self._machine)
        self._local_size = machines.count(self._machine)

    def __repr__(self) -> str:
        return f"<World: rank {self.rank} of {self.size}>"

    def share(self, count: int) -> slice:
        """This rank's part of `count` rows. Earlier ranks take the odd ones. It may be empty."""
        each, odd = divmod(count, self.size)
        start = self.rank * each + min(self.rank, odd)
        return slice(start, start + each + (self.rank < odd))

    def sum(self, values: ArrayLike) -> NDArray[np.float64]:
        """The sum over all ranks of some numbers on the host, such as counts for a metric."""
        total = np.array(values, np.float64, order="C")
        self._add_up(total.reshape(-1))
        return total

    def _add_up(self, flat: Any) -> None:
        """Replaces a flat array by its sum over the ranks."""
        for piece in self._pieces(flat):
            self._comm.Allreduce(self._mpi.IN_PLACE, piece)

    def _broadcast(self, flat: NDArray[Any], source: int = 0) -> None:
        """Replaces a flat array by that of the rank `source`."""
        for piece in self._pieces(flat.view(np.uint8)):
            self._comm.Bcast(piece, source)

    def _pieces(self, flat: Any) -> list[Any]:
        """The messages for an array, once every rank has come with one of its size."""
        if not self._comm:
            return []
        if len(set(sizes := self._sizes(flat.nbytes))) > 1:
            raise RunError(
                f"the ranks are out of step: they came to one exchange with {sizes} bytes. Each "
                "must make the same calls of `sum` and `step`, in the same order."
            )
        return [flat[at : at + _MOST_AT_ONCE] for at in range(0, len(flat), _MOST_AT_ONCE)]

    def _gather(self, value: Any) -> list[Any]:
        """Each rank's value, which JSON must be able to hold."""
        if not self._comm:
            return [value]
        return [json.loads(each) for each in self._gather_bytes(json.dumps(value).encode())]

    def _gather_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> list[dict[str, NDArray[Any]]]:
        if not self._comm:
            return [dict(arrays)]
        packed = io.BytesIO()
        for array in arrays.values():
            np.save(packed, array, allow_pickle=False)
        streams = map(io.BytesIO, self._gather_bytes(packed.getvalue()))
        return [
            {name: np.load(stream, allow_pickle=False) for name in names}
            for names, stream in zip(self._gather(list(arrays)), streams, strict=True)
        ]

    def _gather_bytes(self, data: bytes) -> list[bytes]:
        sizes = self._sizes(len(data))
        joined = np.empty(sum(sizes), np.uint8)
        self._comm.Allgatherv(np.frombuffer(data, np.uint8), (joined, sizes))
        return [piece.tobytes() for piece in np.split(joined, np.cumsum(sizes)[:-1])]

    def _sizes(self, mine: int) -> list[int]:
        """How many bytes each rank is about to exchange."""
        sizes = self._meet(mine)
        if _LEAVING in sizes:
            raise RunError(f"rank {sizes.index(_LEAVING)} has exited, but the others still need it")
        return sizes

    def _leave(self) -> None:
        """Tells all who wait for this rank that it is exiting, as MPI's own clean-up would not."""
        while not self._mpi.Is_finalized() and max(self._meet(_LEAVING)) != _LEAVING:
            pass

    def _meet(self, number: int) -> list[int]:
        """Each rank's number, once all have come. Every exchange starts with this.

        A wait inside MPI would keep a core busy, and hold back Python's signal handlers.
        """
        if self._meeting and _LEAVING not in _awaited(*self._meeting):
            # The others have gone on into an exchange that this rank will never join.
            print(f"Rank {self.rank} was interrupted in an exchange.", file=sys.stderr)
            self._abort(130)
        mine, numbers = np.array([number], np.int64), np.empty(self.size, np.int64)
        self._meeting = self._comm.Iallgather(mine, numbers), numbers
        found, self._meeting = _awaited(*self._meeting), None
        return found

    @contextmanager
    def _together(self) -> Iterator[None]:
        """A scope, without messages of its own, whose first refusal or failure all ranks raise."""
        failure: Exception | None = None
        try:
            yield
        except (InputError, RunError) as error:
            if not self._comm:
                raise
            failure = error
        reports = self._gather(failure and [isinstance(failure, InputError), str(failure)])
        if failure and self.rank == 0:
            raise self._shared(failure)
        for rank, report in enumerate(reports):
            if report:
                where = f"on rank {rank}: " * (rank > 0)
                kind = InputError if report[0] else RunError
                raise self._shared(kind(where + report[1])) from failure

    def _shared(self, error: _E) -> _E:
        """Marks an error that every rank is about to raise, so that none is left waiting."""
        self._shared_error = error if self._comm else None
        return error

    def _abort(self, status: int) -> None:
        """Ends every rank. Without MPI it does nothing."""
        if self._comm:
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):
                    stream.flush()
            # A launcher drops what it has not yet passed on, which is the reason for the abort.
            with suppress(KeyboardInterrupt):
                time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
            self._mpi.COMM_WORLD.Abort(status)


def _awaited(request: Any, numbers: NDArray[np.int64]) -> list[int]:
    start = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - start) > _SECONDS_AWAKE:
            time.sleep(min(waited / 50, _LONGEST_NAP))
        elif hasattr(os, "sched_yield"):
            os.sched_yield()
    return numbers.tolist()
