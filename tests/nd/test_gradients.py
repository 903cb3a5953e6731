"""Every op, layer and loss against central differences, in float64, along a random direction."""

import re

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, kernels, nd
from capsnet.nd._methods import OpMethods
from capsnet.nd._streams import keyed
from tools.mxnet_parity import harness, layers, ops

U, W, BIAS, VOTES = (2, 5, 4), (5, 3, 2, 4), (3, 2), (2, 5, 3, 2)

# What MXNet lacks, or does otherwise.
OUR_OPS = {
    "nd.softplus(a)": [(3, 2)],
    "nd.leaky_relu(a, 0.1)": [(3, 2)],
    "nd.LeakyReLU(a, act_type='selu')": [(3, 4)],
    "nd.Deconvolution(a, b, c, stride=(3, 1, 2), pad=(1, 0, 0), adj=(2, 0, 1))": [
        (2, 2, 3, 2, 2),
        (2, 3, 2, 1, 2),
        (3,),
    ],
    "nd.squash(a, axis=1)": [U],
    "nd.soft_crop(a, b + 2, c.exp(), size=(3, 2), cutoff=9)": [(2, 2, 5, 6), (2, 2), (2, 2)],
    "nd.dynamic_routing(a, b)": [U, W],
    "nd.dynamic_routing(a, b, c, leaky=True, return_couplings=True)[0]": [U, W, BIAS],
    "nd.route_votes(a, b, iterations=2)": [VOTES, BIAS],
    "[*nd.relu_moments(a, b.exp()), *nd.heaviside_moments(a, b.exp())]": [(3, 4), (3, 4)],
    "[*nd.linear_moments(a, b, c, c.square(), full=True)]": [(3, 4), (3, 4, 4), (2, 4)],
    "nd.kron(a, b)": [(2, 3, 4, 5), (2, 3)],
    "[nd.kron(a.T, b), nd.kron(b, a)]": [(3, 7), (2, 3, 3)],
    "a @ b": [(2, 1, 3, 4), (5, 4, 2)],
    "[a @ b, c @ a, a @ b[:, 0]]": [(2, 3, 4), (4, 2), (3,)],
    "nd.where(a, b, c)": [[[1, 0], [0, 1]], (2,), (2, 1)],
    "a.copyto(a.context) * a.broadcast_to((2, 3))": [(3,)],
    "a[a.asnumpy() > 0]": [(3, 4)],
    "[a.sum(axis=1), a.mean(axis=0)]": [(70, 61)],
}
OPS = {**ops.OPS, **layers.LOSSES}
EXPRESSIONS = [*OPS.items(), *OUR_OPS.items()]
LAYERS = {**layers.LAYERS, "nn.Dropout(0.4)": (3, 4), "nn.Dropout(0.4, axes=(1,))": (3, 4, 2)}

OURS = {*kernels.__all__, "kron", "leaky_relu", "softplus"}
DRAWS = {
    *("normal", "random_normal", "sample_normal", "uniform", "random_uniform", "sample_uniform"),
    *("sample_multinomial", "shuffle"),
}
WITHOUT_VALUES = {"NDArray", "empty", "from_dlpack", "linalg", "load", "random", "save", "waitall"}


def check_gradient(function, variables):
    random = np.random.default_rng(0)

    def outputs():
        with keyed(0), autograd.record():
            return function()

    tracked = [y._node is not None for y in outputs()]
    heads = [y for y, keep in zip(outputs(), tracked, strict=True) if keep]
    upstream = [random.standard_normal(y.shape) for y in heads]
    if heads:
        autograd.backward(heads, [nd.array(g, dtype="float64") for g in upstream])

    def projection():
        ys = [y for y, keep in zip(outputs(), tracked, strict=True) if keep]
        return sum((y.asnumpy() * g).sum() for y, g in zip(ys, upstream, strict=True))

    for x in variables:
        start, direction, step = x.asnumpy(), random.standard_normal(x.shape), 1e-6
        ends = []
        for sign in (1, -1, 0):
            x[:] = start + sign * step * direction
            ends.append(projection())
        analytic = (x.grad.asnumpy() * direction).sum()
        assert analytic == pytest.approx((ends[0] - ends[1]) / (2 * step), rel=1e-6, abs=1e-8)


def float64_inputs(specs):
    return [nd.array(harness.draw(spec, seed), dtype="float64") for seed, spec in enumerate(specs)]


@pytest.mark.parametrize(
    ("expression", "specs"),
    [
        (expression, specs)
        for expression, specs in EXPRESSIONS
        # Its gradient is by definition not its derivative.
        if any(isinstance(spec, tuple) for spec in specs)
        and not re.search("stop_gradient|BlockGrad", expression)
    ],
)
def test_op_gradient(expression, specs):
    inputs = float64_inputs(specs)
    variables = [x for x, spec in zip(inputs, specs, strict=True) if isinstance(spec, tuple)]
    for x in variables:
        x.attach_grad()
    check_gradient(
        lambda: harness.evaluate(expression, inputs, nd=nd, loss=mx.gluon.loss), variables
    )


@pytest.mark.parametrize(("expression", "shape"), LAYERS.items())
def test_layer_gradient(expression, shape):
    block, [x] = layers._built(expression, mx), float64_inputs([shape])
    block.cast("float64")
    learned = [p.data() for p in harness.prepare(mx, block, x) if p.grad_req != "null"]
    if isinstance(shape, tuple):  # and not constants, such as indices
        x.attach_grad()
        learned.append(x)
    check_gradient(lambda: [block(x)], learned)


def test_the_check_notices_a_wrong_gradient():
    [x] = float64_inputs([(3,)])
    x.attach_grad()
    with pytest.raises(AssertionError):
        check_gradient(lambda: [x + 1e-4 * x.detach()], [x])


def test_every_op_is_recorded_from_mxnet_unless_it_is_ours():
    def named(prefix, name, table):
        return any(re.search(rf"{prefix}\.{name}\(", expression) for expression in table)

    others = {name for name in nd.__all__ if not named("nd", name, ops.OPS)}
    assert others == {*OURS, *DRAWS, *WITHOUT_VALUES}
    assert [name for name in OURS if not named("nd", name, OUR_OPS)] == []
    assert [name for name in nd.linalg.__all__ if not named("linalg", name, ops.OPS)] == []
    methods = [name for name, value in vars(OpMethods).items() if callable(value)]
    assert [name for name in methods if not named("(?<!nd)", name, ops.OPS)] == []


@pytest.mark.parametrize(("expression", "specs"), OUR_OPS.items())
def test_float32_stays_float32(expression, specs):
    inputs = [x.astype("float32") for x in float64_inputs(specs)]
    assert {y.dtype for y in harness.evaluate(expression, inputs, nd=nd)} == {np.float32}
