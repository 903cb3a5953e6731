"""Runs the checks of own_loops.py and runs.py under mpiexec. The first to fail ends its job."""

import pytest

from tests.parallel.job import checks_for
from tests.parallel.launching import launch, needs_mpi

pytestmark = needs_mpi

_NO_LIMITS = dict.fromkeys(("CAPSNET_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"))


@pytest.mark.parametrize("ranks", [2, 3])
def test_every_check_passes_on_every_rank(tmp_path, ranks):
    job = launch(ranks, "-m", "tests.parallel.job", cwd=tmp_path, **_NO_LIMITS)
    assert (job.status, job.stderr) == (0, ""), job.stderr
    assert job.stdout.count("check_") == len(checks_for(ranks))
