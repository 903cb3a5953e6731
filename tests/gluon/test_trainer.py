from functools import partial

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.gluon import nn


class Own(mx.optimizer.Optimizer):
    """In MXNet's style, with a state that has other shapes than the weight."""

    def create_state(self, index, weight):
        return [None, (weight.copy(), nd.zeros(1, weight.context, weight.dtype))]

    def update(self, index, weight, grad, state):
        self._update_count(index)
        start, length = state[1]
        length += grad.norm() * self.rescale_grad / self._index_update_count[index]
        start += 0.1
        weight -= self._get_lr(index) * (grad * self.rescale_grad / length + 0.1 * start)


OPTIMIZERS = {
    "own": Own,
    **{name: getattr(mx.optimizer, name) for name in ("Adam", "Adamax", "Nadam", "AdaGrad")},
    **{
        name: getattr(mx.optimizer, name) for name in ("AdaDelta", "Ftrl", "FTML", "Signum", "SGLD")
    },
    "SGD": partial(mx.optimizer.SGD, 0.9),
    "NAG": partial(mx.optimizer.NAG, 0.9),
    "RMSProp": partial(mx.optimizer.RMSProp, centered=True),
}


def make_net():
    mx.random.seed(0)
    net = nn.Sequential()
    net.add(nn.Dense(3, "tanh"), nn.Dense(1))
    net.initialize(mx.init.Xavier())
    return net


def backward(block):
    with autograd.record():
        loss = nd.square(block(nd.arange(4).reshape(2, 2)) - 1)
    loss.backward()


def train(block, trainer, steps):
    for _ in range(steps):
        backward(block)
        trainer.step(2, ignore_stale_grad=True)


def values(net):
    return [p.data().asnumpy().tolist() for p in net.collect_params().values()]


def test_a_stale_gradient_stops_the_whole_step_unless_ignored():
    net = make_net()
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    train(net, trainer, 1)
    before = values(net)
    backward(net[0])
    with pytest.raises(RuntimeError, match=f"{net[1].weight.name}, {net[1].bias.name}.*ignore_st"):
        trainer.step(2)
    assert (values(net), trainer.optimizer.num_update) == (before, 1)
    trainer.step(2, ignore_stale_grad=True)
    assert [a == b for a, b in zip(values(net), before, strict=True)] == [False, False, True, True]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_saved_state_resumes_bit_for_bit(name, tmp_path):
    def start():
        net, scheduler = make_net(), mx.lr_scheduler.CosineScheduler(9, base_lr=0.1)
        return net, gluon.Trainer(net.collect_params(), OPTIMIZERS[name](lr_scheduler=scheduler))

    net, trainer = start()
    train(net[0], trainer, 2)  # so that the layers' update counts differ
    train(net, trainer, 2)
    net.save_parameters(tmp_path / "net")
    trainer.save_states(tmp_path / "state")
    mx.random.seed(1)
    train(net, trainer, 3)

    resumed, trainer = start()
    if name == "own":  # create_state needs the shapes
        resumed.load_parameters(tmp_path / "net")
    trainer.load_states(tmp_path / "state")
    resumed.load_parameters(tmp_path / "net")
    mx.random.seed(1)
    train(resumed, trainer, 3)
    assert values(resumed) == values(net)


def test_a_subclass_of_a_fused_optimiser_has_its_update_called():
    class Halved(mx.optimizer.Adam):
        def _get_lr(self, index):
            return super()._get_lr(index) / 2

    nets = []
    for optimizer in (Halved(0.2, wd=0.1), mx.optimizer.Adam(0.1, wd=0.1)):
        nets.append(net := make_net())
        train(net, gluon.Trainer(net.collect_params(), optimizer), 3)
        assert (optimizer.rescale_grad, optimizer.num_update) == (1, 3)
    assert values(nets[0]) == values(nets[1])


@pytest.mark.parametrize("name", list(OPTIMIZERS)[1:])
def test_zero_gradients_and_a_rate_of_zero_leave_the_weights_finite(name):
    weight = gluon.Parameter("weight", shape=(2, 3), init="ones", order=(1, 0))
    weight.initialize()
    trainer = gluon.Trainer([weight], OPTIMIZERS[name](lr_scheduler=lambda update: update % 2))
    for _ in range(3):
        with autograd.record():
            loss = weight.data() * nd.array([0, 1e-30, 1e3])
        loss.backward()
        trainer.step(1)
        assert np.isfinite(weight.data().asnumpy()).all()


def test_langevin_noise_has_the_rate_as_its_variance():
    mx.random.seed(0)
    weight = nd.zeros(10_000)
    mx.optimizer.SGLD(learning_rate=0.04).update(0, weight, nd.zeros(10_000), None)
    assert weight.asnumpy().std() == pytest.approx(0.2, rel=0.03)


def test_states_that_cannot_be_kept_are_refused():
    class Counting(Own):
        def create_state(self, index, weight):
            return [0]

    net = make_net()
    with pytest.raises(TypeError, match=r"create_state must return.*Got int"):
        train(net, gluon.Trainer(net.collect_params(), Counting()), 1)
    with pytest.raises(ValueError, match="float16"):
        mx.optimizer.SGD(multi_precision=True).create_state(0, nd.ones(1, dtype="float16"))


def test_splits_that_cannot_be_made_are_refused():
    with pytest.raises(ValueError, match="even_split=False"):
        gluon.utils.split_data(nd.ones(3), 2)
    with pytest.raises(ValueError, match="list of one or more devices"):
        gluon.utils.split_and_load(nd.ones(3), mx.cpu())


def test_state_is_named_by_path_and_is_a_copy():
    layer = make_net()[0]
    trainer = gluon.Trainer(layer.params_by_path(), "adam")
    assert list(trainer.get_state()) == ["num_update", "weight.updates", "bias.updates"]
    train(layer, trainer, 1)
    state = trainer.get_state()
    mean = state["weight.mean"].tolist()
    trainer.set_state(state)
    train(layer, trainer, 1)
    assert state["weight.mean"].tolist() == mean != trainer.get_state()["weight.mean"].tolist()


def test_state_that_does_not_fit_is_listed_and_ignored():
    layer = make_net()[0]
    trainer = gluon.Trainer(layer.params_by_path(), "adam")
    train(layer, trainer, 1)
    state = trainer.get_state() | {"num_update": 0.5, "weight.var": np.zeros(1)}
    state["bias.velocity"] = state.pop("bias.mean")
    report = r"Missing: bias.mean\. Extra: bias.velocity\. .*num_update is not a count; weight.var"
    with pytest.raises(mx.InputError, match=report):
        trainer.set_state(state)
    assert trainer.optimizer.num_update == 1


@pytest.mark.parametrize(("size", "length"), [(0.1, 0.25), (10, 2), (1e30, 2)])
@pytest.mark.parametrize("name", ["sgd", "nag"])
def test_clipping_by_global_norm_keeps_the_direction_and_the_gradients(name, size, length):
    params = [gluon.Parameter(name, shape=1, init="zeros") for name in "ab"]
    for parameter in params:
        parameter.initialize()
    with autograd.record():
        loss = size * (3 * params[0].data() + 4 * params[1].data())
    loss.backward()
    gluon.Trainer(params, name, {"learning_rate": 1, "clip_global_norm": 2}).step(2)
    assert [float(p.data()) for p in params] == pytest.approx([-0.6 * length, -0.8 * length])
    assert float(params[0].grad()) == pytest.approx(3 * size)


def test_clip_global_norm_on_large_and_on_broken_arrays():
    large = nd.ones((1000, 1000)).T
    assert float(gluon.utils.clip_global_norm([large], 10, check_isfinite=False)) == 1000
    assert float(large[0, 0]) == pytest.approx(0.01)
    with pytest.warns(UserWarning, match="not clipped"):
        assert np.isnan(gluon.utils.clip_global_norm([large, nd.array([np.nan])], 1))
    assert float(large[0, 0]) == pytest.approx(0.01)


def test_the_rate_can_be_set_unless_it_is_scheduled():
    net = make_net()
    trainer = gluon.Trainer(net.collect_params(), mx.optimizer.SGD())
    train(net, trainer, 1)
    before = values(net)
    trainer.set_learning_rate(0)
    train(net, trainer, 1)
    assert values(net) == before
    with pytest.raises(RuntimeError, match="lr_scheduler"):
        gluon.Trainer([], "sgd", {"lr_scheduler": lambda update: 1}).set_learning_rate(1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([], "lars"), ValueError, "one of adadelta, adagrad, adam,"),
        (([], "sgd", {"lr": 1}), TypeError, "learning_rate"),
        (([], "adam", {"momentum": 1}), TypeError, "momentum"),
        (([], "adam", {"learning_rate": np.nan}), ValueError, "learning_rate"),
        (([], "adam", {"beta2": 1}), ValueError, "beta2"),
        (([], "sgd", {"clip_gradient": 0}), ValueError, "clip_gradient"),
        (([], "signum", {"momentum": 0, "wd_lh": 1}), ValueError, "needs momentum"),
        (([], "sgd", None, "dist_sync"), ValueError, "no KVStore.*distributed=True"),
        (([], mx.optimizer.SGD(), {"wd": 1}), ValueError, "optimizer_params"),
        ((nn.Dense(1), "sgd"), TypeError, "collect_params"),
        (([nd.ones(1)], "sgd"), TypeError, "Parameter, got NDArray"),
    ],
)
def test_bad_options_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        gluon.Trainer(*arguments)


@pytest.mark.parametrize("clipping", [{}, {"clip_global_norm": 1, "clip_gradient": 1}])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["Adam", "SGD", "RMSProp", "own"])
def test_a_gradient_that_is_not_finite_can_hold_back_the_step(name, bad, clipping):
    def arrays():
        moments = [array.tolist() for array in trainer.get_state().values() if array.ndim]
        return values(net) + moments

    net = make_net()
    trainer = gluon.Trainer(net.collect_params(), OPTIMIZERS[name](**clipping), skip_nonfinite=True)
    train(net, trainer, 1)
    before, none = arrays(), trainer.skipped_steps
    backward(net)
    net[1].bias.grad()[0] = bad
    trainer.step(2)
    assert arrays() == before
    train(net, trainer, 1)
    assert all(a != b for a, b in zip(arrays(), before, strict=True))
    assert (int(none), int(trainer.skipped_steps), trainer.optimizer.num_update) == (0, 1, 3)


@pytest.mark.parametrize(("value", "skipped"), [(1, 0), (3e38, 0), (np.inf, 1), (np.nan, 1)])
def test_one_value_in_a_large_gradient_decides_whether_the_step_is_skipped(value, skipped):
    weight = gluon.Parameter("weight", shape=(70, 71), init="zeros", order=(1, 0))
    weight.initialize()
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 0.5}, skip_nonfinite=True)
    slope = np.ones(weight.shape, np.float32)
    slope[69, 3] = value
    with autograd.record():
        copy = weight.data() + 0
    copy.backward(nd.array(slope))
    trainer.step(1)
    assert trainer.skipped_steps.asscalar() == skipped
    np.testing.assert_array_equal(weight.data().asnumpy(), 0 if skipped else -slope / 2)
