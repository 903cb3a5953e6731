import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from capsnet.kernels import _memory, dynamic_routing, route_votes
from capsnet.kernels._backend import watch_bodies
from capsnet.kernels._routing import array, native
from tests.kernels import routing_oracle as oracle
from tests.kernels.checks import LAYOUTS, TOLERANCE, assert_close

pytestmark = pytest.mark.usefixtures("poisoned")

# (B, I, J, D, K): around the vector widths, the register tiles and the ends of the tuned range.
SHAPES = [
    (1, 1, 1, 1, 1),
    (3, 5, 3, 4, 2),
    (17, 19, 5, 7, 3),
    (2, 41, 10, 16, 8),
    (133, 9, 2, 5, 9),
    (2, 3, 256, 2, 5),
    (3, 4, 3, 32, 32),
]
OPTIONS = [
    {},
    {"iterations": 1},
    {"iterations": 2, "leaky": True},
    {"iterations": 6},
    {"detach": True},
    {"iterations": 1, "detach": True, "leaky": True},
]


def problem(rng, shape, dtype=np.float64):
    """Votes large enough that the couplings are far from uniform."""
    B, I, J, D, K = shape
    u = rng.standard_normal((B, I, K))
    weight = rng.standard_normal((I, J, D, K)) / np.sqrt(K * D) * 2
    bias = rng.standard_normal((J, D)) * 0.1
    return [a.astype(dtype) for a in (u, weight, bias, rng.standard_normal((B, J, D)))]


def check_against_oracle(kernel, arrays, g, rng, *, detach=False, **options):
    """Values directly, and each gradient along a random direction by a complex step."""

    def reference(*arrays, couplings=None):
        *factors, bias = arrays
        votes = np.einsum("bik,ijdk->bijd", *factors) if len(factors) == 2 else factors[0]
        return oracle.route(votes, bias, couplings=couplings, **options)

    exact = [a.astype(np.float64) for a in arrays]
    want_v, want_c = reference(*exact)
    (v, c), pullback = kernel.vjp(*arrays, detach=detach, return_couplings=True, **options)
    assert_close(v, want_v)
    assert_close(c, want_c)
    assert np.array_equal(kernel(*arrays, detach=detach, **options), v)
    for n, gradient in enumerate(pullback(g, None)):
        assert (gradient.shape, gradient.dtype) == (arrays[n].shape, g.dtype)
        direction = rng.standard_normal(gradient.shape)
        moved = [a + 1e-30j * direction if m == n else a for m, a in enumerate(exact)]
        slope = (reference(*moved, couplings=want_c if detach else None)[0].imag * g).sum() * 1e30
        error = abs((gradient * direction).sum() - slope)
        assert error <= 10 * TOLERANCE[g.dtype.type] * np.linalg.norm(gradient)
    return want_c


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_shape_matches_the_literal_loops(body, rng, shape, dtype):
    u, weight, bias, g = problem(rng, shape, dtype)
    with watch_bodies() as calls:
        check_against_oracle(dynamic_routing, [u, weight, bias], g, rng)
        check_against_oracle(route_votes, [oracle.votes_of(u, weight).astype(dtype), bias], g, rng)
    assert set(calls) == {("dynamic_routing", body), ("route_votes", body)}


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_option_matches_the_literal_loops(body, rng, options):
    u, weight, bias, g = problem(rng, (5, 7, 3, 6, 4))
    couplings = check_against_oracle(dynamic_routing, [u, weight, bias], g, rng, **options)
    check_against_oracle(route_votes, [oracle.votes_of(u, weight), bias], g, rng, **options)
    assert options.get("iterations") == 1 or couplings.std() > 0.1


def test_work_cut_into_many_tasks_and_blocks(body, rng, monkeypatch):
    monkeypatch.setattr(native, "_SMALLEST_TASK", 1)
    monkeypatch.setattr(array, "_CPU_VOTES", 100)
    u, weight, bias, g = problem(rng, (3, 301, 3, 4, 3))
    check_against_oracle(dynamic_routing, [u, weight / 4, bias], g, rng)
    check_against_oracle(route_votes, [oracle.votes_of(u, weight / 4), bias], g, rng)


@pytest.mark.parametrize("shape", [(2, 3, 257, 2, 2), (2, 3, 2, 33, 2), (2, 3, 2, 2, 33)], ids=str)
def test_shapes_past_the_tuned_range_run_on_the_array_body(rng, shape):
    u, weight, bias, g = problem(rng, shape)
    with watch_bodies() as calls:
        check_against_oracle(dynamic_routing, [u, weight, bias], g, rng)
    assert set(calls) == {("dynamic_routing", "array")}


def test_couplings_sum_to_one_over_the_outputs(body, rng):
    u, weight, _, _ = problem(rng, (2, 5, 3, 4, 4))
    _, first = dynamic_routing(u, weight, iterations=1, return_couplings=True)
    _, last = dynamic_routing(u, weight, return_couplings=True)
    assert_close(first, np.full((2, 5, 3), 1 / 3))
    assert_close(last.sum(axis=2), np.ones((2, 5)))


def test_an_example_does_not_depend_on_its_batch(body, rng):
    u, weight, _, _ = problem(rng, (19, 6, 3, 4, 4), np.float32)
    together = dynamic_routing(u, weight)
    assert np.array_equal(dynamic_routing(u, weight), together)
    assert_close(np.concatenate([dynamic_routing(row[None], weight) for row in u]), together)


@pytest.mark.parametrize("leaky", [False, True])
@pytest.mark.parametrize("size", [0, 1e-30, 1e4, 1e18])
def test_extreme_inputs_give_finite_values_and_gradients(body, rng, size, leaky):
    u, weight, _, g = problem(rng, (3, 50, 4, 16, 8), np.float32)
    v, pullback = dynamic_routing.vjp(u * np.float32(size), weight, leaky=leaky)
    assert np.allclose(np.linalg.norm(v, axis=2), size > 1, atol=1e-4)
    assert all(np.isfinite(gradient).all() for gradient in pullback(g))


def test_nan_shows_in_its_own_example_only(body, rng):
    u, weight, _, _ = problem(rng, (5, 6, 3, 4, 4), np.float32)
    clean = dynamic_routing(u, weight)
    u[2, 3, 1] = np.nan
    v = dynamic_routing(u, weight)
    assert np.isnan(v[2]).all()
    assert np.array_equal(np.delete(v, 2, axis=0), np.delete(clean, 2, axis=0))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout(body, rng, layout):
    u, weight, bias, g = problem(rng, (3, 5, 3, 4, 2))
    check_against_oracle(dynamic_routing, [*map(layout, (u, weight, bias))], layout(g), rng)
    check_against_oracle(route_votes, [layout(oracle.votes_of(u, weight)), bias], g, rng)


def test_broadcast_arguments_and_gradient(body, rng):
    u, weight, bias, g = problem(rng, (3, 5, 3, 4, 2))
    shared, ones = np.broadcast_to(weight[:1], weight.shape), np.broadcast_to(1.0, g.shape)
    check_against_oracle(dynamic_routing, [u, shared, bias], ones, rng)


@pytest.mark.parametrize("needs", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)])
def test_only_the_needed_gradients_come_back(body, rng, needs):
    *arrays, g = problem(rng, (3, 5, 3, 4, 2))
    _, pullback = dynamic_routing.vjp(*arrays)
    for need, got, want in zip(needs, pullback(g, needs=needs), pullback(g), strict=True):
        assert np.array_equal(got, want) if need else got is None


def test_results_belong_to_the_caller(body, rng):
    *arrays, g = problem(rng, (1, 5, 3, 4, 2))
    before = [a.copy() for a in (*arrays, g)]
    results, pullback = dynamic_routing.vjp(*arrays, return_couplings=True)
    first = pullback(g, None)
    kept = [a.copy() for a in first]
    for result in results:
        result.fill(np.nan)
    dynamic_routing.vjp(*problem(rng, (1, 5, 3, 4, 2))[:3])[1](g)
    assert all(map(np.array_equal, (*first, *pullback(g, None)), kept * 2))
    assert all(map(np.array_equal, (*arrays, g), before))


def test_calls_from_several_threads_agree(body, rng):
    cases = [problem(rng, (20, 200, 5, 8, 8), np.float32) for _ in range(8)]

    def gradients(case):
        return dynamic_routing.vjp(*case[:3])[1](case[3])

    with ThreadPoolExecutor(4) as pool:
        for case, got in zip(cases, pool.map(gradients, cases), strict=True):
            assert all(map(np.array_equal, got, gradients(case)))


def test_the_votes_never_exist_all_at_once(body, rng, monkeypatch):
    monkeypatch.setattr(_memory, "_MOST_IDLE_BYTES", 0)
    B, I, J, D, K = shape = 64, 2000, 10, 32, 4
    u, weight, _, g = problem(rng, shape, np.float32)
    tracemalloc.start()
    dynamic_routing.vjp(u, weight)[1](g)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert B * I * K * 4 < peak < B * I * J * D * 4 / 2


@pytest.mark.parametrize("shape", [(0, 5, 3, 4, 2), (2, 0, 3, 4, 2)], ids=str)
def test_no_examples_or_no_inputs(body, rng, shape):
    u, weight, bias, g = problem(rng, shape)
    (v, c), pullback = dynamic_routing.vjp(u, weight, bias, return_couplings=True)
    assert_close(v, oracle.route(oracle.votes_of(u, weight), bias)[0])
    assert c.shape == shape[:3]
    gu, gweight, gbias = pullback(g, None)
    assert (gu.shape, gbias.shape) == (u.shape, bias.shape)
    assert np.array_equal(gweight, np.zeros_like(weight))
