"""The CUDA bodies of squash and routing against the NumPy body, in the simulator and on a GPU."""

import itertools

import numpy as np
import pytest

from capsnet import kernels
from capsnet._devices import array_module, context_of, gpu, to_context
from capsnet.kernels import _backend
from capsnet.kernels._routing.cuda_plan import plan_gradient, plan_sweep
from tests.kernels import routing_oracle

DTYPES = [np.float32, np.float64]
RAGGED = (5, 7, 3, 5, 3)

# (B, I, J, D, K). Each pair lies on the two sides of a switch in cuda_plan.py.
SHAPES = [
    (1, 1, 1, 1, 1),
    (70, 3, 3, 2, 2),  # fewer threads to an input than examples to a thread
    (16, 4, 10, 16, 8),  # one whole tile, span and part ...
    (17, 9, 10, 16, 8),  # ... and a ragged second one
    (9, 5, 5, 12, 4),  # whole quads, but padded
    (3, 5, 16, 16, 8),  # one stripe and one chunk of k ...
    (3, 5, 17, 13, 9),  # ... and two
    (5, 2, 64, 32, 5),  # one quad to a thread ...
    (3, 2, 65, 17, 12),  # ... two ...
    (2, 2, 256, 32, 32),  # ... and four, at the top of the range
]


@pytest.fixture(autouse=True)
def numpy_body_on_the_host(monkeypatch):
    monkeypatch.delenv("CAPSNET_KERNELS", raising=False)
    monkeypatch.setattr(_backend, "native", lambda: None)


def normal(rng, shape, dtype):
    return rng.normal(size=shape).astype(dtype)


def routing_case(sizes, dtype, *, fused=True, bias=True):
    """A kernel and its arrays, scaled so that the couplings are neither uniform nor saturated."""
    B, I, J, D, K = sizes
    rng, scale = np.random.default_rng(sizes), dtype((J / I / D) ** 0.25)
    biases = [normal(rng, (J, D), dtype) / 4] if bias else []
    if not fused:
        return kernels.route_votes, [normal(rng, (B, I, J, D), dtype) * scale, *biases]
    weight = normal(rng, (I, J, D, K), dtype) * scale / dtype(K**0.5)
    return kernels.dynamic_routing, [normal(rng, (B, I, K), dtype), weight, *biases]


def evaluate(kernel, arrays, gradient, needs=None, **options):
    """The results and then the gradients, in one list."""
    result, pullback = kernel.vjp(*arrays, **options)
    results = result if isinstance(result, tuple) else (result,)
    return [*results, *pullback(gradient, *[None] * (len(results) - 1), needs=needs)]


def upstream(kernel, arrays):
    first = arrays[0]
    if kernel is kernels.squash:
        shape = first.shape
    else:
        shape = (len(first), *(first.shape[2:] if first.ndim == 4 else arrays[1].shape[1:3]))
    return normal(np.random.default_rng(1), shape, first.dtype)


def assert_close(found, expected, dtype):
    """Against the largest expected value. NaN fails."""
    assert (found.shape, found.dtype) == (expected.shape, dtype)
    tolerance = (2e-5 if dtype == np.float32 else 1e-12) * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)


@pytest.fixture
def on_device(cupy, no_sync):
    """`evaluate` on the device, from and to NumPy arrays. It must not sync or change its inputs."""

    def run(kernel, arrays, view=lambda array: array, body="cuda", **options):
        hosts = [*arrays, upstream(kernel, arrays)]
        *given, gradient = placed = [view(cupy.asarray(host)) for host in hosts]
        before = [array.get() for array in placed]
        with _backend.watch_bodies() as bodies, no_sync():
            found = evaluate(kernel, given, gradient, **options)
        assert bodies == [(kernel.__name__, body)]
        assert [array.get().tobytes() for array in placed] == [each.tobytes() for each in before]
        return [None if array is None else array.get() for array in found]

    return run


@pytest.fixture
def check(on_device):
    """Compares with the NumPy body in float64."""

    def run(kernel, arrays, view=lambda array: array, body="cuda", **options):
        *wide, gradient = (view(a).astype(np.float64) for a in (*arrays, upstream(kernel, arrays)))
        expected = evaluate(kernel, wide, gradient, **options)
        found = on_device(kernel, arrays, view, body, **options)
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours is None) == (theirs is None)
            if ours is not None:
                assert_close(ours, theirs, arrays[0].dtype)

    return run


both_kernels = pytest.mark.parametrize("fused", [True, False], ids=["weights", "votes"])
both_dtypes = pytest.mark.parametrize("dtype", DTYPES)


@both_kernels
@both_dtypes
@pytest.mark.parametrize("sizes", SHAPES, ids=str)
def test_routing_matches_numpy(check, sizes, dtype, fused):
    check(*routing_case(sizes, dtype, fused=fused), return_couplings=True, leaky=sizes[2] % 2)


def test_the_shapes_reach_both_sides_of_each_switch():
    sweeps = [plan_sweep(*sizes, 4) for sizes in SHAPES]
    gradients = [plan_gradient(*sizes, 4) for sizes in SHAPES]
    assert {plan.examples for plan in sweeps} == {1, 2, 3, 4}
    assert {plan.lanes for plan in sweeps} == {1, 2, 4, 8}
    for count in (
        [plan.groups for plan in sweeps],
        [plan.parts for plan in sweeps],
        [plan.blocks // plan.parts for plan in sweeps],
        [plan.warps for plan in gradients],
        [plan.stripes for plan in gradients],
        [plan.parts for plan in gradients],
    ):
        assert min(count) == 1 < max(count)


def test_spans_longer_than_the_least(check):
    sizes = (40, 1100, 3, 5, 3)
    assert plan_sweep(*sizes, 8).span > 4
    check(*routing_case(sizes, np.float64), iterations=2)


@both_kernels
@pytest.mark.parametrize("iterations", [1, 2, 3, 6])
def test_every_option(check, iterations, fused):
    for bias, leaky, detach, return_couplings in itertools.product([False, True], repeat=4):
        check(
            *routing_case(RAGGED, np.float64, fused=fused, bias=bias),
            iterations=iterations,
            leaky=leaky,
            detach=detach,
            return_couplings=return_couplings,
        )


@both_kernels
def test_only_needed_gradients_come_back(check, fused):
    kernel, arrays = routing_case(RAGGED, np.float32, fused=fused)
    for needs in itertools.product([False, True], repeat=len(arrays)):
        check(kernel, arrays, needs=needs)


def test_unneeded_gradients_launch_nothing(standin):
    kernel, arrays = routing_case(RAGGED, np.float32)
    capsules, pullback = kernel.vjp(*map(standin.cupy.asarray, arrays))
    with standin.recording() as launches:
        pullback(capsules, needs=(False, False, True))
    names = {launch.name.partition("<")[0] for launch in launches}
    assert names == {"finish_round_gradient", "sweep", "sum_rows"}


@pytest.mark.parametrize("iterations", [1, 4])
@pytest.mark.parametrize("leaky", [False, True])
def test_a_plain_call_matches_the_literal_loops(cupy, iterations, leaky):
    kernel, (u, weight, bias) = routing_case(RAGGED, np.float64)
    v, c = routing_oracle.route(routing_oracle.votes_of(u, weight), bias, iterations, leaky)
    arrays = [cupy.asarray(array) for array in (u, weight, bias)]
    assert_close(kernel(*arrays, iterations=iterations, leaky=leaky).get(), v, np.float64)
    _, couplings = kernel(*arrays, iterations=iterations, leaky=leaky, return_couplings=True)
    assert_close(couplings.get(), c, np.float64)


@both_kernels
@pytest.mark.parametrize("sizes", [RAGGED, (1, 1, 1, 1, 1)], ids=str)
def test_a_pullback_repeats_whatever_happens_to_the_results(cupy, sizes, fused):
    kernel, arrays = routing_case(sizes, np.float32, fused=fused)
    gradient = cupy.asarray(upstream(kernel, arrays))
    results, pullback = kernel.vjp(*map(cupy.asarray, arrays), return_couplings=True)
    first = pullback(gradient, None)
    saved = [array.get() for array in first]
    for array in (*results, *first):
        array.fill(np.nan)
    for again, before in zip(pullback(gradient, None), saved, strict=True):
        assert np.array_equal(again.get(), before)


@both_dtypes
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1,), 0),
        ((37, 9, 8), -1),
        ((5, 3), 1),
        ((3, 13), 1),
        ((3, 128), 1),
        ((2, 1001), 1),
        ((3, 20, 7), 1),
        ((3, 20, 8), 1),
        ((6, 5, 61), 0),
    ],
)
def test_squash_matches_numpy(check, shape, axis, dtype):
    check(kernels.squash, [normal(np.random.default_rng(0), shape, dtype) / 2], axis=axis)


def case_of(name, dtype):
    if name == "squash":
        return kernels.squash, [normal(np.random.default_rng(0), (5, 7, 8), dtype)]
    return routing_case((5, 7, 10, 16, 8), dtype, fused=name == "dynamic_routing", bias=False)


all_kernels = pytest.mark.parametrize("name", ["squash", "dynamic_routing", "route_votes"])


def transposed(array):
    return array.T.copy().T


def sliced(array):
    return array.repeat(2, axis=-1)[..., ::2]


def backwards(array):
    return array[::-1]


def broadcast(array):
    return array_module(array).broadcast_to(array[:1], array.shape)


def misaligned(array):
    flat = array.reshape(-1)
    return array_module(array).concatenate([flat[:1], flat])[1:].reshape(array.shape)


@pytest.mark.parametrize("view", [transposed, sliced, backwards, broadcast, misaligned])
def test_any_view_serves_as_input_and_as_gradient(check, view):
    check(*case_of("squash", np.float32), view)
    for fused in (True, False):
        check(*routing_case((5, 7, 10, 16, 8), np.float32, fused=fused), view)


@all_kernels
def test_integers_and_mixed_arrays_are_refused(cupy, name):
    kernel, arrays = case_of(name, np.float32)
    with pytest.raises(TypeError, match="int32"):
        kernel(*(cupy.asarray(array.astype(np.int32)) for array in arrays))
    if name == "dynamic_routing":
        u, weight = arrays
        with pytest.raises(TypeError, match="float64"):
            kernel(cupy.asarray(u), cupy.asarray(weight.astype(np.float64)))
        with pytest.raises(ValueError, match="cpu"):
            kernel(cupy.asarray(u), weight)


@all_kernels
@both_dtypes
@pytest.mark.parametrize("scale", [0, 1e-30, 1e18])
def test_extreme_values_give_finite_results_and_gradients(on_device, name, dtype, scale):
    kernel, (first, *rest) = case_of(name, dtype)
    found = on_device(kernel, [first * dtype(scale), *rest])
    assert all(np.isfinite(array).all() for array in found)
    lengths = np.linalg.norm(found[0], axis=-1)
    assert lengths.max() == pytest.approx(float(scale > 1), abs=1e-5)


@all_kernels
def test_nan_stays_in_its_example(on_device, name):
    kernel, arrays = case_of(name, np.float32)
    clean = on_device(kernel, arrays)[:2]
    for example in (0, 4):  # surplus threads mirror the first and the last
        spoiled = arrays[0].copy()
        spoiled[example].flat[-1] = np.nan
        for found, before in zip(on_device(kernel, [spoiled, *arrays[1:]]), clean, strict=False):
            assert np.isnan(found[example, -1]).all()
            assert np.array_equal(np.delete(found, example, 0), np.delete(before, example, 0))


def test_an_example_does_not_depend_on_its_batch(on_device):
    kernel, (u, *rest) = routing_case((17, 9, 10, 16, 8), np.float32)
    alone, together = on_device(kernel, [u[16:], *rest])[0], on_device(kernel, [u, *rest])[0]
    assert_close(alone, together[16:], np.float32)


@both_kernels
@pytest.mark.parametrize("sizes", [(2, 2, 257, 2, 2), (2, 2, 2, 33, 2)], ids=str)
def test_a_shape_past_the_range_runs_the_array_body_on_the_device(check, sizes, fused):
    check(*routing_case(sizes, np.float64, fused=fused), body="array")


def test_a_long_input_capsule_and_an_empty_batch_run_the_array_body(check):
    check(*routing_case((2, 2, 2, 2, 33), np.float64), body="array")
    check(*routing_case((0, 2, 2, 2, 2), np.float64), body="array")


def test_results_stay_on_their_inputs_device(standin):
    kernel, arrays = routing_case(RAGGED, np.float32)
    *given, g = (to_context(a, gpu(1)) for a in (*arrays, upstream(kernel, arrays)))
    found = evaluate(kernel, given, g, return_couplings=True)
    assert {context_of(array) for array in found} == {gpu(1)}
