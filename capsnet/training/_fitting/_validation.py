"""An epoch's validation, which the ranks share and a signal can cut short."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from capsnet import parallel
from capsnet._devices import using
from capsnet.data._part import Part
from capsnet.training._feeding import _evaluation, _measures
from capsnet.training._feeding._runner import Runner


def validate(
    runner: Runner, part: Part, step: int, should_stop: Callable[[], bool]
) -> dict[str, Any] | None:
    """The figures over all ranks' rows, or None if any rank was asked to stop."""
    world, size = parallel.world(), runner.rows_at_once
    batches = world.share(math.ceil(len(part) / size))
    mine = part.take(slice(batches.start * size, batches.stop * size))
    means, outputs = _evaluation.pass_over(runner, mine, step, batches.start, should_stop)
    if world.sum(should_stop()):
        return None
    with using(runner.ctx):
        totals = _measures.joined(world._gather(means.totals()))
    shares = world._gather_arrays(outputs)
    joined = {name: np.concatenate([each[name] for each in shares if each]) for name in shares[0]}
    return _measures.means_of(totals) | _evaluation.judge(runner, joined, part.y)
