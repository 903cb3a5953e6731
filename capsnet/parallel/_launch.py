"""Joining the launcher's job, taking this process's share of the machine, and leaving again."""

import atexit
import os
import sys
from collections.abc import Callable
from functools import cache
from types import TracebackType
from typing import Any

from capsnet.errors import InputError
from capsnet.kernels import _backend
from capsnet.parallel._launchers import Launch, launched
from capsnet.parallel._world import World

_SEPARATE = "If they are meant to be separate runs, set CAPSNET_MPI=0."


@cache
def world() -> World:
    """This process's job. The first call joins it, so every rank must make one.

    From then on, a rank that fails, or that exits while others wait for it, ends them all.
    """
    launch = launched()
    if _backend.choice("CAPSNET_MPI", "1", "0") == "0" or launch.size == 1:
        return World()
    mpi = _import_mpi(launch)
    _require_all(launch, mpi)
    if mpi.COMM_WORLD.size == 1:
        return World()
    joined = World()
    joined._join(mpi)
    sys.excepthook = _ending_the_job(joined, sys.excepthook)
    atexit.register(_leave, joined, os.getpid())
    _share_cores(joined)
    return joined


def joined_world() -> World:
    """The job if this process has joined it, and otherwise a world of one."""
    return world() if world.cache_info().currsize else World()


def _import_mpi(launch: Launch) -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The second is for a missing MPI library.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{_started(launch)}, but mpi4py cannot be loaded ({reason}), so each would train its "
            "own copy. Install capsnet's mpi extra (pip install mpi4py mpich), or on a cluster "
            f"mpi4py and the site's MPI. {_SEPARATE}"
        ) from None
    return MPI


def _require_all(launch: Launch, mpi: Any) -> None:
    """An MPI that does not understand its launcher makes each process a job of one."""
    size, rank = mpi.COMM_WORLD.size, os.environ.get("PMIX_RANK", "")
    if size != launch.size if launch.size else rank.isdecimal() and int(rank) >= size:
        raise InputError(
            f"{_started(launch)}, but MPI joined {size}, so each would train its own copy. Use the "
            f"mpiexec of the MPI that mpi4py loads ({mpi.get_vendor()[0]}), or under Slurm a "
            f"plugin from srun --mpi=list, such as --mpi=pmi2. {_SEPARATE}"
        )


def _started(launch: Launch) -> str:
    return f"a launcher started {launch.size or 'several'} processes ({launch.variable})"


def _share_cores(joined: World) -> None:
    """Ranks that the launcher did not bind to cores of their own divide those that they share."""
    from threadpoolctl import ThreadpoolController

    mine = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [0]
    places = joined._gather([joined._machine, mine])
    neighbours = [cores for machine, cores in places if machine == joined._machine]
    sharers = sum(not set(mine).isdisjoint(cores) for cores in neighbours)
    with joined._together():
        threads = _backend.share_cpus(sharers, len(neighbours))
    for blas in ThreadpoolController().select(user_api="blas").lib_controllers:
        blas.set_num_threads(min(threads, blas.num_threads or threads))


_Hook = Callable[[type[BaseException], BaseException, TracebackType | None], object]


def _ending_the_job(joined: World, report: _Hook) -> _Hook:
    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if error is not joined._shared_error:
            report(kind, error, trace)
            joined._abort(130 if isinstance(error, KeyboardInterrupt) else 1)
        elif joined.rank == 0:
            report(kind, error, trace)

    return hook


def _leave(joined: World, process: int) -> None:
    if os.getpid() == process:  # A forked child inherits this hook, but is no rank.
        joined._leave()
