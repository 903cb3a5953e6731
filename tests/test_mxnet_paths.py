"""The ways in which Gluon programs import MXNet and choose a device, and what they are refused."""

import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import capsnet as mx
from capsnet import nd


def test_long_names_are_the_same_modules_even_when_imported_first():
    program = """
import capsnet.ndarray as F
from capsnet.ndarray import zeros
from capsnet.initializer import Xavier
from capsnet.ndarray.ndarray import NDArray
from capsnet import img, image, init, initializer, nd, ndarray
assert img is image
assert F is nd is ndarray and initializer is init and NDArray is nd.ndarray.NDArray
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_exported_name_loads():
    members = dict(inspect.getmembers(mx))
    assert set(mx.__all__) <= set(members)
    assert (members["Run"].__name__, members["Spec"].__name__) == ("Run", "Spec")


def test_a_missing_gpu_raises_what_gluon_programs_catch():
    with pytest.raises(mx.base.MXNetError, match=r"cannot use gpu\(99\)"):
        nd.zeros((1,), ctx=mx.gpu(99))
    assert mx.MXNetError is mx.base.MXNetError
    assert list(mx.test_utils.list_gpus()) == list(range(mx.context.num_gpus()))


def test_get_mnist_gives_scaled_planes(tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    (folder := tmp_path / "datasets" / "mnist").mkdir(parents=True)
    images = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)
    labels = np.array([7, 0, 9], np.uint8)
    for prefix, rows in (("train", slice(2)), ("t10k", slice(2, 3))):
        for kind, array in (("images", images[rows]), ("labels", labels[rows])):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            path = folder / f"{prefix}-{kind}-idx{array.ndim}-ubyte"
            path.write_bytes(header + array.tobytes())
    mnist = mx.test_utils.get_mnist()
    assert (mnist["train_label"].tolist(), mnist["test_label"].tolist()) == ([7, 0], [9])
    expected = images[2:, None].astype(np.float32) / 255
    np.testing.assert_array_equal(mnist["test_data"], expected, strict=True)


def test_device_scopes_nest_and_hold_for_one_thread():
    with mx.Context(mx.gpu(99)) as outer, ThreadPoolExecutor(1) as pool:
        with mx.Context("cpu", 1):
            assert nd.ones(1).ctx == mx.current_context() == mx.cpu()
        assert mx.current_context() == outer
        assert (outer.device_type, outer.device_id) == ("gpu", 99)
        assert pool.submit(mx.current_context).result() == mx.cpu()
    with pytest.raises(mx.MXNetError), mx.gpu(99):
        nd.ones(1)
    assert mx.current_context() == mx.cpu()


@pytest.mark.parametrize(
    ("package", "name", "advice"),
    [
        ("capsnet", "sym", "no symbols. Write a gluon.HybridBlock"),
        ("capsnet", "symbol", "no symbols"),
        ("capsnet", "kv", "no KVStore"),
        ("capsnet", "kvstore", "no KVStore"),
        ("capsnet", "mod", "no Module API"),
        ("capsnet", "np", "no np or npx dialect. Use nd"),
        ("capsnet", "npx", "no np or npx dialect"),
        ("capsnet.nd", "sparse", "no sparse arrays"),
        ("capsnet.ndarray", "sparse", "no sparse arrays"),
        ("capsnet.nd", "convolution_v1", "The nearest is Convolution"),
    ],
)
def test_every_way_to_ask_for_what_is_missing_gets_advice(package, name, advice):
    for statement in (f"from {package} import {name}", f"import {package}.{name}"):
        with pytest.raises(ImportError, match=advice):
            exec(statement)
    with pytest.raises(AttributeError, match=advice):
        getattr(sys.modules[package], name)


def test_other_missing_names_fail_as_usual():
    assert not hasattr(nd, "__wrapped__")
    with pytest.raises(AttributeError, match=r"no attribute 'qqq'$"):
        _ = nd.qqq
    for module in ("capsnet.qqq", "json.sym"):
        with pytest.raises(ModuleNotFoundError, match=f"No module named '{module}'"):
            __import__(module)


@pytest.mark.parametrize(
    "action",
    [
        lambda x: x.tostype("csr"),
        lambda x: x.attach_grad(stype="row_sparse"),
        lambda x: nd.zeros(2, stype="csr"),
        lambda x: nd.empty(2, stype="csr"),
        lambda x: nd.Embedding(x, x, sparse_grad=True),
    ],
)
def test_sparse_storage_is_refused(action):
    with pytest.raises(NotImplementedError, match="no sparse arrays"):
        action(nd.ones((2, 2)))
