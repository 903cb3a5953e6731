"""The functions of `nd`, as expressions."""

from functools import partial

from tools.mxnet_parity.harness import (
    M,
    P,
    Positive,
    V,
    X,
    expression_case,
)

TIES = [[0, 2, 2], [-1, 0, 1]]


# The expression sees `nd` and its inputs `a`, `b` and `c`. It is also the case's name.
OPS = {
    **{f"nd.{name}(a)": [M] for name in ("abs", "cos", "erf", "exp", "floor", "negative", "relu")},
    "nd.expm1(a)": [M],
    **{f"nd.{name}(a)": [M] for name in ("sigmoid", "sign", "sin", "softsign", "square", "tanh")},
    **{f"nd.{name}(a)": [P] for name in ("log", "log1p", "sqrt")},
    "nd.clip(a, -0.5, 0.4)": [X],
    "-abs(a).sqrt().exp().log().square().tanh().sigmoid().relu().abs().clip(0, 0.6)": [M],
    # Two operands
    **{
        f"nd.{name}(a, b)": [(2, 1, 2), (3, 1)]
        for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")
    },
    **{
        f"nd.broadcast_{name}(a, b)": [M, (1, 2)]
        for name in ("add", "sub", "mul", "div", "maximum", "minimum")
    },
    "nd.power(a, b)": [P, (1, 2)],
    "nd.broadcast_power(a, b)": [P, M],
    "nd.modulo(a, b)": [P, Positive((1, 2))],
    "nd.broadcast_mod(a, b)": [P, P],
    "(a + 2) * (3 - a) / 4 + (1 + a) * (a - 1) - 2 * a": [M],
    "2 / a + a**3 + a**0.5 + 2**a + a % 0.3": [P],
    "a * b - a / b + a": [M, (2,)],
    "nd.maximum(a, 0.2) + nd.minimum(-0.2, a)": [X],
    **{
        f"nd.{prefix}{name}(a, b)": [TIES, [[0, 1, 2]]]
        for prefix in ("", "broadcast_")
        for name in ("equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal")
    },
    "[a == 0, a != 0, a > 0, a >= 0, a < 0, a <= 0, 1 < a]": [TIES],
    "nd.where(a, b, c)": [TIES, (2, 3), (2, 3)],
    "nd.where(a, b, -c)": [[1, 0, 1], M, M],
    # Along axes
    **{
        f"nd.{name}(a{options})": [X]
        for name in ("sum", "mean", "max", "min")
        for options in ("", ", axis=1", ", (0, -1), keepdims=True", ", axis=0, exclude=True")
    },
    "[a.sum(), a.mean(0, exclude=True), a.max(0), a.min(keepdims=True), a.norm()]": [V],
    "nd.norm(a, axis=-1)": [X],
    "nd.norm(a, axis=(0, 1), keepdims=True)": [X],
    "nd.norm(a, ord=1, axis=1)": [X],
    "[nd.argmax(a, axis=1), nd.argmin(a, axis=0, keepdims=True), a.argmax(), a.argmin(1)]": [TIES],
    "nd.softmax(a)": [X],
    "nd.softmax(a, axis=1, temperature=2)": [X],
    "nd.log_softmax(a)": [X],
    "a.log_softmax(axis=0, temperature=0.5) + a.softmax(axis=1)": [X],
    # Shapes
    **{
        f"nd.reshape(a, {codes})": [X]
        for codes in (
            (4, 3),
            (0, -1),
            (-1, 0),
            (0, -2, 1),
            (-3, 0),
            (-4, 1, -1, -3),
            (-4, -1, 2, -2),
        )
    },
    "[a.reshape(3, 4), a.reshape(shape=(-1,)), a.flatten(), a.T, a.swapaxes(0, 1)]": [X],
    "[a.expand_dims(1).squeeze(), a.transpose((1, 0)), a.tile(2), a.repeat(2, axis=0)]": [M],
    "nd.flatten(a)": [V],
    "nd.expand_dims(a, -1)": [M],
    "[nd.squeeze(a), nd.squeeze(a, axis=2)]": [(1, 3, 1)],
    "nd.squeeze(a)": [(1, 1)],
    "nd.transpose(a, (1, 2, 0))": [X],
    "nd.swapaxes(a, 0, 2)": [X],
    "nd.broadcast_to(a, (0, 3))": [(2, 1)],
    "nd.broadcast_like(a, b)": [(1, 2), M],
    "nd.broadcast_axis(a, axis=(0, 2), size=(2, 3))": [(1, 2, 1)],
    "[nd.tile(a, (2, 1)), nd.tile(a, (2, 1, 2))]": [M],
    "[nd.repeat(a, 2), nd.repeat(a, 3, axis=-1)]": [M],
    "nd.concat(a, b, a)": [M, (3, 1)],
    "nd.concat(a, b, dim=0)": [M, (1, 2)],
    "[nd.stack(a, b), nd.stack(a, b, axis=-1)]": [M, M],
    "nd.split(a, 3)": [X],
    "nd.split(a, num_outputs=2, axis=-1, squeeze_axis=True)[1]": [X],
    "a.split(1)": [M],
    # Products
    "nd.dot(a, b)": [X, (2, 3, 2)],
    "nd.dot(a, a)": [V],
    "nd.dot(b, a)": [(2,), M],
    "nd.dot(a, b, transpose_a=True)": [X, (2, 4)],
    "nd.dot(a, b, transpose_b=True)": [M, X],
    "nd.dot(a, b, transpose_a=True, transpose_b=True)": [M, (4, 3)],
    "nd.batch_dot(a, b)": [X, (2, 2, 4)],
    "nd.batch_dot(a, b, transpose_a=True, transpose_b=True)": [X, (2, 1, 3)],
    # Indexing
    "[a[1], a[-1, 2], a[1, 2, 0], a[:, 1], a[..., 1:], a[::-1, ::2], a[:, None, 0], a[:]]": [X],
    "[a[1], a[1:], list(a)[2]]": [V],
    "a[b]": [M, [2, 0, 2]],
    "a[b, :, c]": [X, [0, 1, 1], [1, 0, 0]],
    "[a[[1, 1], [0, 2]], a[:, [2, 2]], a[0, [1, 0]]]": [X],
    "nd.slice_axis(a, 1, 1, None) + a.slice_axis(axis=-2, begin=0, end=-1)": [X],
    "nd.take(a, b)": [M, [[2, 2], [-1, 7]]],
    "a.take(b, axis=1, mode='wrap')": [X, [4, -1]],
    "nd.pick(a, b)": [M, [1, 0, 5]],
    "a.pick(b, axis=1, keepdims=True)": [X, [[0, 2], [1, -3]]],
    "[nd.one_hot(a, 3), a.one_hot(2, on_value=5, off_value=-1, dtype='int32')]": [[2, 0, 3, -1]],
    "[nd.topk(a), nd.topk(a, axis=1, k=2, is_ascend=True), nd.topk(a, 1, 2, 'mask')]": [X],
    "nd.topk(a, axis=1, k=2, ret_typ='value')": [X],
    "nd.topk(a, axis=0, ret_typ='both')": [M],
    # Copies
    "[a.copy(), a.astype('float64').astype(a.dtype), nd.cast(a, a.dtype)]": [M],
    "nd.cast(a, 'int32') / 2": [[-3.7, 3.7]],
    "nd.stop_gradient(a) * b": [M, M],
    # New arrays
    "[nd.array([[1, 2]]), nd.array(a.asnumpy().astype('int64')), nd.array(a.astype('int32'))]": [
        TIES
    ],
    "[nd.zeros(2), nd.ones((1, 2), dtype='int32'), nd.full((2,), 7)]": [],
    "[nd.eye(2), nd.eye(2, 3, 1)]": [],
    "[nd.arange(3), nd.arange(1, 2, 0.25), nd.arange(2, dtype='int64')]": [],
    "[nd.zeros_like(a), nd.ones_like(a)]": [TIES],
}


SIGNAL, IMAGE, VOLUME = (2, 2, 5), (1, 2, 3, 4), (2, 2, 3, 2, 2)
LENGTHS = [2, 1, 2]

# The operators behind layers.
OPS |= {
    "nd.Convolution(a, b, c, kernel=2, stride=2, dilate=2, pad=1, num_filter=3)": [
        SIGNAL,
        (3, 2, 2),
        V,
    ],
    "nd.Convolution(kernel=(2, 3), data=a, weight=b, pad=(0, 1), stride=(1, 2), num_filter=2, "
    "num_group=2, no_bias=True, layout='NCHW', name='fwd')": [IMAGE, (2, 1, 2, 3)],
    "nd.Convolution(a, b, c, (2, 1, 2), (2, 1, 1), (2, 1, 1), (1, 0, 0), 3)": [
        VOLUME,
        (3, 2, 2, 1, 2),
        V,
    ],
    "nd.Deconvolution(a, b, kernel=3, stride=2, pad=1, adj=1, num_filter=1)": [SIGNAL, (2, 1, 3)],
    "nd.Deconvolution(a, b, c, kernel=(2, 2), stride=(2, 1), pad=(1, 1), num_filter=2, "
    "num_group=2, no_bias=False)": [IMAGE, (2, 1, 2, 2), (2,)],
    "nd.UpSampling(a, scale=2, sample_type='nearest')": [(1, 2, 1, 2)],
    "nd.UpSampling(a, b, scale=2, sample_type='bilinear', num_filter=2)": [
        (1, 2, 1, 2),
        (2, 1, 4, 4),
    ],
    "nd.Pooling(a, kernel=2, stride=2, pooling_convention='full')": [SIGNAL],
    "nd.Pooling(a, kernel=3, pool_type='avg', stride=2, pad=1, count_include_pad=False)": [SIGNAL],
    "[nd.Pooling(a, (2, 3)), nd.Pooling(a, (2, 2), 'avg', stride=(2, 3), pad=(1, 1))]": [IMAGE],
    "nd.Pooling(a, kernel=(2, 1, 2), stride=(2, 1, 1), pooling_convention='full')": [VOLUME],
    "nd.Pooling(a, kernel=(2, 2, 1), pool_type='avg', stride=(2, 1, 1), pad=(1, 0, 0))": [VOLUME],
    "[nd.Pooling(a, global_pool=True), nd.Pooling(a, pool_type='avg', global_pool=True)]": [SIGNAL],
    "nd.FullyConnected(a, b, c, num_hidden=3)": [X, (3, 6), V],
    "nd.FullyConnected(a, b, num_hidden=1, no_bias=True, flatten=False)": [X, (1, 2)],
    "nd.Embedding(a, b, input_dim=3, output_dim=2)": [[[2, 0], [2, 9]], M],
    "nd.Dropout(a, p=0)": [V],
    **{
        f"nd.Activation(act_type='{name}', data=a)": [M]
        for name in ("relu", "sigmoid", "softrelu", "softsign", "tanh")
    },
    "nd.LeakyReLU(a)": [X],
    **{f"nd.LeakyReLU(a, act_type='{name}', slope=0.7)": [X] for name in ("elu", "gelu")},
    "nd.LeakyReLU(a, act_type='selu')": [[-2, -0.3, 0, 1.5]],  # MXNet's gradient is wrong below 0
    "nd.LeakyReLU(a, b, act_type='prelu') + nd.LeakyReLU(a, b[:1], act_type='prelu')": [X, V],
    "nd.BatchNorm(a, b, c, nd.zeros_like(b), nd.ones_like(b), fix_gamma=False)": [X, V, V],
    "nd.BatchNorm(a, b + 0, c, nd.zeros_like(b), nd.ones_like(b), axis=-1)": [X, (2,), (2,)],
    "nd.LayerNorm(a, b, c, axis=1)": [X, V, V],
    "nd.LayerNorm(a, b, c, eps=0.1)": [(2, 3), V, V],
    "nd.InstanceNorm(a, b, c)": [IMAGE, (2,), (2,)],
    **{f"nd.L2Normalization(a, mode='{mode}')": [X] for mode in ("instance", "channel", "spatial")},
    "nd.pad(a, 'constant', (0, 0, 0, 0, 1, 0, 0, 2), constant_value=3)": [(1, 1, 2, 2)],
    **{
        f"nd.pad(a, mode='{mode}', pad_width=(0, 0, 0, 0, 1, 0, 2, 1))": [(1, 1, 2, 3)]
        for mode in ("edge", "reflect")
    },
    "[nd.SequenceMask(a, b, True, -1), nd.SequenceMask(a)]": [X, LENGTHS],
    "nd.SequenceMask(a, b, use_sequence_length=True, axis=1)": [X, [0, 2]],
    "[nd.SequenceLast(a, b, True), nd.SequenceLast(a, b[:2], True, axis=1)]": [X, LENGTHS],
    "[nd.SequenceReverse(a, b, True), nd.SequenceReverse(a)]": [(3, 3, 1), LENGTHS],
}

# Gradients where the function has a corner. Here `a` is TIES.
CORNERS = [
    "nd.relu(a)",
    "nd.abs(a)",
    "nd.max(a, axis=1)",
    "nd.min(-a, axis=1)",
    "nd.clip(a, 0, 1)",
    "nd.maximum(a, 0) + 2 * nd.minimum(1, a)",
    "nd.maximum(a[0], a[1] + 1) + 2 * nd.minimum(a[0], a[1] + 1)",
    "nn.LeakyReLU(0.1)(a)",
    "nn.MaxPool2D((1, 3))(a.reshape(1, 1, 2, 3))",
    "nn.GlobalMaxPool2D()(a.reshape(1, 1, 2, 3))",
]


CASES = {
    **{e: partial(expression_case, e, specs) for e, specs in OPS.items()},
    **{
        f"corner: {e}": partial(expression_case, e, [TIES], differentiate_constants=True)
        for e in CORNERS
    },
}
