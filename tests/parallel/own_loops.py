"""Checks of `world()` and `gluon.Trainer`, which every rank of a real job runs."""

import os
import time
from unittest.mock import patch

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import capsnet
from capsnet import RunError, autograd, gluon, nd, parallel
from capsnet.gluon import nn
from capsnet.kernels import _backend
from capsnet.parallel import _buffers, _world
from tests.manual import blocks, executed

SGD = "sgd", {"learning_rate": 0.1, "momentum": 0.5, "clip_global_norm": 2.0}


def values_of(net):
    return {path: each.data().asnumpy() for path, each in net.params_by_path().items()}


def assert_same_on_all_ranks(arrays):
    for other in parallel.world()._gather_arrays(arrays):
        np.testing.assert_equal(other, arrays)


class Branches(gluon.Block):
    """Three dtypes, a weight stored in another order, and a layer for the last row alone."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(3, 2, in_channels=2)
        self.wide = nn.Dense(2, in_units=12, dtype="float64")
        self.rare, self.unused = nn.Dense(2, in_units=12), nn.Dense(2, in_units=1)
        self.half = self.params.get("half", shape=2, dtype="float16", init="ones")

    def forward(self, x, has_last_row):
        hidden = nd.tanh(self.conv(x))
        out = self.wide(hidden.astype("float64")) * self.half.data().astype("float64")
        total = (out * out).sum()
        return total + self.rare(hidden[-1:]).sum().astype("float64") if has_last_row else total


def check_shares_and_sums(world):
    assert (world.local_rank, world.size) == (world.rank, int(os.environ["PMI_SIZE"]))
    for count in range(8):
        taken = np.zeros(count)
        taken[world.share(count)] = 1
        assert world.sum(taken).tolist() == [1] * count
        assert abs(taken.sum() - count / world.size) < 1
    with patch.object(_world, "_MOST_AT_ONCE", 4):
        total = world.sum(np.arange(10).reshape(2, 5).T * (world.rank + 1))
    np.testing.assert_equal(total, np.arange(10).reshape(2, 5).T * sum(range(world.size + 1)))


def check_the_cores_are_divided(world):
    share = max(1, len(os.sched_getaffinity(0)) // world.size)
    assert _backend.num_threads() <= share
    assert max(each["num_threads"] for each in threadpool_info()) <= share


def check_a_waiting_rank_leaves_its_core_free(world):
    with patch.object(time, "sleep", wraps=time.sleep) as sleep:
        time.sleep(0.2 * (world.rank == 0))
        naps = world.sum(0) + sleep.call_count - 1
    assert world.sum(naps) > 0


def check_the_gradient_is_that_of_one_process(world):
    capsnet.random.seed(world.rank)
    net, alone = Branches(), Branches()
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), *SGD, distributed=True)
    alone.set_parameters(values_of(net))
    reference, rng = gluon.Trainer(alone.collect_params(), *SGD), np.random.default_rng(0)
    for count, has_rare in [(7, True), (1, True), (5, False), (2, True)]:
        x, rows = nd.array(rng.normal(size=(count, 2, 3, 3))), world.share(count)
        for model, stepper, mine in [(net, trainer, rows), (alone, reference, slice(0, count))]:
            if size := mine.stop - mine.start:
                with autograd.record():
                    loss = model(x[mine], has_rare and mine.stop == count)
                loss.backward()
            stepper.step(size, ignore_stale_grad=True)
        for path, wanted in alone.params_by_path().items():
            got, rounding = net.params_by_path()[path], 3e-3 if path == "half" else 1e-4
            pairs = [(got.data(), wanted.data())]
            pairs += [(got.grad(), wanted.grad())] * (has_rare or "rare" not in path)
            for ours, theirs in pairs:
                error = np.abs(ours.asnumpy() - theirs.asnumpy()).max()
                assert error <= rounding * np.abs(theirs.asnumpy()).max() + 1e-7, path
    assert_same_on_all_ranks(values_of(net))
    updates = trainer.get_state()
    assert {n: v for n, v in reference.get_state().items() if "update" in n}.items() <= {
        name: value for name, value in updates.items() if "update" in name
    }.items()


def check_gradients_travel_in_a_buffer_for_each_dtype(world):
    net = Branches()
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", distributed=True)
    with patch.object(world, "_add_up", wraps=world._add_up) as add_up:
        trainer.step(1, ignore_stale_grad=True)
    sent = [(call.args[0].dtype.name, call.args[0].size) for call in add_up.call_args_list]
    assert sent == [("float64", 1 + 9), ("float32", 27 + 26 + 4 + 2), ("float64", 26)]
    assert _buffers.is_cuda_aware(world._mpi) is False


def check_deferred_shapes(world):
    """Ranks with other first weights sit the step out, and one that has none takes them."""
    capsnet.random.seed(world.rank)
    everywhere, on_last = nn.Dense(1, use_bias=False), nn.Dense(2)
    net = nn.Sequential()
    net.add(everywhere, on_last)
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1}, distributed=True)
    with autograd.record():
        loss = everywhere(nd.ones((2, 3)) * (world.rank + 1))
    loss.backward()
    before = world._gather(everywhere.weight.data().asnumpy().tolist())[0]
    trainer.step(2, ignore_stale_grad=True)
    np.testing.assert_allclose(everywhere.weight.data().asnumpy(), np.array(before) - 1, 1e-6)
    if is_last := world.rank == world.size - 1:
        with autograd.record():
            loss = on_last(nd.ones((1, 4)))
        loss.backward()
    trainer.step(int(is_last), ignore_stale_grad=True)
    np.testing.assert_equal(on_last.weight.grad().asnumpy(), np.ones((2, 4)))
    assert_same_on_all_ranks(values_of(net))


def check_a_nan_on_one_rank_holds_all_back(world):
    net = nn.Dense(2, in_units=3)
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "adam", skip_nonfinite=True, distributed=True)
    before = values_of(net)
    with autograd.record():
        loss = net(nd.ones((1, 3)) * (np.nan if world.rank == 1 else 1))
    loss.backward()
    trainer.step(1)
    assert trainer.skipped_steps.asscalar() == 1
    np.testing.assert_equal(values_of(net), before)


def check_gradients_can_be_changed_between_their_sum_and_the_update(world):
    weight = gluon.Parameter("weight", shape=1, init="zeros")
    weight.initialize()
    trainer = gluon.Trainer([weight], "nag", {"learning_rate": 1}, distributed=True)
    for _ in range(2):
        with autograd.record():
            loss = weight.data() * 3
        loss.backward()
        trainer.allreduce_grads()
        assert float(weight.grad()) == 3 * world.size
        weight.grad()[:] *= 4
        trainer.update(2)
    assert float(weight.data()) == pytest.approx(-12)
    with pytest.raises(ValueError, match="SGLD cannot be distributed"):
        gluon.Trainer([weight], "sgld", distributed=True)


def check_ranks_that_differ_are_told(world):
    is_odd = world.rank == 1
    for net in (
        nn.Dense(2, in_units=3 + is_odd),
        nn.Dense(2, in_units=3, use_bias=is_odd),
        nn.Dense(2, in_units=3, dtype="float64" if is_odd else "float32"),
    ):
        net.initialize()
        with pytest.raises(ValueError, match="same net on every rank"):
            gluon.Trainer(net.collect_params(), "sgd", distributed=True)
    with pytest.raises(RunError, match="out of step"):
        world.sum([1] * (1 + is_odd))


def check_the_manuals_loop(world):
    names = executed(blocks("parallel.md", "python")[0])
    assert names["mean_loss"] < 0.01
    assert_same_on_all_ranks(values_of(names["net"]))
