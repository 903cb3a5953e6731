import numpy as np
import pytest

from capsnet.kernels._products import matmul, multiply
from tests.kernels.checks import LAYOUTS, assert_close

pytestmark = pytest.mark.usefixtures("poisoned")


def exact(a, b):
    return np.einsum("...mk,...kn->...mn", a.astype(float), b.astype(float))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_sizes_and_layouts(body, rng, dtype):
    layouts = [np.asarray, *LAYOUTS.values()]
    for _ in range(120):
        m, k, n = (rng.integers(1, rng.choice([8, 20, 80, 560])) for _ in range(3))
        a, b, start = (rng.standard_normal(s).astype(dtype) for s in [(m, k), (k, n), (m, n + 2)])
        out, add = start.copy(), bool(rng.integers(2))
        multiply(rng.choice(layouts)(a), rng.choice(layouts)(b), out[:, 1:-1], add=add)
        assert_close(out[:, 1:-1], exact(a, b) + add * start[:, 1:-1])
        assert np.array_equal(out[:, [0, -1]], start[:, [0, -1]])


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3, 4), (4, 5)),
        ((701, 130), (130, 150)),
        ((33, 300), (300, 1001)),
        ((9, 50, 70), (9, 70, 90)),
        ((2, 1, 90, 80), (3, 80, 70)),
        ((1, 600), (600, 700)),
        ((0, 600), (600, 700)),
    ],
)
def test_matmul_of_any_stack_in_tasks(body, rng, a_shape, b_shape):
    a, b = rng.standard_normal(a_shape), rng.standard_normal(b_shape)
    assert_close(matmul(a, b), exact(a, b))


def test_matmul_of_integers_and_of_mixed_types(body, rng):
    a, b = rng.integers(9, size=(2, 100, 100))
    assert np.array_equal(matmul(a, b), exact(a, b))
    assert np.array_equal(matmul(a.astype(np.float32), b.astype(np.float64)), exact(a, b))


def test_sizes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match=r"\(100, 100\) and \(99, 100\)"):
        matmul(np.ones((100, 100)), np.ones((99, 100)))
