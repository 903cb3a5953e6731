import numpy as np
import pytest

from capsnet.kernels import squash
from capsnet.kernels._backend import watch_bodies
from tests.kernels import routing_oracle as oracle
from tests.kernels.checks import LAYOUTS, assert_close

pytestmark = pytest.mark.usefixtures("poisoned")


def expected(s, g, axis):
    """The value, and the gradient from a Jacobian taken by complex steps."""
    s, g = (np.moveaxis(a.astype(np.float64), axis, -1) for a in (s, g))
    v, gs = np.empty_like(s), np.empty_like(s)
    for index in np.ndindex(s.shape[:-1]):
        v[index] = oracle.squash(s[index])
        steps = s[index] + 1e-30j * np.eye(s.shape[-1])
        gs[index] = [oracle.squash(step).imag @ g[index] * 1e30 for step in steps]
    return np.moveaxis(v, -1, axis), np.moveaxis(gs, -1, axis)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((7,), 0), ((37, 8), -1), ((3, 5, 19), 1), ((3, 5, 19), 0), ((2, 70), 1), ((18, 1), -1)],
)
def test_value_and_gradient_match_the_formula(body, rng, dtype, shape, axis):
    s, g = rng.standard_normal((2, *shape)).astype(dtype)
    with watch_bodies() as calls:
        v, pullback = squash.vjp(s, axis=axis)
    assert calls == [("squash", body)]
    for got, want in zip((v, *pullback(g)), expected(s, g, axis), strict=True):
        assert got.dtype == dtype
        assert_close(got, want)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_each_capsule_gets_its_own_length(body, rng, axis):
    s = rng.standard_normal((3, 5, 7))
    n = np.linalg.norm(s, axis=axis)
    assert_close(np.linalg.norm(squash(s, axis=axis), axis=axis), n**2 / (1 + n**2))


def test_an_array_of_many_tasks(body, rng):
    s = rng.standard_normal((40_001, 9))
    n = np.linalg.norm(s, axis=1, keepdims=True)
    assert_close(squash(s), s * n / (1 + n**2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_longest_capsules_get_length_one(body, dtype):
    s = np.finfo(dtype).max * np.array([[1, 0], [-0.6, 0.8], [1, 1]], dtype)
    v, pullback = squash.vjp(s)
    assert_close(v, np.array([[1, 0], [-0.6, 0.8], [0.5**0.5, 0.5**0.5]]))
    assert np.abs(pullback(np.ones_like(s))[0]).max() < 1e-37


@pytest.mark.parametrize("size", [0, 1e-42, 1e-30, 1e-15, 1e-4, 1e4, 1e18, 1e30])
def test_extreme_lengths_stay_right_in_float32(body, rng, size):
    s = (size * rng.standard_normal((5, 16))).astype(np.float32)
    g = rng.standard_normal(s.shape).astype(np.float32)
    v, pullback = squash.vjp(s)
    (gs,) = pullback(g)
    if size < 1e-20:
        assert np.abs(v).max() == 0
        assert np.abs(gs).max() <= 1e-28
    else:
        n = np.linalg.norm(s.astype(np.float64), axis=1, keepdims=True)
        along = (s / n * g).sum(axis=1, keepdims=True) * s / n
        assert_close(v, s * n / (1 + n**2))
        assert_close(gs, n / (1 + n**2) * (g + (1 - n**2) / (1 + n**2) * along))


def test_nan_stays_in_its_capsule(body, rng):
    s = rng.standard_normal((20, 4))
    s[3, 1] = np.nan
    assert (np.isnan(squash(s)) == (np.arange(20) == 3)[:, None]).all()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout(body, rng, layout):
    s, g = rng.standard_normal((2, 3, 4, 5))
    v, pullback = squash.vjp(layout(s))
    for got, want in zip((v, *pullback(layout(g))), expected(s, g, -1), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
def test_empty_arrays(body, shape):
    v, pullback = squash.vjp(np.ones(shape))
    assert v.shape == pullback(v)[0].shape == shape


def test_an_axis_out_of_range_is_refused():
    with pytest.raises(ValueError, match="axis 2 is out of bounds"):
        squash(np.ones((2, 3)), axis=2)
