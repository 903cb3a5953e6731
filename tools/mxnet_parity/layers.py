"""Blocks and losses."""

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


def _layer(expression, shape, mx):
    [block], x = evaluate(expression, nn=mx.gluon.nn), mx.nd.array(draw(shape, 0))
    parameters = prepare(mx, block, x)
    x.attach_grad()
    learned = [p.data() for p in parameters if p.grad_req != "null"]
    results = differentiate(mx, lambda: [block(x)], [x, *learned])
    # Prediction mode shows BatchNorm's running statistics, which training has just moved.
    return [*results, block(x)] if "BatchNorm" in expression else results


def names(mx):
    nn = mx.gluon.nn
    net = nn.Sequential(prefix="m_")
    with net.name_scope():
        inner = nn.HybridSequential()
        with inner.name_scope():
            inner.add(nn.Conv2D(1, 1), nn.BatchNorm())
        net.add(inner, nn.Dense(2), nn.Dense(2, prefix="out_", use_bias=False))
    selected = [list(net.collect_params(pattern)) for pattern in (None, "weight", ".*weight")]
    by_path = getattr(net, "params_by_path", None) or net._collect_params_with_prefix
    return [*selected, list(by_path()), net[1].name, list(net.params.keys())]


CASES = {
    **{e: partial(_layer, e, shape) for e, shape in LAYERS.items()},
    **{e: partial(expression_case, e, specs) for e, specs in LOSSES.items()},
    "names": names,
}
