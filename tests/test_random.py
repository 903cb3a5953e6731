import numpy as np
import pytest
from scipy import stats

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.nd import _draws
from capsnet.nd._streams import keyed


def weights():
    layer = gluon.nn.Dense(3, in_units=4)
    layer.initialize()
    return layer.weight.data()


def shuffled():
    return next(iter(gluon.data.DataLoader(np.arange(20), 20, shuffle=True)))


def dropped():
    with autograd.train_mode():
        return gluon.nn.Dropout(0.5)(nd.ones(64))


SOURCES = [weights, shuffled, dropped, lambda: nd.random.normal(shape=5)]


@pytest.mark.parametrize("draw", SOURCES)
def test_one_seed_repeats_everything(draw):
    def run(seed):
        mx.random.seed(seed)
        return [draw().asnumpy().tolist() for _ in range(2)]

    assert run(1) == run(1) != run(2)
    assert run(1)[0] != run(1)[1]


@pytest.mark.parametrize("draw", SOURCES)
def test_a_keyed_scope_depends_on_its_key_alone(draw):
    def run(*key):
        with keyed(*key):
            return str(draw().asnumpy())

    first = run(1, 2)
    mx.random.seed(5)
    assert run(1, 2) == first
    assert len({first, run(2, 1), run(1, 3), run(1, 2, 0)}) == 4


def test_a_keyed_scope_leaves_the_seeded_stream_alone():
    mx.random.seed(0)
    expected = float(nd.random.uniform())
    mx.random.seed(0)
    with keyed(0):
        nd.random.uniform()
    assert float(nd.random.uniform()) == expected


def test_a_deferred_init_does_not_shift_the_noise():
    with keyed(3):
        expected = dropped()
    with keyed(3):
        weights()
        assert (dropped() == expected).min()


@pytest.mark.parametrize(
    ("draw", "arguments", "dtype", "mean", "deviation"),
    [
        (nd.random.normal, (3, 2), np.float32, 3, 2),
        (nd.random.uniform, (-1, 5), np.float32, 2, 3**0.5),
        (nd.random.randint, (2, 4), np.int32, 2.5, 0.5),
    ],
)
def test_distributions(draw, arguments, dtype, mean, deviation):
    mx.random.seed(0)
    x = draw(*arguments, shape=(200, 100)).asnumpy()
    assert (x.dtype, x.shape) == (dtype, (200, 100))
    assert (x.mean(), x.std()) == pytest.approx((mean, deviation), abs=0.05)


@pytest.mark.parametrize("seed", [-1, 0.5, None])
def test_bad_seeds_are_refused(seed):
    with pytest.raises(ValueError, match="whole numbers"):
        mx.random.seed(seed)


@pytest.mark.parametrize(("name", "law"), [("normal", stats.norm), ("uniform", stats.uniform)])
def test_draws_in_bulk_follow_their_law_and_are_independent(name, law):
    mx.random.seed(0)
    values = getattr(nd.random, name)(shape=(3, 66_667)).asnumpy()
    assert (values.shape, values.dtype) == ((3, 66_667), np.float32)
    flat = values.ravel().astype(float)
    assert stats.kstest(flat, law.cdf).pvalue > 0.01
    for lag in (1, (flat.size + 1) // 2):  # the pairs that share their random bits
        for power in (1, 2):
            assert abs(np.corrcoef(flat[lag:] ** power, flat[:-lag] ** power)[0, 1]) < 0.012


@pytest.mark.parametrize("bits", [0, 2**64 - 1])
def test_extreme_bits_give_ordinary_numbers(monkeypatch, bits):
    monkeypatch.setattr(_draws, "_words", lambda _, n: np.full(n, bits >> 32, np.uint32))
    assert 0 <= float(nd.random.uniform(shape=5000).max()) < 1
    assert float(nd.random.normal(shape=5000).abs().max()) < 6.8


def test_seeding_one_device_leaves_the_noise_of_the_others():
    def draws(*reseeding):
        mx.random.seed(0)
        first = float(mx.random.uniform())
        if reseeding:
            mx.random.seed(*reseeding)
        return first, float(mx.random.uniform()), shuffled().asnumpy().tolist()

    plain, on_gpu, on_cpu = draws(), draws(1, mx.gpu()), draws(1, mx.cpu())
    assert on_gpu[1] == plain[1] != on_cpu[1]
    assert plain[2] != on_gpu[2] == on_cpu[2]
    assert on_cpu == draws(1, "all")


def test_arrays_as_parameters_give_each_pair_its_own_law():
    mx.random.seed(0)
    a, b = nd.array([[-1, 5]]), nd.array([[0.5, 7]])
    normal, uniform = nd.random.normal(a, b, 9000).asnumpy(), nd.random.uniform(a, b, 9000)
    assert [*normal.mean(2)[0], *normal.std(2)[0]] == pytest.approx([-1, 5, 0.5, 7], rel=0.04)
    assert [*uniform.min(2)[0].raw, *uniform.max(2)[0].raw] == pytest.approx(
        [-1, 5, 0.5, 7], abs=0.01
    )


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda x: nd.random.randn(*x.shape, loc=3, scale=2), 3, 2),
        (lambda x: nd.random.normal_like(x, 3, 2), 3, 2),
        (lambda x: nd.random.uniform_like(x, -1, 5), 2, 3**0.5),
        (lambda x: nd.random_normal(3, 2, x.shape), 3, 2),
        (lambda x: nd.random_uniform(-1, 5, x.shape), 2, 3**0.5),
        (lambda x: nd.sample_normal(x + 3, x + 2), 3, 2),
        (lambda x: nd.sample_uniform(x - 1, x + 5), 2, 3**0.5),
        (lambda x: (mx.random.normal(3, 2, out=x), x)[1], 3, 2),
    ],
)
def test_other_forms_pass_their_parameters_on(draw, mean, deviation):
    mx.random.seed(0)
    x = draw(nd.zeros((200, 100))).asnumpy()
    assert (x.mean(), x.std()) == pytest.approx((mean, deviation), abs=0.05)


def test_shuffle_reorders_whole_rows_of_a_copy():
    mx.random.seed(0)
    x = nd.arange(40).reshape(20, 2)
    rows = nd.random.shuffle(x).asnumpy().tolist()
    assert rows != sorted(rows) == x.asnumpy().tolist()


def test_multinomial_follows_each_row_and_differentiates_its_log_probability():
    mx.random.seed(0)
    rows = np.array([[0, 0.2, 0.8, 0], [0.5, 0, 0.1, 0.4], [0, 0, 0, 1]])
    x = nd.array(rows)
    x.attach_grad()
    with autograd.record():
        indices, logs = nd.random.multinomial(x, 5000, get_prob=True)
    logs.backward()
    counts = np.array([np.bincount(row, minlength=4) for row in indices.asnumpy()])
    np.testing.assert_allclose(counts / 5000, rows, rtol=0.1)
    np.testing.assert_allclose(np.exp(logs), np.take_along_axis(rows, indices.raw, 1), rtol=1e-6)
    np.testing.assert_allclose(x.grad.asnumpy() * rows, counts, rtol=1e-3)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: nd.random.normal(nd.ones(2), 1), TypeError, "two numbers or two NDArrays"),
        (lambda: nd.random.uniform(nd.ones(2), 1), TypeError, "two numbers or two NDArrays"),
        (lambda: nd.random.normal(nd.ones(2), nd.ones(1)), ValueError, "of one shape"),
        (lambda: nd.random.normal(shape=3, out=nd.ones(2)), ValueError, "cannot store"),
        (lambda: nd.random.multinomial(nd.array([-1, 2])), ValueError, "expected probabilities"),
        (lambda: nd.random.multinomial(nd.zeros(2)), ValueError, "expected probabilities"),
        (lambda: mx.random.seed(0, "gpu"), TypeError, "expected a device"),
    ],
)
def test_bad_parameters_are_refused(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
