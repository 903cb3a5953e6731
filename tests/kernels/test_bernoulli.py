import numpy as np
import pytest
from scipy.special import expit

from capsnet.kernels._bernoulli import bernoulli
from tests.kernels.checks import LAYOUTS


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 7), (1, 5, 16), (3, 9, 1057), (1, 2, 300_001)])
def test_the_loss_and_its_gradient(body, rng, dtype, tolerance, shape):
    logits = (rng.standard_normal(shape) * rng.choice([0.01, 3, 30, 1e4], shape)).astype(dtype)
    x, g = rng.random(shape[1:]).astype(dtype), rng.standard_normal(shape[:2]).astype(dtype)
    layout = rng.choice([np.asarray, *LAYOUTS.values()])
    loss, gradient = bernoulli(layout(logits) if body == "native" else logits, layout(x))
    exact = logits.astype(float)
    want = (np.logaddexp(0, exact) - x * exact).sum(axis=-1)
    assert (loss.dtype, gradient(g).dtype) == (dtype, dtype)
    np.testing.assert_allclose(loss, want, rtol=tolerance, equal_nan=False)
    want = g[..., None] * (expit(exact) - x)
    np.testing.assert_allclose(gradient(g), want, rtol=0, atol=tolerance, equal_nan=False)


def test_nan_shows_in_its_own_row(body):
    logits = np.zeros((1, 3, 21), np.float32)
    logits[0, 1, 19] = np.nan
    loss, gradient = bernoulli(logits, np.zeros((3, 21), np.float32))
    assert np.isnan(loss).tolist() == [[False, True, False]]
    assert np.array_equal(np.isnan(gradient(np.ones((1, 3), np.float32))), np.isnan(logits))
