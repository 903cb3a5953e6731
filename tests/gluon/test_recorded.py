"""No public class is without a case in the recordings of real MXNet."""

import re

import pytest

from capsnet import gluon, init, lr_scheduler, metric, optimizer
from tools.mxnet_parity.record import cases_of

# For each module: its area, its base classes, and the classes that have an oracle elsewhere.
MODULES = {
    gluon.nn: ("layers", {"Block", "HybridBlock"}, {"Conv3DTranspose"}),
    gluon.rnn: ("layers", {"RecurrentCell", "HybridRecurrentCell"}, set()),
    gluon.loss: ("layers", {"Loss"}, set()),
    optimizer: ("updates", {"Optimizer"}, set()),
    metric: ("updates", {"EvalMetric"}, set()),
    # MXNet lacks these three.
    lr_scheduler: (
        "updates",
        {"LRScheduler"},
        {"ConstantScheduler", "ExponentialScheduler", "PiecewiseScheduler"},
    ),
    # These draw at random, or MXNet's Gluon cannot use them.
    init: (
        "updates",
        {"Initializer"},
        {"Uniform", "Normal", "Xavier", "MSRAPrelu", "Orthogonal", "RecurrentIdentity", "Mixed"},
    ),
}


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_class_has_a_case(module):
    area, bases, elsewhere = MODULES[module]
    classes = {name for name in module.__all__ if isinstance(getattr(module, name), type)}
    recorded = set(re.findall(r"\w+", " ".join(cases_of(area))))
    assert classes - recorded - bases == elsewhere
