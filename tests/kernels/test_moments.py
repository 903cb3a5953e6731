"""The moment kernels against a float64 oracle: the same checks for every body."""

import tracemalloc
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

from capsnet import InputError, autograd, nd
from capsnet.kernels import _backend, heaviside_moments, linear_moments, relu_moments
from capsnet.kernels._moments import face, native
from tests.kernels import moments_oracle as oracle
from tests.kernels.checks import LAYOUTS, assert_close

F32 = np.float32
either_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
either_activation = pytest.mark.parametrize(
    "kernel", [relu_moments, heaviside_moments], ids=["relu", "step"]
)
either_kind = pytest.mark.parametrize("kind", ["diagonal", "full"])
any_kind = pytest.mark.parametrize("kind", ["certain", "diagonal", "full"])


def gaussian(rng, B, H, kind, dtype=np.float64):
    """A full covariance has moderate correlations, unequal scales and a skew part."""
    scale = rng.uniform(0.3, 3, (B, H))
    mean, cov = rng.normal(size=(B, H)) * scale, scale**2
    if kind == "full":
        factors, skew = rng.normal(size=(B, H, 3)), rng.normal(size=(B, H, H))
        cov = factors @ factors.swapaxes(1, 2) / 3 + np.eye(H)
        cov = cov * scale[:, :, None] * scale[:, None, :] + (skew - skew.swapaxes(1, 2)) / 4
    return [mean.astype(dtype), None if kind == "certain" else cov.astype(dtype)]


def layer(rng, B, I, O, kind, dtype=np.float64):
    weights = rng.normal(size=(O, I)), rng.random((O, I)), rng.normal(size=O), rng.random(O)
    return gaussian(rng, B, I, kind, dtype) + [each.astype(dtype) for each in weights]


def exact(kernel):
    return partial(oracle.activation, step=kernel is heaviside_moments)


def correlated(mus, rho):
    """One example in float32, whose units all have the same correlation with each other."""
    sigma = 2.0 ** (np.arange(len(mus)) % 5 - 2)  # powers of two keep ρ exact
    correlation = np.where(np.eye(len(mus), dtype=bool), 1, rho)
    return F32([mus * sigma]), F32([correlation * np.outer(sigma, sigma)]), sigma


def assert_matches(reference, arrays, found, tolerance):
    """The results against the oracle's, and each gradient along a random direction."""
    results, upstream, gradients = found
    for got, wanted in zip(results, reference(*arrays), strict=True):
        assert got.dtype == arrays[0].dtype
        assert_close(got, wanted, tolerance)
    rng = np.random.default_rng(2)
    for n, (array, gradient) in enumerate(zip(arrays, gradients, strict=True)):
        if array is None:
            assert gradient is None
            continue
        assert (gradient.shape, gradient.dtype) == (array.shape, array.dtype)
        step = 1e-5 * rng.normal(size=array.shape)
        above, below = (reference(*arrays[:n], array + h, *arrays[n + 1 :]) for h in (step, -step))
        change = sum(((a - b) * g).sum() for a, b, g in zip(above, below, upstream, strict=True))
        size = np.linalg.norm((gradient * step).ravel())
        assert abs(change / 2 - (gradient * step).sum()) <= max(1e-6, 5 * tolerance) * size


def assert_symmetric(cov):
    assert cov.ndim == 2 or np.array_equal(cov, cov.swapaxes(1, 2))


class Checks:
    """`run(kernel, arrays, ...)` gives the results, random gradients for them, and the arrays'."""

    @staticmethod
    def runner(body, put=lambda array: array, get=lambda array: array, scope=nullcontext):
        def run(kernel, arrays, view=lambda a: a, given=(True, True), needs=None, **options):
            placed = [a if a is None else view(put(a)) for a in arrays]
            with _backend.watch_bodies() as bodies, scope():
                results, pullback = kernel.vjp(*placed, **options)
            assert bodies == [(kernel.__name__, body if arrays[0].size else "array")]
            rng = np.random.default_rng(1)
            upstream = [rng.normal(size=r.shape).astype(r.dtype) for r in results]
            gs = [view(put(g)) if use else None for g, use in zip(upstream, given, strict=True)]
            with scope():
                gradients = pullback(*gs, needs=needs)
            for before, after in zip(arrays, placed, strict=True):
                assert before is None or np.array_equal(before, get(after), equal_nan=True)
            upstream = [g * use for g, use in zip(upstream, given, strict=True)]
            return [*map(get, results)], upstream, [g if g is None else get(g) for g in gradients]

        return run

    @either_activation
    @either_kind
    @either_dtype
    @pytest.mark.parametrize("H", [1, 3, 16, 35])
    def test_activations_match_the_oracle(self, run, rng, kernel, kind, dtype, H):
        arrays = gaussian(rng, 2, H, kind, dtype)
        results, _, gradients = found = run(kernel, arrays)
        assert_matches(exact(kernel), arrays, found, 1e-5 if dtype == F32 else 1e-11)
        assert_symmetric(results[1])
        assert_symmetric(gradients[1])

    @pytest.mark.parametrize("rho", [0, 0.5, 0.9, -0.9, 0.99, -0.99, 0.9999, 1, -1])
    def test_the_error_bounds_hold_in_float32(self, run, rho):
        near = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1, 2, 3.5])
        mean, cov, sigma = correlated(np.concatenate([near, -near, [0, 0, 1, -1]]), rho)
        bounds = {relu_moments: 1e-4 * np.outer(sigma, sigma), heaviside_moments: 1e-3}
        for kernel, bound in bounds.items():
            (_, got), _, gradients = run(kernel, [mean, cov])
            assert (np.abs(got - exact(kernel)(mean, cov)[1]) <= bound).all()
            assert all(np.isfinite(g).all() for g in gradients)

    @either_activation
    def test_a_correlation_rounded_past_one_counts_as_one(self, run, kernel):
        mus = np.array([0.5, 0.5, -1])
        (_, past), _, gradients = run(kernel, correlated(mus, 1.001)[:2])
        assert np.array_equal(past, run(kernel, correlated(mus, 1)[:2])[0][1])
        assert all(np.isfinite(g).all() for g in gradients)

    @pytest.mark.parametrize("rho", [0, 0.7, 1])
    def test_distant_means_pass_or_block_a_unit(self, run, rho):
        mean, cov, _ = correlated(np.array([1e4, 1e4, -1e4, -1e4, 1e30, 20]), rho)
        on = mean > 0
        both = on[:, :, None] & on[:, None, :]
        results, (gmean, gcov), gradients = run(relu_moments, [mean, cov])
        wanted = mean * on, cov * both, gmean * on, (gcov + gcov.swapaxes(1, 2)) / 2 * both
        for got, each in zip(results + gradients, wanted, strict=True):
            np.testing.assert_allclose(got, each, rtol=1e-6, atol=1e-30)
        results, _, gradients = run(heaviside_moments, [mean, cov])
        assert np.array_equal(results[0], on)
        assert all(np.abs(each).max() < 1e-30 for each in (results[1], *gradients))

    def test_the_relu_variance_does_not_cancel(self, run):
        arrays = F32([[100, 10, 0, 0, -5]]), F32([[1e-4, 1e-6, 1, 1e-30, 1]])
        (mean, var), _, gradients = run(relu_moments, arrays)
        np.testing.assert_allclose(mean[0], [100, 10, 0.398942, 0.398942e-15, 5.34617e-8], 1e-4)
        np.testing.assert_allclose(var[0], [1e-4, 1e-6, 0.340845, 0.340845e-30, 1.93433e-8], 2e-3)
        assert all(np.isfinite(g).all() for g in gradients)

    @pytest.mark.parametrize(("dtype", "first"), [(F32, -15), (np.float64, -39.5)])
    def test_the_relu_moments_stay_positive_as_they_underflow(self, run, dtype, first):
        mean = 100 * np.linspace([first], [first + 3], 200, dtype=dtype)
        results = run(relu_moments, [mean, np.full_like(mean, 1e4)])[0]
        assert all((each >= 0).all() for each in results)

    @either_activation
    @pytest.mark.parametrize("rho", [0.99, -0.99])
    def test_gradients_hold_at_a_high_correlation(self, run, kernel, rho):
        mean = np.array([[0.3, 0.3], [0.1, 0.2], [-1, -0.7], [0.05, 2]]) * [1, 2 * np.sign(rho)]
        arrays = [mean, np.tile([[1, 2 * rho + 0.5], [2 * rho - 0.5, 4]], (4, 1, 1))]
        assert_matches(exact(kernel), arrays, run(kernel, arrays), 1e-8)

    @either_activation
    @either_kind
    @pytest.mark.parametrize("var", [0, -1e-7, 1e-42])
    def test_no_variance_gives_the_plain_function(self, run, rng, kernel, kind, var):
        mean, cov = gaussian(rng, 1, 6, kind, F32)
        mean[0, :3] = 2, 0, -1e4
        first = np.arange(3)
        cov[(0, first, first) if kind == "full" else (0, first)] = var
        (out, out_cov), (g, _), (gmean, gcov) = run(kernel, [mean, cov])
        ramp = kernel is relu_moments
        assert out[0, :3].tolist() == [2 if ramp else 1, 0, 0]
        assert gmean[0, :3].tolist() == [g[0, 0] if ramp else 0, 0, 0]
        assert not out_cov[:, :3].any()
        assert not gcov[:, :3].any()
        rest = (slice(None), *[slice(3, None)] * (cov.ndim - 1))
        assert_close(out_cov[rest], exact(kernel)(mean[:, 3:], cov[rest])[1])
        assert np.isfinite(gmean).all()
        assert np.isfinite(gcov).all()

    @either_activation
    @pytest.mark.parametrize("place", ["mean", "certain mean", "variance", "covariance"])
    def test_nan_comes_through_and_stays_in_its_example(self, run, rng, kernel, place):
        mean, cov = gaussian(rng, 2, 3, "full", F32)
        if place == "certain mean":
            cov[0, 1, 1] = 0
        if "mean" in place:
            mean[0, 1] = np.nan
        else:
            cov[0, 1, 1 if place == "variance" else 2] = np.nan
        results, _, gradients = run(kernel, [mean, cov])
        assert np.isnan(results[0][0, 1]) == (place != "covariance")
        assert np.isnan([results[1][0, 1, 2], results[1][0, 2, 1], gradients[0][0, 1]]).all()
        assert all(np.isfinite(each[1]).all() for each in results + gradients)

    @any_kind
    @either_dtype
    @pytest.mark.parametrize("full", [False, True])
    @pytest.mark.parametrize("sizes", [(1, 1, 1), (19, 5, 2), (2, 17, 33)], ids=str)
    def test_the_linear_map_matches_the_oracle(self, run, rng, kind, dtype, full, sizes):
        arrays = layer(rng, *sizes, kind, dtype)
        results, _, gradients = found = run(linear_moments, arrays, full=full)
        reference = partial(oracle.linear, full=full)
        assert_matches(reference, arrays, found, 1e-5 if dtype == F32 else 1e-11)
        assert_symmetric(results[1])
        if kind == "full":
            assert_symmetric(gradients[1])

    @any_kind
    def test_the_bias_is_optional_and_the_kind_is_kept(self, run, rng, kind):
        arrays = [*layer(rng, 3, 4, 5, kind)[:4], None, None]
        reference = partial(oracle.linear, full=kind == "full")
        assert_matches(reference, arrays, run(linear_moments, arrays), 1e-11)

    @any_kind
    @pytest.mark.parametrize("absent", [4, 5])
    def test_either_part_of_the_bias_can_be_given_alone(self, run, rng, kind, absent):
        arrays = layer(rng, 3, 4, 5, kind)
        arrays[absent] = None
        reference = partial(oracle.linear, full=kind == "full")
        assert_matches(reference, arrays, run(linear_moments, arrays), 1e-11)

    @any_kind
    @pytest.mark.parametrize("full", [False, True])
    def test_each_gradient_can_be_had_alone(self, run, rng, kind, full):
        arrays = layer(rng, 3, 4, 2, kind)
        together = run(linear_moments, arrays, full=full)[2]
        for n, needs in enumerate(np.eye(6, dtype=bool)):
            alone = run(linear_moments, arrays, needs=needs, full=full)[2]
            assert np.array_equal(alone[n], together[n])
            assert all(g is None for g in alone[:n] + alone[n + 1 :])

    @either_kind
    @pytest.mark.parametrize("given", [(True, False), (False, True)])
    def test_a_missing_gradient_counts_as_zero(self, run, rng, kind, given):
        arrays = layer(rng, 2, 3, 4, kind)
        found = run(relu_moments, arrays[:2], given=given)
        assert_matches(exact(relu_moments), arrays[:2], found, 1e-11)
        reference = partial(oracle.linear, full=kind == "full")
        assert_matches(reference, arrays, run(linear_moments, arrays, given=given), 1e-11)

    @either_kind
    def test_any_layout_gives_the_same(self, run, rng, kind, view):
        arrays = layer(rng, 3, 5, 4, kind, F32)
        for kernel, count in (relu_moments, 2), (linear_moments, 6):
            plain, viewed = (run(kernel, arrays[:count], **each) for each in ({}, {"view": view}))
            for got, wanted in zip(viewed[0] + viewed[2], plain[0] + plain[2], strict=True):
                assert_close(got, wanted)

    @either_kind
    @pytest.mark.parametrize(("B", "I"), [(0, 3), (2, 0)])
    def test_empty_arrays(self, run, rng, kind, B, I):
        arrays = layer(rng, B, I, 4, kind)
        results, _, gradients = run(relu_moments, arrays[:2])
        assert [each.shape for each in results + gradients] == [a.shape for a in arrays[:2]] * 2
        results, _, gradients = run(linear_moments, arrays)
        assert all(map(np.array_equal, results, oracle.linear(*arrays, full=kind == "full")))
        assert [g.shape for g in gradients] == [a.shape for a in arrays]


class TestOnTheCpu(Checks):
    @pytest.fixture
    def run(self, body, poisoned):
        return self.runner(body)

    @pytest.fixture(params=LAYOUTS)
    def view(self, request):
        return LAYOUTS[request.param]

    @any_kind
    @pytest.mark.parametrize("full", [False, True])
    def test_a_layer_too_large_for_one_call(self, run, rng, kind, full, monkeypatch):
        monkeypatch.delattr(native, "_small_linear")
        monkeypatch.setattr(native, "_SMALL_LAYER", 1000)
        arrays = layer(rng, 21, 70, 40, kind, F32)
        found = run(linear_moments, arrays, full=full)
        assert_matches(partial(oracle.linear, full=full), arrays, found, 1e-5)

    def test_a_layer_of_many_tasks_in_any_layout(self, run, rng, view):
        arrays = x, var, M, V, bias_mean, bias_var = layer(rng, 7001, 11, 13, "diagonal", F32)
        results, (gmean, g), gradients = run(linear_moments, arrays, view=view)
        assert_close(results[0], x @ M.T + bias_mean)
        assert_close(results[1], x**2 @ V.T + var @ (V + M**2).T + bias_var)
        assert_close(gradients[0], gmean @ M + 2 * x * (g @ V))
        assert_close(gradients[1], g @ (V + M**2))
        assert_close(gradients[2], gmean.T @ x + 2 * M * (g.T @ var))

    @any_kind
    def test_a_second_pullback_changes_nothing(self, body, rng, kind):
        results, pullback = linear_moments.vjp(*layer(rng, 21, 150, 50, kind, F32))
        first = [each for each in (*results, *pullback(*results)) if each is not None]
        kept = [each.copy() for each in first]
        second = [each for each in (*results, *pullback(*results)) if each is not None]
        assert all(map(np.array_equal, first + second, kept * 2))

    @pytest.mark.parametrize(("kind", "B", "H"), [("diagonal", 7, 5003), ("full", 41, 37)])
    def test_an_example_is_the_same_alone_and_among_many_tasks(self, body, rng, kind, B, H):
        arrays, upstream = gaussian(rng, B, H, kind, F32), gaussian(rng, B, H, kind, F32)

        def outcome(part):
            results, pullback = relu_moments.vjp(*(a[part] for a in arrays))
            return *results, *pullback(*(g[part] for g in upstream))

        alone = [outcome(slice(b, b + 1)) for b in range(B)]
        for n, together in enumerate(outcome(slice(None))):
            assert np.array_equal(together, np.concatenate([each[n] for each in alone]))


class TestOnAGpu(Checks):
    @pytest.fixture
    def run(self, cupy, no_sync, gpu_body):
        return self.runner(gpu_body, cupy.asarray, cupy.asnumpy, no_sync)

    @pytest.fixture(params=["transposed", "sliced"])
    def view(self, request, cupy):
        if request.param == "transposed":
            return cupy.asfortranarray
        return lambda array: cupy.repeat(array, 2, axis=-1)[..., ::2]


def assert_within_sampling_error(moments, samples):
    """Five standard errors, for each mean and each covariance."""
    centred = samples - samples.mean(axis=0)
    terms = samples, centred[:, :, None] * centred[:, None, :]
    for got, each in zip(moments, terms, strict=True):
        assert (np.abs(got[0] - each.mean(axis=0)) < 5 * each.std(axis=0) / len(each) ** 0.5).all()


def test_all_three_match_monte_carlo(rng):
    count = 100_000
    arrays = mean, cov, M, V, bias_mean, bias_var = layer(rng, 1, 4, 3, "full")
    x = rng.multivariate_normal(mean[0], (cov[0] + cov[0].T) / 2, count)
    assert_within_sampling_error(relu_moments(mean, cov), np.maximum(x, 0))
    assert_within_sampling_error(heaviside_moments(mean, cov), 1.0 * (x > 0))
    weights, biases = rng.normal(M, V**0.5, (count, 3, 4)), rng.normal(0, 1, (count, 3))
    y = np.einsum("noi,ni->no", weights, x) + bias_mean + biases * bias_var**0.5
    assert_within_sampling_error(linear_moments(*arrays), y)


def test_variances_stored_batch_last_stay_so(rng):
    arrays = [np.asfortranarray(a) for a in gaussian(rng, 4, 6, "diagonal")]
    results, pullback = relu_moments.vjp(*arrays)
    assert all(each.flags.f_contiguous for each in (*results, *pullback(*arrays)))


def test_a_diagonal_input_is_never_made_full(rng):
    arrays = layer(rng, 8, 3000, 6, "diagonal", F32)
    tracemalloc.start()
    results, pullback = linear_moments.vjp(*arrays, full=True)
    pullback(*results)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000  # a quarter of one example's covariance


@pytest.mark.parametrize("used", [(0,), (1,), (0, 1)])
def test_both_results_carry_gradients_in_nd(rng, used):
    arrays = layer(rng, 3, 4, 5, "diagonal")
    cases = [(linear_moments, 6, {"full": True}), (relu_moments, 2, {}), (heaviside_moments, 2, {})]
    for kernel, count, options in cases:
        inputs = [nd.NDArray(array) for array in arrays[:count]]
        for x in inputs:
            x.attach_grad()
        with autograd.record():
            results = getattr(nd, kernel.__name__)(*inputs, **options)
            loss = sum(nd.square(results[n]).sum() for n in used)
        loss.backward()
        wanted, pullback = kernel.vjp(*arrays[:count], **options)
        gradients = pullback(*(2 * r if n in used else None for n, r in enumerate(wanted)))
        for x, gradient in zip(inputs, gradients, strict=True):
            assert_close(x.grad.raw, gradient)


MEAN, WEIGHT = np.ones((2, 3)), np.ones((4, 3))


@pytest.mark.parametrize(
    ("kernel", "arrays", "error", "message"),
    [
        (relu_moments, (MEAN[0], MEAN[0]), ValueError, r"mean must have shape \(B, H\), got \(3,"),
        (relu_moments, (MEAN, np.eye(3)), ValueError, r"\(2, 3\) if .* \(2, 3, 3\) .* \(3, 3\)"),
        (heaviside_moments, (MEAN, np.ones((2, 3, 2))), ValueError, r"full, got \(2, 3, 2\)"),
        (relu_moments, (MEAN, None), TypeError, "cov must be a NumPy or CuPy array, got NoneType"),
        (relu_moments, (MEAN, F32(MEAN)), TypeError, "mean is float64 but cov is float32"),
        (linear_moments, (MEAN, MEAN.T, WEIGHT, WEIGHT), ValueError, "cov must have shape"),
        (linear_moments, (MEAN, None, WEIGHT.T, WEIGHT), ValueError, r"\(O, 3\), got \(3, 4\)"),
        (linear_moments, (MEAN, None, WEIGHT, WEIGHT[1:]), ValueError, r"weight_var .* \(4, 3\)"),
        (linear_moments, (MEAN, None, WEIGHT, None), TypeError, "weight_var must be a NumPy"),
        (linear_moments, (MEAN, None, WEIGHT, WEIGHT, MEAN[0]), ValueError, r"bias_mean .* \(4,\)"),
    ],
)
def test_bad_arguments_are_named(kernel, arrays, error, message):
    with pytest.raises(error, match=message):
        kernel(*arrays)


def test_nd_refuses_integers():
    ones = nd.ones((2, 3), dtype="int32")
    with pytest.raises(TypeError, match="mean must be float32 or float64, got int32"):
        nd.relu_moments(ones, ones)


def test_a_covariance_too_large_for_memory_is_refused_with_the_remedy(monkeypatch):
    def ones(*shape):
        return np.broadcast_to(F32(1), shape)

    monkeypatch.setattr(face, "memory_size", lambda ctx: 16 * 10**9)
    message = r"\(100, 50000, 50000\) takes 1,000.0 GB .* has 16.0 GB .* diagonal .* smaller batch"
    with pytest.raises(InputError, match=message):
        linear_moments(ones(100, 3), None, ones(50_000, 3), ones(50_000, 3), full=True)
    with pytest.raises(InputError, match=message):
        relu_moments(ones(100, 50_000), ones(100, 50_000, 50_000))
