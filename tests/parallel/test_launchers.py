"""Which environments are a job, and what happens in them without a fitting MPI."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from capsnet import InputError, parallel
from capsnet.data import convert
from capsnet.kernels import _backend
from capsnet.parallel import _launch, _launchers
from tests.cli.running import capsnet_command
from tests.data.following import follow, stand_in_for_named_sets
from tests.training.helpers import toy_images

BATCH = {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 4, "SLURM_NPROCS": 4, "SLURM_PROCID": 0}
SRUN = BATCH | {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 4}
SHELL = SRUN | {"SLURM_PTY_PORT": 40000, "SLURM_TASK_PID": 0, "terminal": 1}
HYDRA = {"PMI_SIZE": 4, "PMI_RANK": 0, "MPI_LOCALNRANKS": 2}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": 4, "PMIX_RANK": 0}
JOBS = {
    "Hydra": HYDRA,
    "Open MPI": OPEN_MPI,
    "MVAPICH": {"MV2_COMM_WORLD_SIZE": 4},
    "srun": SRUN,
    "srun --mpi=pmi2": SRUN | {"PMI_SIZE": 4},
    "srun --mpi=pmix": SRUN | {"PMIX_RANK": 0},
    "srun --pty capsnet": SHELL | {"SLURM_TASK_PID": os.getpid()},
    "Hydra through srun": SRUN | HYDRA | {"SLURM_STEP_NUM_TASKS": 1},
    "Hydra in srun's shell": SHELL | HYDRA,
    "Open MPI in srun's shell": SHELL | OPEN_MPI,
    "srun in srun's shell": SHELL | {"PMI_SIZE": 1, "terminal": 0},
}
SINGLES = {
    "no launcher": {},
    "sbatch": BATCH,
    "srun -n 1": SRUN | {"SLURM_STEP_NUM_TASKS": 1, "PMIX_RANK": 0},
    "srun -n 4 --pty bash": SHELL | {"PMI_SIZE": 4},
    "mpiexec -n 1 through srun": SRUN | HYDRA | {"PMI_SIZE": 1},
    "separate runs": SRUN | {"CAPSNET_MPI": 0},
}


@pytest.fixture
def enter(monkeypatch, tmp_path):
    """Sets a launcher's variables. MPI is missing, or else makes a job of one."""

    def enter(variables, *, has_mpi=False):
        for name in {name for each in (JOBS | SINGLES).values() for name in each}:
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        terminal = os.devnull if variables.get("terminal") else tmp_path / "absent"
        monkeypatch.setattr(_launchers, "_TERMINAL", terminal)
        mpi = SimpleNamespace(COMM_WORLD=SimpleNamespace(size=1), get_vendor=lambda: ["MPICH"])
        monkeypatch.setitem(sys.modules, "mpi4py", SimpleNamespace(MPI=mpi) if has_mpi else None)
        parallel.world.cache_clear()

    monkeypatch.chdir(tmp_path)
    yield enter
    parallel.world.cache_clear()


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize(("has_mpi", "cause"), [(False, "cannot be loaded"), (True, "joined 1")])
def test_a_job_refuses_to_train_copies(enter, tmp_path, name, has_mpi, cause):
    enter(JOBS[name], has_mpi=has_mpi)
    message = capsnet_command("train", status=2).stderr
    assert "started 4 processes" in message
    assert cause in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", SINGLES)
def test_a_single_process_needs_no_mpi(enter, name):
    enter(SINGLES[name])
    world = parallel.world()
    assert (world.rank, world.size, world.share(5), world.sum(3)) == (0, 1, slice(0, 5), 3)


def test_a_launcher_that_gives_no_size_leaves_it_to_mpi(enter):
    for variables in ({"PMIX_RANK": 0}, {"MPI_LOCALNRANKS": 1}):
        enter(variables)
        with pytest.raises(InputError, match="several processes"):
            parallel.world()
        enter(variables, has_mpi=True)
        assert parallel.world().size == 1
    enter({"PMIX_RANK": 1}, has_mpi=True)
    with pytest.raises(InputError, match="joined 1"):
        parallel.world()


def test_a_misspelt_switch_is_refused(enter):
    enter({"CAPSNET_MPI": "off"})
    with pytest.raises(InputError, match="CAPSNET_MPI is 'off'"):
        parallel.world()


def test_the_manual_holds_without_a_launcher(enter, monkeypatch):
    enter({})
    stand_in_for_named_sets(monkeypatch)
    convert(toy_images(12), "photos.h5")
    _, names = follow("parallel.md")
    assert {run.name for run in Path("runs").iterdir()} == {"capsnet-1", "photos"}
    assert names["mean_loss"] < 0.01


@pytest.mark.parametrize(
    ("others", "quota", "cap", "threads"),
    [
        ([("here", range(8))] * 2, None, "", 2),
        ([("here", range(8))] * 11, None, "", 1),
        ([("here", range(8, 16)), ("there", range(8))], None, "", 8),
        ([("here", range(8, 16))], 6, "", 3),
        ([("here", range(8))], None, "3", 3),
    ],
)
def test_ranks_divide_the_cores_that_they_share(monkeypatch, others, quota, cap, threads):
    limits = []
    libraries = [SimpleNamespace(num_threads=n, set_num_threads=limits.append) for n in (64, 1)]
    blas = SimpleNamespace(select=lambda user_api: SimpleNamespace(lib_controllers=libraries))
    world = parallel.World()
    world._machine = "here"
    world._gather = lambda mine: [mine, *others] if mine else [None]
    monkeypatch.setattr("threadpoolctl.ThreadpoolController", lambda: blas)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)), raising=False)
    monkeypatch.setattr(_backend, "_container_cpus", lambda: quota)
    monkeypatch.setenv("CAPSNET_NUM_THREADS", cap)
    try:
        _launch._share_cores(world)
        assert (_backend.num_threads(), limits) == (threads, [threads, 1])
    finally:
        monkeypatch.undo()
        _backend.share_cpus(1, 1)
