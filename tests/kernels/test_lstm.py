import numpy as np
import pytest

from capsnet._devices import to_host
from capsnet.kernels._backend import watch_bodies
from capsnet.kernels._lstm import lstm_gates
from tests.kernels.checks import LAYOUTS, assert_close

pytestmark = pytest.mark.usefixtures("poisoned")
every_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def textbook(sums, c):
    i, f, candidate, o = np.split(sums, 4, axis=1)
    c = c / (1 + np.exp(-f)) + np.tanh(candidate) / (1 + np.exp(-i))
    return np.tanh(c) / (1 + np.exp(-o)), c


def expected(*arrays):
    """The states, and the gradients by complex steps. Units are independent, so each takes one."""
    sums, c, gh, gc = (np.float64(0 if a is None else a) for a in arrays)

    def slope(sums, c):
        h, c = textbook(sums, c)
        return (gh * h + gc * c).imag / 1e-40

    nudges = 1e-40j * np.repeat(np.eye(4), c.shape[1], axis=1)
    gsums = np.hstack([slope(sums + nudge, c) for nudge in nudges])
    return *textbook(sums, c), gsums, slope(sums, c + 1e-40j)


def outcome(sums, c, gh, gc):
    states, pullback = lstm_gates.vjp(sums, c)
    return [to_host(each) for each in (*states, *pullback(gh, gc))]


def arrays_of(rng, B, H, dtype=np.float32, spread=2.0):
    return [(spread * rng.normal(size=(B, n * H))).astype(dtype) for n in (4, 1, 1, 1)]


def check(arrays, convert=lambda array: array):
    got = outcome(*(a if a is None else convert(a) for a in arrays))
    for each, want in zip(got, expected(*arrays), strict=True):
        assert each.dtype == arrays[0].dtype
        assert_close(each, want, 10 * np.finfo(each.dtype).resolution)


@every_dtype
@pytest.mark.parametrize("spread", [1e-9, 0.03, 0.3, 3])
@pytest.mark.parametrize(("B", "H"), [(0, 3), (2, 1), (3, 37), (70, 128)])
def test_it_equals_the_textbook(body, rng, B, H, dtype, spread):
    with watch_bodies() as calls:
        check(arrays_of(rng, B, H, dtype, spread))
    assert calls == [("lstm_gates", body if B else "array")]


@pytest.mark.parametrize("unused", [2, 3])
def test_a_state_may_be_unused(body, rng, unused):
    arrays = arrays_of(rng, 3, 5)
    arrays[unused] = None
    check(arrays)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(body, rng, layout):
    check(arrays_of(rng, 3, 5), LAYOUTS[layout])


@every_dtype
def test_gates_saturate_and_nan_stays_in_its_unit(body, dtype):
    sums = np.repeat(np.array([[np.inf, 1e30, -1e30, -np.inf, np.nan]], dtype), 4, axis=0)
    ones = np.ones((1, 5), dtype)
    h, c, gsums, _ = outcome(sums.reshape(1, 20), ones, ones, ones)
    np.testing.assert_array_equal(c, [[2, 2, 0, 0, np.nan]])
    np.testing.assert_allclose(h, np.tanh(c), rtol=1e-6)
    np.testing.assert_array_equal(gsums, np.tile([[0, 0, 0, 0, np.nan]], 4))


@every_dtype
@pytest.mark.parametrize("memory_is_used", [False, True])
def test_the_cuda_body(cupy, rng, dtype, memory_is_used):
    *arrays, gc = arrays_of(rng, 5, 37, dtype)
    with watch_bodies() as calls:
        check([*arrays, gc if memory_is_used else None], lambda a: cupy.asarray(a.T.copy()).T)
    assert calls == [("lstm_gates", "cuda")]


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match=r"sums must have shape \(2, 12\), got \(2, 9\)"):
        lstm_gates(np.ones((2, 9)), np.ones((2, 3)))
