"""The recurrent blocks against literal NumPy loops, whose gradients come from a complex step."""

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, init, nd
from capsnet.gluon import rnn

T, B, C, H = 4, 3, 5, 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def affine(w, name, x):
    return x @ w[name + "_weight"].T + w[name + "_bias"]


def lstm_step(w, x, states, name="", activation=np.tanh, gate=sigmoid):
    h, c = states
    i, f, g, o = np.split(affine(w, name + "i2h", x) + affine(w, name + "h2h", h), 4, axis=1)
    c = gate(f) * c + gate(i) * activation(g)
    h = gate(o) * activation(c)
    return [h @ w[name + "h2r_weight"].T if name + "h2r_weight" in w else h, c]


def swapped_lstm_step(w, x, states):
    return lstm_step(w, x, states, activation=sigmoid, gate=np.tanh)


def gru_step(w, x, states):
    xr, xz, xn = np.split(affine(w, "i2h", x), 3, axis=1)
    hr, hz, hn = np.split(affine(w, "h2h", states[0]), 3, axis=1)
    z = sigmoid(xz + hz)
    return [(1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * states[0]]


def lstm_layers(w, x, h, c, layers, sides):
    ends = []
    for layer in range(layers):
        halves = []
        for side in sides:
            states, outputs = [h[len(ends)], c[len(ends)]], {}
            for t in range(len(x)) if side == "l" else reversed(range(len(x))):
                states = lstm_step(w, x[t], states, f"{side}{layer}_")
                outputs[t] = states[0]
            halves.append(np.stack([outputs[t] for t in range(len(x))]))
            ends.append(states)
        x = np.concatenate(halves, axis=2)
    return [x, np.stack([h for h, _ in ends]), np.stack([c for _, c in ends])]


def ready(block, dtype="float64"):
    mx.random.seed(0)
    block.cast(dtype)
    for parameter in block.collect_params().values():
        parameter.initialize(init.Normal(0.7))
    return block


def assert_matches(block, ours, oracle, shapes, used=slice(None)):
    """Values, and the gradient of each input and weight along a random direction."""
    rng = np.random.default_rng(0)
    inputs = [nd.array(rng.standard_normal(shape), dtype="float64") for shape in shapes]
    for x in inputs:
        x.attach_grad()
    with autograd.record():
        results = ours(*inputs)[used]
    upstream = [rng.standard_normal(y.shape) for y in results]
    autograd.backward(results, [nd.NDArray(g) for g in upstream])
    variables = dict(enumerate(inputs)) | {k: p.data() for k, p in block.params_by_path().items()}
    values = {key: x.asnumpy() for key, x in variables.items()}

    def expected(values):
        return oracle(values, *(values[i] for i in range(len(inputs))))[used]

    for got, wanted in zip(results, expected(values), strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got.asnumpy(), wanted, atol=1e-12, equal_nan=False)
    for key, x in variables.items():
        direction = rng.standard_normal(x.shape)
        moved = expected(values | {key: values[key] + 1e-30j * direction})
        slope = sum((y.imag * g).sum() for y, g in zip(moved, upstream, strict=True)) * 1e30
        assert (x.grad.asnumpy() * direction).sum() == pytest.approx(slope, abs=1e-10), key


CELLS = {
    "lstm": (lambda: rnn.LSTMCell(H), lstm_step, 2),
    "swapped": (
        lambda: rnn.LSTMCell(H, activation="sigmoid", recurrent_activation=nd.tanh),
        swapped_lstm_step,
        2,
    ),
    "gru": (lambda: rnn.GRUCell(H), gru_step, 1),
}


@pytest.mark.parametrize("used", [slice(None), slice(1), slice(-1, None)], ids=str)
@pytest.mark.parametrize("name", CELLS)
def test_an_unrolled_cell(name, used):
    make, step, count = CELLS[name]
    cell = ready(make())

    def ours(x, *states):
        outputs, states = cell.unroll(T, x, states, merge_outputs=True)
        return [outputs, *states]

    def oracle(w, x, *states):
        outputs = []
        for t in range(T):
            states = step(w, x[:, t], states)
            outputs.append(states[0])
        return [np.stack(outputs, axis=1), *states]

    assert_matches(cell, ours, oracle, [(B, T, C), *[(B, H)] * count], used)


@pytest.mark.parametrize(
    ("layers", "sides", "layout", "projection", "steps"),
    [
        (1, "l", "TNC", None, 1),
        (3, "l", "NTC", None, T),
        (2, "lr", "TNC", None, T),
        (2, "lr", "NTC", 3, T),
    ],
)
def test_the_layer(layers, sides, layout, projection, steps):
    lstm = ready(rnn.LSTM(H, layers, layout, 0, sides == "lr", projection_size=projection))
    axes = (0, 1, 2) if layout == "TNC" else (1, 0, 2)

    def ours(x, *states):
        outputs, states = lstm(x.transpose(axes), states)
        return [outputs.transpose(axes), *states]

    stacked = layers * len(sides)
    shapes = [(steps, B, C), (stacked, B, projection or H), (stacked, B, H)]
    assert_matches(lstm, ours, lambda *args: lstm_layers(*args, layers, sides), shapes)


def test_without_states_the_layer_starts_from_zeros_and_gives_only_outputs():
    lstm, x = ready(rnn.LSTM(H, 2), "float32"), nd.random.normal(shape=(T, B, C))
    states = lstm.begin_state(B)
    assert [(s.shape, s.dtype, s.asnumpy().any()) for s in states] == [
        ((2, B, H), np.float32, 0)
    ] * 2
    assert np.array_equal(lstm(x).asnumpy(), lstm(x, states)[0].asnumpy())
    assert lstm.begin_state(1, func=nd.ones, dtype="float64")[0].asnumpy().sum() == 2 * H


@pytest.mark.parametrize("layers", [1, 2])
def test_dropout_acts_between_layers_and_only_in_training(layers):
    x = nd.random.normal(shape=(T, B, C), dtype="float64")
    plain = ready(rnn.LSTM(H, layers))(x).asnumpy()
    lstm = ready(rnn.LSTM(H, layers, dropout=0.5))
    assert np.array_equal(lstm(x).asnumpy(), plain)
    with autograd.train_mode():
        assert np.array_equal(lstm(x).asnumpy(), plain) == (layers == 1)


def test_unroll_takes_either_layout_or_a_list():
    cell, x = ready(rnn.GRUCell(H), "float32"), nd.random.normal(shape=(T, B, C))
    merged = cell.unroll(T, x, layout="TNC", merge_outputs=True)[0].asnumpy()
    for inputs in (list(x), x.swapaxes(0, 1)):
        outputs, [last] = cell.unroll(T, inputs)
        assert isinstance(outputs, list)
        assert np.array_equal(nd.stack(*outputs).asnumpy(), merged)
        assert np.array_equal(last.asnumpy(), merged[-1])


def test_a_row_stops_at_its_valid_length_whatever_pads_it():
    cell, lengths = ready(rnn.LSTMCell(H)), [T, 1, 2]
    x = nd.random.normal(shape=(B, T, C), dtype="float64")
    x[1, 1:] = np.nan
    with autograd.record():
        outputs, states = cell.unroll(T, x, valid_length=nd.array(lengths))
    outputs.backward()
    assert np.isfinite(cell.i2h_weight.grad().asnumpy()).all()
    for row, length in enumerate(lengths):
        alone, ends = cell.unroll(length, x[row : row + 1, :length], merge_outputs=True)
        np.testing.assert_allclose(outputs[row, :length].asnumpy(), alone[0].asnumpy())
        assert not outputs.asnumpy()[row, length:].any()
        for state, end in zip(states, ends, strict=True):
            np.testing.assert_allclose(state[row].asnumpy(), end[0].asnumpy(), equal_nan=False)


def test_a_dropout_cell_drops_in_training_and_a_bidirectional_one_only_unrolls():
    mx.random.seed(0)
    with autograd.train_mode():
        outputs, states = rnn.DropoutCell(0.5).unroll(T, nd.ones((B, T, C)), merge_outputs=True)
    assert (set(outputs.asnumpy().ravel()), states) == ({0, 2}, [])
    with pytest.raises(NotImplementedError, match="Call unroll"):
        rnn.BidirectionalCell(rnn.RNNCell(H), rnn.RNNCell(H))(outputs[0], [])


def test_saturated_gates_stay_finite_in_float32():
    cell, x = ready(rnn.LSTMCell(H), "float32"), nd.random.normal(0, 1e30, (B, T, C))
    x.attach_grad()
    with autograd.record():
        outputs, _ = cell.unroll(T, x, merge_outputs=True)
    outputs.backward()
    assert outputs.dtype == np.float32
    assert np.abs(outputs.asnumpy()).max() <= 1
    assert np.isfinite(x.grad.asnumpy()).all()


def test_names_and_deferred_shapes():
    cell, lstm = rnn.GRUCell(H, prefix="g_"), rnn.LSTM(H, 2, bidirectional=True)
    assert repr(cell) == "GRUCell(None -> 2)"
    ready(cell, "float32")(nd.ones((B, 2, 3)), cell.begin_state(B))
    ready(lstm, "float32")(nd.ones((T, B, C)))
    shapes = {name: p.shape for name, p in cell.collect_params().items()}
    assert shapes == {
        "g_i2h_weight": (6, 6),
        "g_h2h_weight": (6, 2),
        "g_i2h_bias": (6,),
        "g_h2h_bias": (6,),
    }
    paths = lstm.params_by_path()
    assert list(paths)[3:5] == ["l0_h2h_bias", "r0_i2h_weight"]
    assert (paths["r0_i2h_weight"].shape, paths["l1_i2h_weight"].shape) == ((8, C), (8, 2 * H))
    assert repr(lstm) == "LSTM(5 -> 2, TNC, num_layers=2, bidirectional)"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda cell, lstm, x: cell(x[0], cell.begin_state(1)), r"begin_state\(3\)"),
        (lambda cell, lstm, x: cell(x[0], cell.begin_state(B)[0]), "expected states"),
        (lambda cell, lstm, x: cell.unroll(T, x), "Is the layout 'NTC'"),
        (lambda cell, lstm, x: cell.unroll(B, x, valid_length=nd.ones(1)), "valid_length"),
        (lambda cell, lstm, x: lstm(x, cell.begin_state(B)), "expected states"),
        (lambda cell, lstm, x: rnn.ResidualCell(cell).unroll(B, x), "of its inputs' shape"),
        (lambda cell, lstm, x: lstm(x[0]), "laid out TNC"),
        (lambda cell, lstm, x: rnn.LSTM(H, layout="NCT"), "layout must be"),
        (lambda cell, lstm, x: rnn.LSTM(H, dropout=1), "dropout must be"),
        (lambda cell, lstm, x: rnn.GRUCell(0), "hidden_size"),
    ],
)
def test_misuse_is_named(misuse, message):
    cell, lstm = ready(rnn.LSTMCell(H), "float32"), ready(rnn.LSTM(H), "float32")
    with pytest.raises(ValueError, match=message):
        misuse(cell, lstm, nd.ones((T, B, C)))
