"""Ops, layers, losses, optimisers and schedules, written so that MXNet and capsnet both run them.

An input is a shape, for normal values, or a `Positive` shape, or a list of constant values.
"""


class Positive(tuple):
    """A shape whose values must lie between 0 and 1."""


X, M, V = (2, 3, 2), (3, 2), (3,)
P = Positive(M)
TIES = [[0, 2, 2], [-1, 0, 1]]

# The expression sees `nd` and its inputs `a`, `b` and `c`. It is also the case's name.
OPS = {
    **{f"nd.{name}(a)": [M] for name in ("abs", "cos", "erf", "exp", "floor", "negative", "relu")},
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

IMAGES = (2, 2, 5, 4)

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
}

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
}

OPTIMIZERS = [
    ("sgd", {}),
    ("sgd", {"learning_rate": 0.3, "wd": 0.2, "clip_gradient": 0.3}),
    ("sgd", {"learning_rate": 0.3, "momentum": 0.9, "wd": 0.2, "clip_gradient": 0.3}),
    ("sgd", {"learning_rate": 0.3, "momentum": 0.5, "lr_scheduler": "FactorScheduler(2, 0.5)"}),
    ("adam", {}),
    ("adam", {"learning_rate": 0.1, "wd": 0.2, "clip_gradient": 0.3, "rescale_grad": 0.5}),
    ("adam", {"learning_rate": 0.1, "beta1": 0.5, "beta2": 0.9, "epsilon": 0.1}),
    ("adam", {"lr_scheduler": "CosineScheduler(5, base_lr=0.2, warmup_steps=2)"}),
]

SCHEDULERS = [
    "FactorScheduler(3, 0.5)",
    "FactorScheduler(2, 0.1, stop_factor_lr=0.002, base_lr=1, warmup_steps=3)",
    "MultiFactorScheduler([2, 7], 0.1, base_lr=1)",
    "MultiFactorScheduler([6], 0.5, warmup_steps=4, warmup_begin_lr=0.001, warmup_mode='constant')",
    "PolyScheduler(9)",
    "PolyScheduler(9, base_lr=1, pwr=3, final_lr=0.1, warmup_steps=3, warmup_begin_lr=0.2)",
    "CosineScheduler(9, base_lr=1, final_lr=0.1, warmup_steps=3)",
]
