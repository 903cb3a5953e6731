import numpy as np
import pytest
from scipy.signal import convolve2d, correlate2d

from capsnet import InputError, gluon, nd
from capsnet.gluon import nn
from tests.formats.test_mxnet import REAL
from tests.manual import blocks, executed


def real_net(prefix=None):
    """The net whose weights MXNet saved in the files of `REAL`."""
    net = nn.HybridSequential(prefix)
    with net.name_scope():
        net.add(nn.Conv2D(4, 3, activation="relu"), nn.BatchNorm(), nn.Dense(10))
    return net


def assert_gives_mxnets_outputs(net, tolerance=1e-5):
    with np.load(REAL / "gluon_io.npz") as io:
        np.testing.assert_allclose(net(nd.array(io["x"])).asnumpy(), io["y"], atol=tolerance)


def values(net):
    return {path: p.data().asnumpy().tolist() for path, p in net.params_by_path().items()}


@pytest.mark.parametrize("prefix", ["net_", None, ""])
@pytest.mark.parametrize("name", ["float32.params", "float32.npz", "collect.params"])
def test_mxnets_weights_give_mxnets_outputs(name, prefix):
    net = real_net(prefix)
    if prefix == "" and name == "collect.params":
        # Outside a scope, layers are numbered by all that the program has made.
        old = "net_conv0", "net_batchnorm0", "net_dense0"
        net.load_parameters(REAL / f"gluon_{name}", rename=dict(zip(old, "012", strict=True)))
    else:
        net.load_parameters(REAL / f"gluon_{name}")
    assert_gives_mxnets_outputs(net)


def test_an_exported_models_weights_load_both_ways():
    block, by_name = real_net(), real_net("net_")
    block.load_parameters(REAL / "gluon_export-0000.params")
    by_name.collect_params().load(REAL / "gluon_export-0000.params")
    assert_gives_mxnets_outputs(block)
    assert values(by_name) == values(block)


def test_we_write_the_bytes_that_mxnet_writes(tmp_path):
    net = real_net("net_")
    net.load_parameters(REAL / "gluon_float32.npz")
    net.save_parameters(tmp_path / "paths")
    net.collect_params().save(tmp_path / "names")
    assert (tmp_path / "paths").read_bytes() == (REAL / "gluon_float32.params").read_bytes()
    assert (tmp_path / "names").read_bytes() == (REAL / "gluon_collect.params").read_bytes()


def test_a_dicts_prefix_is_stripped_and_restored(tmp_path):
    net, other = real_net("net_"), real_net("other_")
    net.load_parameters(REAL / "gluon_float32.params")
    net.collect_params().save(tmp_path / "w", strip_prefix="net_")
    with pytest.raises(InputError, match=r"Missing: other_conv0_weight;.* Extra: conv0_weight;"):
        other.collect_params().load(tmp_path / "w")
    other.collect_params().load(tmp_path / "w", restore_prefix="other_")
    assert values(other) == values(net)
    with pytest.raises(ValueError, match="start with 'x'"):
        net.collect_params().save(tmp_path / "w", strip_prefix="x")


def test_the_nets_dtype_wins_unless_the_files_is_asked_for():
    net = real_net()
    net.load_parameters(REAL / "gluon_float16.params")
    assert_gives_mxnets_outputs(net, tolerance=0.02)
    net.load_parameters(REAL / "gluon_float16.params", cast_dtype=True, dtype_source="saved")
    assert (net[0].weight.dtype, net[1].gamma.dtype) == (np.float16, np.float32)


class Two(gluon.Block):
    def __init__(self, body, outputs):
        super().__init__()
        layers = nn.Sequential()
        layers.add(*(nn.Dense(2, in_units=2) for _ in range(11)))
        setattr(self, body, layers)
        self.head = nn.Dense(outputs, in_units=2)
        self.initialize()


@pytest.fixture
def source(tmp_path):
    net = Two("features", 3)
    net.file = tmp_path / "w.params"
    net.save_parameters(net.file)
    return net


@pytest.mark.parametrize("dot", ["", "."])
def test_a_part_is_loaded_by_prefix_under_another_name(source, dot):
    net, part = Two("body", 5), Two("body", 5).body
    head = values(net.head)
    net.load_parameters(source.file, prefix="features" + dot, rename={"features" + dot: "body"})
    part.load_parameters(source.file, prefix="features" + dot, rename={"features": ""})
    assert values(net.body) == values(part) == values(source.features)
    assert values(net.head) == head


def test_a_prefix_is_whole_steps_of_a_path(source):
    net = Two("features", 3)
    before = values(net)
    net.load_parameters(source.file, prefix=["features.1", "head"])
    changed = [path for path, value in values(net).items() if value != before[path]]
    assert changed == ["features.1.weight", "head.weight"]


def test_the_longest_renaming_wins_and_layers_can_swap(source):
    net = Two("body", 3)
    rename = {"features": "body", "features.0": "body.1", "features.1": "body.0"}
    net.load_parameters(source.file, rename=rename)
    expected = [values(source.features[n]) for n in (1, 0, *range(2, 11))]
    assert [values(layer) for layer in net.body] == expected


@pytest.mark.parametrize(
    ("options", "report"),
    [
        ({}, r"Missing: body.0.weight;.* Extra: features.0.weight;.* head.bias is \(3,\)"),
        ({"prefix": "feat"}, "no name in .* begins with 'feat'. Choose from: features.0, "),
        ({"rename": {"fetaures": "body"}}, "begins with 'fetaures'"),
        ({"rename": {"features.0": "head"}}, "features.0.weight and head.weight in .* both"),
        ({"prefix": "features.3"}, r"loaded. Extra: features.3.weight; features.3.bias\. To"),
        ({"prefix": "head", "rename": {"head": "body"}}, "Missing: body.0.weight"),
        ({"layout": "lasagne"}, "have names"),
    ],
    ids=range(7),
)
def test_a_mismatch_is_explained_and_changes_nothing(source, options, report):
    net = Two("body", 5)
    before = values(net)
    with pytest.raises(InputError, match=report):
        net.load_parameters(source.file, **options)
    assert values(net) == before


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = executed("\n".join(blocks("weights.md", "python")))
    assert values(names["outer"][0][:2]) == values(names["net"][:2])


# Lasagne


def lasagne_values():
    """Convolution, batch norm, transposed convolution, batch norm without β and γ, two dense."""
    shapes = [(3, 2, 2, 3), 3, 3, 3, 3, 3, (3, 1, 3, 2), 1, 1, (20, 4), 4, (4, 4), 4]
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    return [abs(array) + 0.5 if n in (5, 8) else array for n, array in enumerate(arrays)]


def lasagne_forward(image, arrays, flip_filters):
    """What Lasagne's documentation says that those layers compute."""
    w1, b1, beta, gamma, mean, inv_std, w2, mean2, inv_std2, w3, b3, w4, b4 = arrays
    forward, backward = (convolve2d, correlate2d)[:: 1 if flip_filters else -1]
    maps = [sum(forward(c, k, "valid") for c, k in zip(image, w, strict=True)) for w in w1]
    maps = ((np.stack(maps, -1) + b1 - mean) * gamma * inv_std + beta).transpose(2, 0, 1)
    large = sum(backward(c, k[0], "full") for c, k in zip(maps, w2, strict=True))
    return ((large.ravel() - mean2) * inv_std2 @ w3 + b3) @ w4 + b4


def lasagne_net():
    net = nn.Sequential()
    net.add(nn.Conv2D(3, (2, 3)), nn.BatchNorm(epsilon=0.1))
    net.add(nn.Conv2DTranspose(1, (3, 2), use_bias=False), nn.BatchNorm(center=False, scale=False))
    net.add(nn.Dense(4), nn.Dense(4))
    return net


IMAGE = np.random.default_rng(1).normal(size=(2, 4, 5))


@pytest.mark.parametrize("flip_filters", [True, False])
def test_lasagnes_list_gives_lasagnes_outputs_and_is_written_again(tmp_path, flip_filters):
    arrays, net = lasagne_values(), lasagne_net()
    # In the order of text, arr_10 comes before arr_2.
    np.savez(tmp_path / "w.npz", **dict(sorted((f"arr_{n}", a) for n, a in enumerate(arrays))))
    net.load_parameters(tmp_path / "w.npz", flip_filters=flip_filters)
    expected = lasagne_forward(IMAGE, arrays, flip_filters)
    np.testing.assert_allclose(net(nd.array(IMAGE[None])).asnumpy()[0], expected, rtol=1e-4)
    net.save_parameters(tmp_path / "ours.npz", layout="lasagne", flip_filters=flip_filters)
    with np.load(tmp_path / "ours.npz") as ours:
        assert len(ours) == len(arrays)
        for n, array in enumerate(arrays):
            np.testing.assert_allclose(ours[f"arr_{n}"], array, rtol=1e-6, strict=True)


def test_a_list_in_our_own_layout_is_known_by_its_shapes(tmp_path, source):
    np.savez(tmp_path / "w.npz", *(p.data().asnumpy() for p in source.collect_params().values()))
    net, square = Two("features", 3), Two("features", 3).features
    net.load_parameters(tmp_path / "w.npz")
    square.load_parameters(tmp_path / "w.npz", ignore_extra=True, layout="gluon")
    assert (values(net), values(square)) == (values(source), values(source.features))
    with pytest.raises(InputError, match=r"Misshapen: head.weight is \(2, 3\)"):
        net.load_parameters(tmp_path / "w.npz", layout="lasagne")


def test_a_list_of_another_length_is_reported_and_a_part_of_it_loads(tmp_path):
    arrays, net = lasagne_values(), lasagne_net()
    np.savez(tmp_path / "short.npz", *arrays[:-2])
    np.savez(tmp_path / "long.npz", *arrays, arrays[0])
    with pytest.raises(InputError, match=r"Missing: 5.weight; 5.bias\."):
        net.load_parameters(tmp_path / "short.npz")
    with pytest.raises(InputError, match=r"Extra: arr_13\."):
        net.load_parameters(tmp_path / "long.npz")
    net.load_parameters(tmp_path / "long.npz", prefix="4")
    assert values(net[4]) == {"weight": arrays[9].T.tolist(), "bias": arrays[10].tolist()}
    assert net[0].weight.shape == (3, 0, 2, 3)


@pytest.mark.parametrize(
    ("bidirectional", "name"),
    [(False, "0._unfused.1.h2h_bias"), (True, "0._unfused.1.r_cell.h2h_bias")],
)
def test_an_lstm_is_filed_under_mxnets_names(tmp_path, bidirectional, name):
    net, other = nn.Sequential(), nn.Sequential()
    for each in (net, other):
        each.add(gluon.rnn.LSTM(2, 2, bidirectional=bidirectional, input_size=3))
        each.initialize()
    net.save_parameters(tmp_path / "w")
    other.load_parameters(tmp_path / "w")
    assert list(nd.load(tmp_path / "w"))[-1] == name
    assert values(other) == values(net)


def test_lasagnes_one_dimensional_kernels_are_flipped_too(tmp_path):
    np.savez(tmp_path / "w.npz", np.array([[[1.0, 2, 3]]]))
    layer = nn.Conv1D(1, 3, use_bias=False)
    layer.load_parameters(tmp_path / "w.npz")
    assert layer.weight.data().asnumpy().tolist() == [[[3, 2, 1]]]
