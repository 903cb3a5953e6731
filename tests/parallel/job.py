"""Many checks in one launch, since starting the ranks takes longer than most of them do."""

import warnings

from capsnet import parallel
from tests.parallel import own_loops, runs

# Of whole runs, a third rank adds only what these check: uneven shares, and a rank in the middle.
_RUNS_OF_THREE = (
    "check_the_weights_are_those_of_one_process",
    "check_each_rank_reads_its_own_rows",
    "check_noise_differs_and_statistics_are_shared",
    "check_one_ranks_trouble_before_training_reaches_all",
)


def checks_for(ranks):
    of_loops, of_runs = (
        {name: check for name, check in vars(module).items() if name.startswith("check_")}
        for module in (own_loops, runs)
    )
    return of_loops | (of_runs if ranks == 2 else {name: of_runs[name] for name in _RUNS_OF_THREE})


if __name__ == "__main__":
    warnings.simplefilter("error")
    world = parallel.world()
    for name, check in checks_for(world.size).items():
        check(world)
        world.sum(0)
        if world.rank == 0:
            print(name, flush=True)
