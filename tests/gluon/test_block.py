import copy
import os

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.gluon import nn

X = nd.arange(6).reshape(2, 3)


class Gain(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.gain = gluon.Parameter("gain", shape=0, init="ones", allow_deferred_init=True)

    def infer_shape(self, x):
        self.gain.shape = x.shape[1]

    def hybrid_forward(self, F, x, gain):
        return F.broadcast_mul(x, gain)


class Net(gluon.Block):
    def __init__(self, width=4):
        super().__init__()
        self.layers = []
        self.layers += [Gain(), nn.Dense(width), Gain()]
        self.heads = {"norm": nn.BatchNorm(scale=False)}
        self.heads["norm"].owner = self
        self.params.get_constant("offset", [0.5])

    def forward(self, x):
        for layer in [*self.layers, *self.heads.values()]:
            x = layer(x)
        return x + self.params.get("offset").data()


def values(net):
    return {path: p.data().asnumpy().tolist() for path, p in net.params_by_path().items()}


@pytest.fixture
def net():
    net = Net()
    net.initialize()
    net.hybridize()
    with autograd.train_mode():
        net(X)
    return net


def test_containers_and_bare_parameters_are_found(net):
    norm = [f"heads.norm.{name}" for name in ("gamma", "beta", "running_mean", "running_var")]
    layers = [f"layers.{name}" for name in ("0.gain", "1.weight", "1.bias", "2.gain")]
    assert list(net.params_by_path()) == ["offset", *layers, *norm]
    assert list(net.collect_params().values()) == list(net.params_by_path().values())
    assert "(layers.1): Dense(3 -> 4, linear)" in repr(net)


def test_apply_visits_children_first_and_each_once(net):
    seen = []
    assert net.apply(seen.append) is net
    assert seen == [*net.layers, net.heads["norm"], net]


def test_repr_uses_a_childs_own_and_stops_at_a_link_back(net):
    net.layers.append(type("Own", (gluon.Block,), {"__repr__": lambda self: "mine"})())
    assert "(layers.3): mine\n" in repr(net)
    assert "(owner): ...\n" in repr(net)


def test_summary_counts_a_shared_parameter_once_and_leaves_no_hooks(capsys):
    net, shared = nn.Sequential(), nn.Dense(3)
    net.add(shared, nn.BatchNorm(), shared, nn.Lambda(lambda x: (x, [x[0], None])))
    net.initialize()
    with pytest.raises(TypeError):
        net.summary(None, None)
    net.summary(X)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[6:8] == ["Dense-3 (2, 3) 12", "Lambda-4 (2, 3), [(3,), NoneType] 0"]
    assert lines[9:12] == ["Total params: 24", "Trainable params: 18", "Non-trainable params: 6"]
    assert not shared._forward_hooks


def test_a_child_that_is_replaced_or_deleted_is_gone():
    net = gluon.Block()
    net.a, net.b, net.c = nn.Dense(1), nn.Dense(1), nn.Dense(1, use_bias=False)
    net.a = None
    del net.b
    assert list(net.params_by_path()) == ["c.weight"]


def test_a_hook_may_detach_itself():
    layer, calls = nn.Flatten(), []
    once = layer.register_forward_hook(lambda *_: (calls.append("once"), once.detach()))
    layer.register_forward_hook(lambda *_: calls.append("always"))
    layer(layer(X))
    assert calls == ["once", "always", "always"]


def test_the_older_names_save_and_load(net, tmp_path):
    net.save_params(tmp_path / "w")
    other = Net()
    other.load_params(tmp_path / "w", ctx=[mx.cpu()])
    assert (values(other), other.collect_params().list_ctx()) == (values(net), [mx.cpu()])


@pytest.mark.parametrize(
    ("action", "error", "remedy"),
    [
        (lambda: nn.Dense(1).export("net"), NotImplementedError, "save_parameters"),
        (lambda: gluon.SymbolBlock, AttributeError, "no symbols.*load_parameters"),
        (lambda: nn.Embedding(2, 2, sparse_grad=True), NotImplementedError, "Leave sparse_grad"),
        (lambda: gluon.Parameter("w", grad_stype="row_sparse"), NotImplementedError, "Use dense"),
        (lambda: nn.Dense(1).initialize(ctx=[mx.cpu()] * 2), ValueError, "distributed=True"),
    ],
)
def test_what_is_left_out_says_what_to_do(action, error, remedy):
    with pytest.raises(error, match=remedy):
        action()


def test_a_deep_copy_trains_on_its_own(net):
    before, twin = values(net), copy.deepcopy(net)
    with autograd.record():
        loss = twin(X)[0]
    loss.backward()
    gluon.Trainer(twin.collect_params(), "sgd").step(1)
    assert values(net) == before != values(twin)


def test_a_shared_weight_gets_both_parts_of_its_gradient_and_one_update():
    net = nn.Sequential()
    first = nn.Dense(1, use_bias=False, weight_initializer=mx.init.Constant(3))
    net.add(first, nn.Dense(1, use_bias=False, params=first.params))
    net.initialize()
    with autograd.record():
        y = net(nd.ones((1, 1)))
    y.backward()
    gluon.Trainer(net.params_by_path(), "sgd", {"learning_rate": 0.25}).step(1)
    assert (float(y), float(first.weight.grad())) == (9, 6)
    assert values(net) == {"0.weight": [[1.5]], "1.weight": [[1.5]]}


def test_sequential_slices_share_their_layers():
    net = nn.HybridSequential()
    net.add(nn.Flatten(), nn.Dense(2), nn.Dense(5))
    net.initialize()
    assert (net[2](net[:2](X)) == net(X)).min()
    assert (len(net[1:]), net[-1]) == (2, list(net)[2])


def test_mistakes_in_building_a_net_are_named():
    class Forgetful(gluon.Block):
        def __init__(self):
            self.dense = nn.Dense(1)

    with pytest.raises(RuntimeError, match=r"must call super\(\).__init__"):
        Forgetful().initialize()
    with pytest.raises(TypeError, match=r"nn\.Lambda"):
        nn.Sequential().add(nd.relu)
    clash = nn.Sequential()
    clash.add(nn.Dense(1, prefix="a_"), nn.Dense(1, prefix="a_"))
    with pytest.raises(ValueError, match="two different parameters are called a_weight"):
        clash.collect_params()


def test_a_file_restores_a_net_that_has_never_run(net, tmp_path):
    net.save_parameters(tmp_path / "net.params")
    assert [path.name for path in tmp_path.iterdir()] == ["net.params"]
    other = Net()
    other.load_parameters(str(tmp_path / "net.params"))
    assert values(other) == values(net)
    assert (other(X) == net(X)).min()
    stored = nd.load(tmp_path / "net.params")
    assert {name: array.asnumpy().tolist() for name, array in stored.items()} == values(net)


def test_a_shared_weight_may_be_saved_once(tmp_path):
    def make():
        net, layer = nn.Sequential(), nn.Dense(3, in_units=3, use_bias=False)
        net.add(layer, layer)
        net.initialize()
        return net

    source, target = make(), make()
    source.save_parameters(tmp_path / "w", deduplicate=True)
    target.load_parameters(tmp_path / "w")
    assert list(nd.load(tmp_path / "w")) == ["0.weight"]
    assert values(target) == values(source)


def test_a_mismatch_lists_everything_and_changes_nothing(net):
    before = values(net)
    arrays = {path: np.zeros_like(value) for path, value in before.items()}
    arrays |= {"layers.1.bias": np.zeros(5), "spare": arrays.pop("offset")}
    report = r"Missing: offset\. Extra: spare\. Misshapen: layers.1.bias is \(5,\).* not \(4,\)"
    with pytest.raises(mx.InputError, match=report):
        net.set_parameters(arrays)
    assert values(net) == before
    del arrays["layers.1.bias"]
    net.set_parameters(arrays, allow_missing=True, ignore_extra=True)
    assert (values(net)["offset"], values(net)["layers.0.gain"]) == ([0.5], [0, 0, 0])
    assert net.layers[0].gain.data().dtype == np.float32


@pytest.mark.parametrize("name", ["w", "w.npz"])
def test_a_failed_save_keeps_the_old_file(net, tmp_path, monkeypatch, name):
    def full_disk(*arguments, **options):
        raise OSError("no space left")

    (tmp_path / name).write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        net.save_parameters(tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_bad_files_are_named(net, tmp_path):
    net.save_parameters(tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-30])
    (tmp_path / "text").write_text("hello")
    np.savez(tmp_path / "objects.npz", offset=np.array([None]))
    causes = {"cut": "cut off", "text": "not an MX", "objects.npz": "pickle", "no": "not exist"}
    for name, cause in causes.items():
        with pytest.raises(mx.InputError, match=cause):
            net.load_parameters(tmp_path / name)


class Deferring(gluon.HybridBlock):
    def __init__(self, compute, **shapes):
        super().__init__()
        self.compute = compute
        for name, shape in shapes.items():
            setattr(self, name, self.params.get(name, shape=shape, allow_deferred_init=True))

    def hybrid_forward(self, F, x, **arrays):
        return self.compute(F, x, **arrays)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("FullyConnected", {"num_hidden": 3}, [(3, 140), (3,)]),
        ("FullyConnected", {"num_hidden": 3, "flatten": False}, [(3, 7), (3,)]),
        ("Convolution", {"num_filter": 6, "kernel": (3, 1), "num_group": 2}, [(6, 2, 3, 1), (6,)]),
        (
            "Deconvolution",
            {"num_filter": 6, "kernel": (3, 1), "num_group": 2},
            [(4, 3, 3, 1), (6,)],
        ),
        ("LayerNorm", {"name": "norm"}, [(7,), (7,)]),
        ("InstanceNorm", {}, [(4,), (4,)]),
    ],
)
def test_layer_operators_supply_deferred_shapes(name, options, expected):
    def compute(F, x, a, b):
        return getattr(F, name)(x, a, b, **options) * a.sum()

    block, x = Deferring(compute, a=None, b=0), nd.sin(nd.arange(280)).reshape(2, 4, 5, 7)
    block.initialize()
    passes = []
    for _ in range(2):
        with autograd.record():
            y = block(x)
        y.backward()
        passes.append([array.asnumpy() for array in (y, block.a.grad(), block.b.grad())])
    assert [block.a.shape, block.b.shape] == expected
    np.testing.assert_equal(*passes)


def test_a_shape_that_nothing_supplies_names_the_remedy():
    block = Deferring(lambda F, x, gain: F.broadcast_mul(x, gain), gain=0)
    block.initialize()
    for action in (lambda: block(X), block.gain._finish_deferred_init):
        with pytest.raises(gluon.DeferredInitializationError, match=r"gain.*infer_shape"):
            action()
