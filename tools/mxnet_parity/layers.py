"""Blocks and losses."""

import contextlib
import io
import tempfile
from functools import partial

from tools.mxnet_parity.harness import (
    M,
    P,
    V,
    X,
    differentiate,
    draw,
    evaluate,
    expression_case,
    prepare,
)

IMAGES, SEQUENCES, VOLUMES = (2, 2, 5, 4), (1, 2, 5), (1, 1, 3, 2, 3)


# The expression sees `nn`. The value is the input's shape.
LAYERS = {
    "nn.Dense(3)": X,
    "nn.Dense(3, activation='tanh', flatten=False, use_bias=False)": X,
    "nn.Conv2D(2, 3)": IMAGES,
    "nn.Conv2D(2, (3, 2), strides=(2, 1), padding=(1, 0), activation='relu')": IMAGES,
    "nn.Conv2D(4, 2, dilation=(3, 2), groups=2, use_bias=False, activation='sigmoid')": IMAGES,
    "nn.Conv2DTranspose(1, 3, strides=2, padding=1, output_padding=(1, 0))": (2, 2, 2, 3),
    "nn.Conv2DTranspose(4, (2, 1), dilation=2, groups=2, in_channels=2)": (1, 2, 2, 3),
    "nn.Conv2DTranspose(2, 2, activation='relu', use_bias=False)": (1, 3, 2, 1),
    "nn.MaxPool2D()": IMAGES,
    "nn.MaxPool2D(3, strides=2, padding=1, ceil_mode=True)": (1, 2, 5, 4),
    "nn.AvgPool2D((3, 2), strides=1)": (1, 2, 5, 4),
    "nn.AvgPool2D(3, strides=2, padding=1, ceil_mode=True)": (1, 2, 5, 4),
    "nn.AvgPool2D(3, strides=2, padding=1, count_include_pad=False)": (1, 2, 5, 4),
    "nn.GlobalAvgPool2D()": (2, 2, 2, 3),
    "nn.GlobalMaxPool2D()": (2, 2, 2, 3),
    "nn.BatchNorm()": (2, 2, 2, 3),
    "nn.BatchNorm(axis=2, momentum=0.5, epsilon=0.01, scale=False, center=False)": X,
    "nn.BatchNorm(use_global_stats=True)": M,
    "nn.Flatten()": X,
    "nn.LeakyReLU(0.1)": M,
    **{f"nn.Activation('{name}')": M for name in ("relu", "softrelu", "softsign")},
    "nn.Lambda('tanh')": M,
    "nn.HybridLambda(lambda F, x: F.square(x))": M,
    "nn.Conv1D(2, 2, 2, 1, 2, 2, 'NCW', 'relu')": SEQUENCES,
    "nn.Conv1DTranspose(1, 3, 2, 1, 1)": SEQUENCES,
    "nn.Conv3D(1, (2, 2, 1), (2, 1, 2), (1, 0, 0))": VOLUMES,
    "nn.MaxPool1D(2, None, 0, 'NCW', True)": SEQUENCES,
    "nn.MaxPool3D(2, None, 0, True)": VOLUMES,
    "nn.AvgPool1D(3, 2, 1, 'NCW', False, False)": SEQUENCES,
    "nn.AvgPool3D(2, (1, 2, 2), (1, 0, 0), True)": VOLUMES,
    **{f"nn.Global{kind}Pool1D()": X for kind in ("Max", "Avg")},
    **{f"nn.Global{kind}Pool3D()": (1, 2, 2, 1, 2) for kind in ("Max", "Avg")},
    "nn.ReflectionPad2D(1)": (1, 1, 2, 3),
    "nn.LayerNorm()": (2, 3),
    "nn.LayerNorm(1, 0.1, False, False)": X,
    "nn.InstanceNorm()": SEQUENCES,
    "nn.InstanceNorm(2, 0.1, scale=True)": X,
    "nn.GroupNorm(2, 0.1)": (2, 4, 2),
    "nn.Embedding(3, 2)": [[2, 0], [2, 1]],
    "nn.PReLU()": M,
    "nn.PReLU(in_channels=3)": X,
    **{f"nn.{layer}": M for layer in ("ELU(0.5)", "GELU()", "Swish(2)")},
    # MXNet's gradient is wrong below 0, so there only the values are compared.
    "nn.SELU()": P,
    "nn.SELU(prefix='')": [-2, -0.5, 0],
    "nn.Dropout(0)": M,
    "chain(nn.Sequential(), nn.Dense(2), nn.Flatten(), nn.Dense(1))[::2]": M,
    "chain(nn.HybridSequential(), nn.Dense(2), nn.Activation('tanh'))": M,
}

# The expression sees `rnn`. Each gets 3 steps of 2 rows with 2 features, and random states.
RECURRENT_LAYERS = [
    "rnn.RNN(2)",
    "rnn.RNN(1, 2, 'tanh', 'NTC', 0, True)",
    "rnn.GRU(1, 2, 'NTC', 0, True)",
    "rnn.LSTM(1, 2, bidirectional=True)",
    "rnn.LSTM(2, projection_size=1)",
]
# These are unrolled in full, and with a valid length for each row.
CELLS = [
    "rnn.RNNCell(1, 'softrelu')",
    "rnn.GRUCell(1)",
    "rnn.LSTMCell(1, activation='softsign')",
    "rnn.ResidualCell(rnn.RNNCell(2))",
    "chain(rnn.SequentialRNNCell(), rnn.LSTMCell(1), rnn.DropoutCell(0), rnn.RNNCell(1))",
    "chain(rnn.HybridSequentialRNNCell(), rnn.BidirectionalCell(rnn.RNNCell(1), rnn.GRUCell(1)))",
]


SIGNS, BITS, SHARES = [[1, -1], [-1, -1], [1, 1]], [[1, 0], [0, 0], [1, 1]], [[0.5], [0], [2]]


# The expression sees `loss`, and inputs as in OPS.
LOSSES = {
    "loss.L2Loss()(a, b)": [X, X],
    "loss.L2Loss(weight=3)(a, b, c)": [(3, 1), V, SHARES],
    "loss.L1Loss(batch_axis=1)(a, b)": [X, X],
    "loss.HuberLoss(rho=0.7)(a, b)": [X, X],
    "loss.HingeLoss()(a, b)": [M, SIGNS],
    "loss.SquaredHingeLoss(margin=0.5)(a, b, c)": [M, SIGNS, SHARES],
    "loss.SigmoidBinaryCrossEntropyLoss()(a, b)": [M, P],
    "loss.SigmoidBCELoss()(a, b, None, c)": [M, BITS, [[2, 0.5]]],
    "loss.SigmoidBCELoss(from_sigmoid=True)(a, b, c)": [P, BITS, SHARES],
    "loss.SoftmaxCrossEntropyLoss()(a, b)": [M, [1, 0, 1]],
    "loss.SoftmaxCELoss(weight=2)(a, b, c)": [M, [[1], [0], [1]], SHARES],
    "loss.SoftmaxCELoss(axis=1)(a, b)": [X, [[2, 0], [1, 1]]],
    "loss.SoftmaxCELoss(sparse_label=False, from_logits=True)(a, b)": [M, P],
    "loss.KLDivLoss()(a, b)": [M, P],
    "loss.KLDivLoss(from_logits=False)(a, b)": [M, BITS],
    "loss.LogisticLoss()(a, b, c)": [M, SIGNS, SHARES],
    "loss.LogisticLoss(2, 1, 'binary')(a, b)": [M, BITS],
    "loss.TripletLoss(0.5, 2)(a, b, c)": [M, M, M],
    "loss.PoissonNLLLoss()(a, b, c)": [M, BITS, SHARES],
    "loss.PoissonNLLLoss(2, False)(a, b)": [P, BITS],
    # Constants, since MXNet cannot differentiate this one.
    "loss.PoissonNLLLoss(compute_full=True)(a, b)": [[1, 0, -1, 2], [1, 0.5, 5, 2]],
    "loss.CosineEmbeddingLoss(2, margin=-0.3)(a, b, c)": [(4, 2), (4, 2), [1, -1, -1, -1]],
}


def _chain(container, *blocks):
    for block in blocks:
        container.add(block)
    return container


def _built(expression, mx):
    return evaluate(expression, nn=mx.gluon.nn, rnn=mx.gluon.rnn, chain=_chain)[0]


def _layer(expression, shape, mx):
    block, x = _built(expression, mx), mx.nd.array(draw(shape, 0))
    parameters = prepare(mx, block, x)
    variables = [p.data() for p in parameters if p.grad_req != "null"]
    if isinstance(shape, tuple):
        x.attach_grad()
        variables.insert(0, x)
    results = differentiate(mx, lambda: [block(x)], variables)
    # Prediction mode shows BatchNorm's running statistics, which training has just moved.
    return [*results, block(x)] if "BatchNorm" in expression else results


def _recurrent(expression, lengths, mx):
    block, is_cell = _built(expression, mx), expression in CELLS
    x = mx.nd.array(draw((2, 3, 2) if is_cell or "NTC" in expression else (3, 2, 2), 0))
    options = {"merge_outputs": True, "valid_length": lengths and mx.nd.array(lengths)}
    call = partial(block.unroll, 3, **options) if is_cell else block
    parameters = prepare(mx, block, x, call)
    shapes = [info["shape"] for info in block.state_info(2)]
    states = [mx.nd.array(draw(shape, seed)) for seed, shape in enumerate(shapes, 5)]
    for variable in (x, *states):
        variable.attach_grad()

    def outputs():
        y, ends = call(x, states)
        return [y, *ends]

    if "projection_size" in expression:  # MXNet has no gradient for it on a CPU
        results = outputs()
    else:
        results = differentiate(mx, outputs, [x, *states, *(p.data() for p in parameters)])
    return [mx.nd.concat(*(each.reshape(-1) for each in results), dim=0), list(results[0].shape)]


def own_cell_and_a_stack_stepped_by_hand(mx):
    rnn = mx.gluon.rnn

    class Summing(rnn.HybridRecurrentCell):
        def state_info(self, batch_size=0):
            return [{"shape": (batch_size, 2)}]

        def hybrid_forward(self, F, x, states):
            return states[0], [states[0] + x]

    cell = _chain(rnn.SequentialRNNCell(), Summing(), rnn.ResidualCell(Summing()))
    x = mx.nd.array(draw((3, 1, 2), 0))
    output, states = cell(x[0], cell.begin_state(func=mx.nd.ones, batch_size=1, ctx=mx.cpu()))
    outputs, ends = cell.unroll(3, x, states, "TNC")
    return [output, *outputs, *ends, len(cell)]


def own_sequential(mx):
    nn = mx.gluon.nn

    class Residual(nn.HybridSequential):
        def __init__(self):
            super().__init__()
            self.first = nn.Activation("tanh")
            self.add(nn.Swish())

        def hybrid_forward(self, F, x):
            return x + super().hybrid_forward(F, x)

    net = Residual()
    return [net(mx.nd.array(draw(M, 0))), list(net._children)]


def own_loss(mx):
    loss = mx.gluon.loss

    class Cubic(loss.Loss):
        def __init__(self, weight=2, batch_axis=0, **kwargs):
            super().__init__(weight, batch_axis, **kwargs)

        def hybrid_forward(self, F, pred, label, sample_weight=None):
            cubes = F.abs(pred - loss._reshape_like(F, label, pred)) ** 3
            cubes = loss._apply_weighting(F, cubes, self._weight, sample_weight)
            return F.mean(cubes, axis=self._batch_axis, exclude=True)

    return [Cubic()(*(mx.nd.array(draw(spec, 1)) for spec in (P, (6,), SHARES))), repr(Cubic())]


def sampled_weights_put_into_a_net(mx):
    """The way of Bayes by backprop in "The Straight Dope"."""
    net = mx.gluon.nn.Dense(2, in_units=2, use_bias=False)
    mu = mx.gluon.parameter.Parameter("mu", shape=(2, 2), init=mx.init.Constant(0.5))
    net.collect_params().initialize(ctx=[mx.cpu()])
    mu.initialize(ctx=mx.cpu())
    with mx.autograd.record():
        net.weight._data[0] = mu.data(mx.cpu()) * mx.nd.array(draw((2, 2), 0))
        y = net(mx.nd.array(draw(M, 1)))
    y.backward()
    return [y, *mu.list_grad(), *mu.list_data(), mu.list_ctx() == [mx.cpu()]]


def descriptions(mx):
    nn, rnn = mx.gluon.nn, mx.gluon.rnn
    inner = _chain(nn.Sequential(), nn.Dense(2, "relu"), nn.Dropout(0.5), nn.Lambda("tanh"))
    convolution = nn.Conv2D(4, 3, padding=1, activation="softrelu", use_bias=False, in_channels=2)
    others = nn.Embedding(3, 2), nn.LeakyReLU(0.1), rnn.GRU(2, 2, dropout=0.5), rnn.RNN(2)
    return [repr(_chain(nn.Sequential(), inner, convolution, *others))]


def hooks_and_summary(mx):
    nn, calls = mx.gluon.nn, []
    shared, x = nn.Dense(3), mx.nd.ones((2, 3))
    net = _chain(nn.Sequential(), shared, nn.BatchNorm(), nn.Dense(3, params=shared.params))
    net.initialize()
    shared.register_forward_pre_hook(lambda block, args: calls.append(f"before {len(args)}"))
    with net.register_forward_hook(lambda block, args, y: calls.append(f"after {y.shape}")):
        net(x)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        net.summary(x)
    return [calls, printed.getvalue().splitlines()[:8]]


def names_in_files(mx):
    rnn = mx.gluon.rnn
    both = rnn.BidirectionalCell(rnn.RNNCell(1, input_size=1), rnn.GRUCell(1, input_size=1))
    layers = rnn.GRU(1, input_size=1), rnn.RNN(1, bidirectional=True, input_size=1)
    net = _chain(mx.gluon.nn.Sequential(), *layers, rnn.ResidualCell(both), mx.gluon.nn.PReLU())
    net.initialize()
    with tempfile.TemporaryDirectory() as folder:
        net.save_parameters(f"{folder}/net")
        return [[name for name in sorted(mx.nd.load(f"{folder}/net")) if "h2h" not in name]]


def names(mx):
    nn = mx.gluon.nn
    net = nn.Sequential(prefix="m_")
    with net.name_scope():
        inner = nn.HybridSequential()
        with inner.name_scope():
            inner.add(nn.Conv2D(1, 1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
        net.add(inner, nn.Dense(2), nn.Dense(2, prefix="out_", use_bias=False))
    selected = [list(net.collect_params(pattern)) for pattern in (None, "weight", ".*weight")]
    by_path = getattr(net, "params_by_path", None) or net._collect_params_with_prefix
    return [*selected, list(by_path()), [block.name for block in inner], list(net.params.keys())]


CASES = {
    **{e: partial(_layer, e, shape) for e, shape in LAYERS.items()},
    **{e: partial(expression_case, e, specs) for e, specs in LOSSES.items()},
    **{e: partial(_recurrent, e, None) for e in (*RECURRENT_LAYERS, *CELLS)},
    **{f"{e}, valid_length": partial(_recurrent, e, [2, 3]) for e in CELLS},
    **{
        case.__name__: case
        for case in (
            own_cell_and_a_stack_stepped_by_hand,
            own_sequential,
            own_loss,
            sampled_weights_put_into_a_net,
            descriptions,
            hooks_and_summary,
            names_in_files,
            names,
        )
    },
}
