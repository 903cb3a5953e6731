import numpy as np
import pytest

import capsnet as mx
from capsnet import gluon, init, nd

SHAPE = (60, 20, 3, 3)
FAN_IN, FAN_OUT = 180, 540


def drawn(initializer, shape=SHAPE, **options):
    mx.random.seed(0)
    parameter = gluon.Parameter("w", shape=shape, **options)
    parameter.initialize(initializer)
    return parameter.data().asnumpy()


@pytest.mark.parametrize(
    ("initializer", "bound"),
    [
        (None, 0.07),
        (init.Uniform(2), 2),
        ("xavier", (6 / (FAN_IN + FAN_OUT)) ** 0.5),
        (init.Xavier(factor_type="out", magnitude=2), (2 / FAN_OUT) ** 0.5),
    ],
)
def test_uniform_bounds(initializer, bound):
    w = drawn(initializer) / bound
    assert (w.min(), w.max(), w.std()) == pytest.approx((-1, 1, 3**-0.5), abs=0.01)


@pytest.mark.parametrize(
    ("initializer", "deviation"),
    [
        ("normal", 0.01),
        (init.Xavier("gaussian", "in", 2), (2 / FAN_IN) ** 0.5),
        (init.MSRAPrelu(slope=0.5), (2 / 1.25 / 360) ** 0.5),
    ],
)
def test_gaussian_deviations(initializer, deviation):
    w = drawn(initializer) / deviation
    assert (w.mean(), w.std(), (abs(w) > 2).mean()) == pytest.approx((0, 1, 0.0455), abs=0.025)


@pytest.mark.parametrize("shape", [(3, 2, 4), (8, 3)])
def test_orthogonal(shape):
    singular_values = np.linalg.svd(drawn(init.Orthogonal(2), shape).reshape(shape[0], -1))[1]
    assert singular_values == pytest.approx([2] * 3, rel=1e-6)


def test_constants_and_subclasses():
    class Ramp(init.Initializer):
        def _init_weight(self, name, arr):
            arr[:] = nd.arange(arr.size)

    given = ["zeros", "ones", init.Constant(nd.array([4, 5])), Ramp()]
    assert [drawn(each, 2).tolist() for each in given] == [[0, 0], [1, 1], [4, 5], [0, 1]]


def test_values_depend_on_neither_dtype_nor_memory_order():
    assert (drawn("xavier") == drawn("xavier", dtype="float64", order=(2, 3, 1, 0))).all()


def test_bad_initialisers_are_named():
    with pytest.raises(ValueError, match=r"one of .*xavier.*got 'glorot'"):
        drawn("glorot")
    with pytest.raises(TypeError, match="expected an Initializer"):
        drawn(init.Xavier)
    with pytest.raises(ValueError, match=r"w has shape \(3,\)"):
        drawn("xavier", 3)


def test_lstm_bias_opens_the_forget_gate():
    assert drawn(init.LSTMBias(2), (8,)).tolist() == [0, 0, 2, 2, 0, 0, 0, 0]
    with pytest.raises(ValueError, match="four gates"):
        drawn("lstmbias", (6,))


@pytest.mark.parametrize(("blocks", "candidate"), [(1, 0), (3, 2), (4, 2)])
def test_recurrent_identity_sets_the_candidates_block_alone(blocks, candidate):
    expected = np.ones((blocks, 5, 5))
    expected[candidate] = 0.5 * np.eye(5)
    w = drawn(init.RecurrentIdentity(0.5, gates="ones"), (5 * blocks, 5))
    assert np.array_equal(w, expected.reshape(-1, 5))
    with pytest.raises(ValueError, match="square blocks"):
        drawn("recurrentidentity", (5 * blocks, 7))


def test_mixed_takes_the_first_pattern_that_matches_the_full_name():
    params = gluon.ParameterDict("net_")
    for name in ("mu", "rho"):
        params.get(name, shape=1)
    params.initialize(init.Mixed(["rho", ".*rho", ".*"], ["zeros", init.Constant(-3), "one"]))
    assert [float(p.data()) for p in params.values()] == [1, -3]
    with pytest.raises(ValueError, match="no pattern matches net_mu"):
        params.initialize(init.Mixed([".*rho"], ["zeros"]), force_reinit=True)
