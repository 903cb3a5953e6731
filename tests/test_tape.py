import gc
import weakref

import numpy as np
import pytest

from capsnet import autograd, gluon, nd
from capsnet._tape import Leaf, Node, fork, walk

ONES = np.ones(2)


def gradients(head, **options):
    return dict(walk([head], [ONES], retain=False, **options))


def test_a_deep_graph_needs_no_recursion():
    node = leaf = Leaf(ONES)
    for _ in range(20_000):
        node = Node(ONES, [node], lambda g, needs: (g,))
    assert dict(walk([node], [ONES], retain=True))[leaf] is ONES


def test_each_pullback_runs_once_however_many_paths_lead_to_it():
    calls = []
    node = leaf = Leaf(ONES)
    for _ in range(40):
        node = Node(ONES, [node, node], lambda g, needs: calls.append(g) or (g, g))
    assert gradients(node)[leaf].tolist() == [2**40] * 2
    assert len(calls) == 40


def test_sums_never_go_into_a_buffer_that_an_op_returned():
    shared = np.ones(2)
    shared.flags.writeable = False
    a, b = Leaf(ONES), Leaf(ONES)
    found = gradients(Node(ONES, [a, b, a, a], lambda g, needs: [shared] * 4))
    assert (found[a].tolist(), found[b].tolist()) == ([3, 3], [1, 1])


def test_broadcast_axes_are_summed():
    leaf = Leaf(np.ones((3, 1)))
    found = gradients(Node(ONES, [leaf], lambda g, needs: [np.ones((2, 3, 5))]))
    assert found[leaf].tolist() == [[10]] * 3


@pytest.mark.parametrize(("only_b", "expected"), [(False, [True, False, True]), (True, [0, 0, 1])])
def test_an_op_is_told_which_gradients_are_needed(only_b, expected):
    told, a, b = [], Leaf(ONES), Leaf(ONES)
    head = Node(ONES, [a, None, b], lambda g, needs: told.extend(needs) or (g, g, g))
    gradients(head, targets={b} if only_b else None)
    assert told == expected


def test_an_op_with_several_results_gets_all_their_gradients_at_once():
    seen = []
    first, _, third = fork([ONES] * 3, [Leaf(ONES)], lambda gs, needs: seen.append(gs) or [ONES])
    gradients(Node(ONES, [first, third, third], lambda g, needs: (g, g, g)))
    assert [[g if g is None else g.tolist() for g in gs] for gs in seen] == [[[1, 1], None, [2, 2]]]


def test_closures_and_gradients_are_freed_during_the_walk():
    watched, alive = [], []

    def layer(parent):
        saved = np.ones(2)

        def pullback(g, needs):
            alive.append(sum(ref() is not None for ref in watched))
            watched.extend([weakref.ref(saved), weakref.ref(g)])
            return (g * saved,)

        return Node(ONES, [parent], pullback)

    head = Leaf(ONES)
    for _ in range(5):
        head = layer(head)
    gradients(head)
    assert alive == [0, 1, 1, 1, 1]  # the caller still holds the head's gradient


class Doubling(autograd.Function):
    def forward(self, x):
        y = 2 * x
        self.save_for_backward(x, y)
        return y

    def backward(self, g):
        return 2 * g


@pytest.mark.parametrize("backward", [True, False])
def test_a_step_leaves_nothing_for_the_cycle_collector(backward):
    nn = gluon.nn
    net = nn.Sequential()
    net.add(nn.Conv2D(2, 2), nn.BatchNorm(), nn.MaxPool2D(), nn.Dropout(0.1), nn.Dense(4))
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"clip_global_norm": 1})

    def step():
        with autograd.record():
            a, b = Doubling()(net(nd.ones((2, 1, 5, 5)))).split(2)
            loss = gluon.loss.SoftmaxCELoss()(nd.squash(a * b), nd.zeros(2))
        if backward:
            loss.backward()
            trainer.step(2)

    step()
    while gc.collect():  # finalizers can keep other tests' garbage through one pass
        pass
    gc.disable()
    try:
        step()
        assert gc.collect() == 0
    finally:
        gc.enable()
