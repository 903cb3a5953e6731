"""What NDArray does beyond MXNet, or otherwise, and what it refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import capsnet as mx
from capsnet import autograd, kernels, nd
from capsnet.nd import _array


@pytest.fixture
def x():
    return nd.arange(6).reshape(2, 3)


def test_one_element_converts_to_python_numbers():
    total = nd.array([1.5, 2]).sum()
    assert (total.shape, float(total), int(total), bool(total)) == ((1,), 3.5, 3, True)
    assert nd.array(3).shape == (1,)
    with pytest.raises(ValueError, match=r"one element, got shape \(2,\)"):
        bool(nd.ones(2))


def test_repr_shows_values_shape_and_device():
    assert repr(nd.ones((1, 2))) == "\n[[1. 1.]]\n<NDArray 1x2 @cpu(0)>"


def test_array_copies_and_the_constructor_shares():
    source = np.zeros(2, np.float32)
    copied, shared = nd.array(source), nd.NDArray(source)
    source[0] = 1
    assert (float(copied[0]), float(shared[0])) == (0, 1)


@pytest.mark.parametrize("order", "<>")
def test_an_array_from_a_file_loses_its_byte_order(order):
    source = np.array([[3, 4]], np.dtype("float32").newbyteorder(order))
    for x in (nd.array(source), nd.array(source, dtype=source.dtype)):
        assert x.raw.dtype.byteorder == "="
        assert_allclose(nd.squash(x).asnumpy(), [[15 / 26, 20 / 26]], rtol=1e-6)


def test_numpy_and_dlpack_share_memory_on_request(x):
    assert np.shares_memory(np.asarray(x), x.raw)
    assert not np.shares_memory(np.array(x), x.raw)
    assert np.asarray(x, dtype=np.float64).dtype == np.float64
    assert np.shares_memory(np.from_dlpack(x), x.raw)
    assert np.shares_memory(nd.from_dlpack(x.raw).raw, x.raw)


@pytest.mark.parametrize("number", [np.float64(2), np.int64(2), 2, 2.0])
def test_numbers_leave_the_dtype_alone(x, number):
    results = [x * number, number * x, number - x, x**number, nd.maximum(number, x), number < x]
    results += [nd.leaky_relu(x, number), x.clip(0, number), nd.softmax(x, temperature=number)]
    assert {y.dtype for y in results} == {np.float32}


@pytest.mark.parametrize(("a", "b"), [((3,), (3,)), ((2, 4, 3), (3, 5)), ((3,), (2, 3, 5))])
def test_the_matmul_operator_follows_numpy(a, b):
    a, b = nd.random.normal(shape=a), nd.random.normal(shape=b)
    expected = np.atleast_1d(a.asnumpy() @ b.asnumpy())
    assert_allclose((a @ b).asnumpy(), expected, atol=1e-5, equal_nan=False, strict=True)


def test_ops_keep_the_memory_layout():
    x = nd.NDArray(np.ones((4, 5, 2, 3), np.float32).transpose(2, 3, 0, 1))
    x.attach_grad()
    results = [x + 1, nd.relu(x), nd.sigmoid(x), x.copy(), nd.zeros_like(x), x.T.T, x.grad]
    assert {y.raw.strides for y in results} == {x.raw.strides}
    assert x.asnumpy().flags.c_contiguous


def test_transposing_a_recorded_result_copies_nothing(x):
    x.attach_grad()
    with autograd.record():
        y = x * 2
        assert np.shares_memory(y.T.raw, y.raw)
        assert not np.shares_memory(x.T.raw, x.raw)


def test_an_empty_batch_passes_through():
    x = nd.zeros((0, 3, 2))
    x.attach_grad()
    with autograd.record():
        y = nd.norm(nd.dot(x.reshape(0, -1), nd.ones((6, 4))).softmax(), axis=1)
    y.backward()
    assert (y.shape, x.grad.shape) == ((0,), (0, 3, 2))


def test_assignment_takes_lists_and_numpy_arrays(x):
    x[0] = [7, 8, 9]
    x[1, np.array([0.0, 2.0])] = np.array([1, 2])
    assert x.asnumpy().tolist() == [[7, 8, 9], [1, 4, 2]]


def test_sizes_and_axes_may_be_numpy_arrays(x):
    assert x.reshape(np.array([6, 1])).transpose(np.argsort([1, 0])).shape == (1, 6)


def test_topk_orders_unsigned_integers_and_ties():
    x = nd.array([0, 200, 3, 200], dtype="uint8")
    assert nd.topk(x, k=4).asnumpy().tolist() == [1, 3, 2, 0]


def test_routing_ops_give_what_the_kernels_give():
    u, weight = nd.random.normal(shape=(2, 5, 4)), nd.random.normal(shape=(5, 3, 2, 4))
    options = {"iterations": 2, "leaky": True, "detach": True, "return_couplings": True}
    (v, couplings), pullback = kernels.dynamic_routing.vjp(u.raw, weight.raw, **options)
    plain = nd.dynamic_routing(u, weight, **options)
    weight.attach_grad()
    with autograd.record():
        recorded = nd.dynamic_routing(u, weight, **options)
    recorded[0].backward(nd.array(v))
    ours = [*plain, *recorded, weight.grad]
    for got, expected in zip(ours, [v, couplings, v, couplings, pullback(v, None)[1]], strict=True):
        assert_allclose(got.asnumpy(), expected, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: x + x.astype("float64"), TypeError, "float32 and float64"),
        (lambda x: nd.concat(x, x.astype("int32")), TypeError, "float32 and int32"),
        (lambda x: x + x.asnumpy(), TypeError, "NDArray, got numpy.ndarray"),
        (lambda x: x.asnumpy() * x, TypeError, "NDArray, got numpy.ndarray"),
        (lambda x: nd.exp([1.0]), TypeError, "NDArray, got list"),
        (lambda x: nd.exp(1.0), TypeError, "exp needs an NDArray as its argument data"),
        (lambda x: x.astype("uint8") * 0.5, TypeError, "fraction 0.5"),
        (lambda x: x.astype("int32").exp(), TypeError, "floating-point array, got int32"),
        (lambda x: x.astype("int32").attach_grad(), TypeError, "floating-point"),
        (lambda x: nd.zeros(2, ctx="cpu"), TypeError, "expected a device"),
        (lambda x: x.astype(str), TypeError, "dtype"),
        (lambda x: x.attach_grad("sum"), ValueError, "'write', 'add' or 'null'"),
        (lambda x: x.reshape(4, -1), ValueError, r"shape \(2, 3\) to \(4, -1\)"),
        (lambda x: x.reshape(0, 0, 0), ValueError, "cannot reshape"),
        (lambda x: x.reshape(-4, 3, 2, -1), ValueError, "cannot reshape"),
        (lambda x: x.sum(axis=2), ValueError, "axis 2 is out of range"),
        (lambda x: x.transpose(0, 0), ValueError, "each of 2 axes once"),
        (lambda x: x.split(2), ValueError, "2 equal parts"),
        (lambda x: x.split(1, squeeze_axis=True), ValueError, "size 1"),
        (lambda x: nd.dot(x, x), ValueError, r"size 3 in \(2, 3\)"),
        (lambda x: nd.batch_dot(x, x.T), ValueError, "batches of matrices"),
        (lambda x: x.pick(nd.zeros(3)), ValueError, r"index of shape \(2,\)"),
        (lambda x: x.take(x, mode="raise"), ValueError, "'clip' or 'wrap'"),
        (lambda x: nd.topk(x, k=4), ValueError, "between 1 and 3"),
        (lambda x: x.norm(ord=3), ValueError, "1 or 2"),
        (lambda x: x.clip(1, 0), ValueError, "a_min <= a_max"),
        (lambda x: x.copyto(nd.zeros((2, 2, 3))), ValueError, "cannot copy"),
        (lambda x: x[0].__iadd__(x), ValueError, "cannot store"),
        (lambda x: x[2], IndexError, "out of bounds"),
        (lambda x: x[nd.array([2])], IndexError, "out of bounds"),
        (lambda x: x["a"], IndexError, "integers, slices or arrays"),
        (lambda x: nd.sum(axis=1, data=x.asnumpy()), TypeError, "NDArray, got numpy.ndarray"),
        (lambda x: nd.sum(x, axis=0, out=x), ValueError, r"cannot store a result of shape \(3,\)"),
        (lambda x: nd.cast(x + 1, "int32", out=x), TypeError, "int32 and float32"),
        (lambda x: nd.split(x, 3, out=x), TypeError, "takes one result"),
        (lambda x: x.reshape_like(x[0]), ValueError, r"\(2, 3\) to \(3,\)"),
        (lambda x: x.slice((0, 0), (1,)), ValueError, "of one length"),
        (lambda x: x.slice_like(x.T), ValueError, "cannot cut axis 0"),
        (lambda x: nd.gather_nd(x, x.T), ValueError, "at most 2 rows"),
        (lambda x: nd.broadcast_like(x, x, lhs_axes=0), ValueError, "together"),
        (lambda x: nd.smooth_l1(x, 0), ValueError, "other than 0"),
        (lambda x: nd.softmax_cross_entropy(x, x[:, 0]), ValueError, "from 0 to 2, got 3"),
        (lambda x: x.as_in_context(mx.gpu(99)), mx.InputError, r"cannot use gpu\(99\)"),
    ],
)
def test_bad_arguments_are_named(x, action, error, message):
    with pytest.raises(error, match=message):
        action(x)
    assert_array_equal(x.asnumpy(), [[0, 1, 2], [3, 4, 5]])


@pytest.mark.parametrize(
    "action",
    [nd.add, nd.dot, nd.concat, nd.pick, nd.NDArray.__getitem__, lambda a, b: nd.where(a, a, b)],
)
def test_mixing_devices_names_both(x, action, monkeypatch):
    class Elsewhere(np.ndarray):
        pass

    def context_of(raw):
        return mx.gpu(1) if isinstance(raw, Elsewhere) else mx.cpu()

    monkeypatch.setattr(_array, "context_of", context_of)
    with pytest.raises(ValueError, match=r"cpu\(0\) and gpu\(1\)"):
        action(x, nd.NDArray(x.raw.view(Elsewhere)))


@pytest.mark.parametrize(
    ("left", "right"),
    [((2, 3, 4, 5), (2, 2)), ((3,), (2, 1, 4)), ((2, 3), (5, 7)), ((0, 2), (2,)), ((2,), (3, 0))],
)
@pytest.mark.parametrize("order", "CF")
def test_kron_is_numpys(left, right, order):
    random = np.random.default_rng(0)
    a, b = (np.asarray(random.normal(size=shape), order=order) for shape in (left, right))
    got = nd.kron(nd.NDArray(a), nd.NDArray(b)).asnumpy()
    np.testing.assert_array_equal(got, np.kron(a, b), strict=True)


def test_a_type_may_name_its_own_way_to_an_array():
    with pytest.raises(TypeError, match=r"Wrapped\. Unwrap it\.$"):
        nd.relu(type("Wrapped", (), {"_how_to_convert": "Unwrap it."})())


def test_out_refuses_to_lose_a_gradient(x):
    x.attach_grad()
    with autograd.record(), pytest.raises(RuntimeError, match="out= would lose the gradient"):
        nd.exp(x, out=nd.zeros_like(x))


def test_the_gradients_of_prod_and_hypot_are_finite_at_zeros():
    x = nd.array([[2, 3, 4], [2, 0, 4], [0, 3, 0]])
    x.attach_grad()
    with autograd.record():
        y = nd.prod(x, axis=1).sum() + nd.broadcast_hypot(x[2, 0], x[2, 2])
    y.backward()
    assert x.grad.asnumpy().tolist() == [[12, 8, 6], [0, 8, 0], [0, 0, 0]]
