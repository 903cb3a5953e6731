import numpy as np
import pytest

from capsnet.kernels import _adam
from capsnet.kernels._backend import watch_bodies
from capsnet.kernels._updates import Update
from tests.kernels.checks import assert_close

RULE = {"step_size": 0.3, "beta1": 0.8, "beta2": 0.999, "epsilon": 0.01}


def adam_update(*arrays, step_size, wd=0, **options):
    _adam.adam_update([Update(arrays, step_size, wd)], **options)


def expected(arrays, step_size, beta1, beta2, epsilon, rescale=1, clip=np.inf, wd=0):
    weight, grad, mean, var = (array.astype(np.float64) for array in arrays)
    g = np.clip(rescale * grad + wd * weight, -clip, clip)
    mean, var = beta1 * mean + (1 - beta1) * g, beta2 * var + (1 - beta2) * g**2
    return weight - step_size * mean / (np.sqrt(var) + epsilon), grad, mean, var


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (37,), (3, 5, 7), (601, 499)])
@pytest.mark.parametrize("options", [{}, {"rescale": 0.5, "clip": 0.4, "wd": 0.2}])
def test_the_update_follows_the_formula(body, rng, dtype, shape, options):
    arrays = [np.array(rng.standard_normal(shape), dtype) for _ in range(3)]
    arrays.append(np.array(rng.random(shape) / 1000, dtype))
    want = expected(arrays, **RULE, **options)
    with watch_bodies() as calls:
        adam_update(*arrays, **RULE, **options)
    assert calls == [("adam_update", body)]
    for got, wanted in zip(arrays, want, strict=True):
        assert_close(got, wanted, 1e-6 if dtype == np.float32 else None)


@pytest.mark.parametrize("orders", ["FFFF", "FCFF", "CFCF"])
def test_the_arrays_may_differ_in_layout(body, rng, orders):
    arrays = [np.array(rng.random((601, 499)), order=order) for order in orders]
    want = expected(arrays, **RULE)
    adam_update(*arrays, **RULE)
    for got, wanted in zip(arrays, want, strict=True):
        assert_close(got, wanted)


def test_many_parameters_keep_their_own_rates_and_decays(body, rng):
    dtypes, shapes = [np.float32, np.float64, np.float32], [(3, 2), (5,), (2, 3, 4)]
    updates = [
        Update([rng.random(shape).astype(dtype).T for _ in range(4)], 0.1 * n, 0.3 / n)
        for n, (dtype, shape) in enumerate(zip(dtypes, shapes, strict=True), 1)
    ]
    updates.append(Update(list(rng.random((4, 9, 2))[..., 0]), 0.5))  # with gaps
    options = {name: RULE[name] for name in ("beta1", "beta2", "epsilon")}
    wanted = [expected(arrays, rate, **options, wd=wd) for arrays, rate, wd in updates]
    _adam.adam_update(updates, **options)
    for update, want in zip(updates, wanted, strict=True):
        np.testing.assert_allclose(update.arrays, want, atol=1e-6, equal_nan=False)


def test_clipping_does_not_hide_nan(body):
    weight, grad, mean, var = np.ones((4, 40))
    grad[7] = np.nan
    adam_update(weight, grad, mean, var, **RULE, clip=1)
    assert np.flatnonzero(np.isnan(weight)).tolist() == [7]


def test_arrays_that_differ_are_refused():
    with pytest.raises(ValueError, match=r"float64\(3,\), float64\(4,\)"):
        adam_update(np.ones(3), np.ones(4), np.ones(3), np.ones(3), **RULE)
