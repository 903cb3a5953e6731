"""What the cases share. A case takes `mxnet` or `capsnet`, and returns a list of results.

A table's input is a shape, for normal values, or a `Positive` shape, or a list of constant values.
"""

import numpy as np


class Positive(tuple):
    """A shape whose values must lie between 0 and 1."""


X, M, V = (2, 3, 2), (3, 2), (3,)
P = Positive(M)


def draw(spec, seed):
    """The values of an input. The legacy generator gives the same numbers in every NumPy."""
    if isinstance(spec, list):
        return np.array(spec, float)
    random = np.random.RandomState(seed)
    if isinstance(spec, Positive):
        return random.uniform(0.1, 0.9, spec)
    return random.standard_normal(spec)


def evaluate(expression, inputs=(), **names):
    """The values of one of the tables' expressions, as a list."""
    result = eval(expression, {**names, **dict(zip("abc", inputs, strict=False))})
    return result if isinstance(result, list) else [result]


def differentiate(mx, function, variables):
    """The results of `function`, then the variables' gradients under a random upstream one."""
    with mx.autograd.record():
        results = function()
    if not variables:
        return results
    upstream = [mx.nd.array(draw(y.shape, 10 + i)) for i, y in enumerate(results)]
    with mx.autograd.record():
        total = sum((y * g).sum() for y, g in zip(results, upstream, strict=True))
        # Keeps results that are constants, such as indices, from being an error.
        total = total + 0 * variables[0].sum()
    total.backward()
    return [*results, *(variable.grad for variable in variables)]


def expression_case(expression, specs, mx, differentiate_constants=False):
    inputs = [mx.nd.array(draw(spec, seed)) for seed, spec in enumerate(specs)]
    pairs = zip(inputs, specs, strict=True)
    variables = [x for x, spec in pairs if differentiate_constants or isinstance(spec, tuple)]
    for variable in variables:
        variable.attach_grad()
    names = {"nd": mx.nd, "nn": mx.gluon.nn, "loss": mx.gluon.loss}
    return differentiate(mx, lambda: evaluate(expression, inputs, **names), variables)


def prepare(mx, block, x, call=None):
    """Give `block` known values, and return its parameters."""
    block.initialize(ctx=x.context)
    (call or block)(x)
    parameters = list(block.collect_params().values())
    for seed, parameter in enumerate(parameters, 20):
        positive = parameter.name.endswith("var")
        shape = Positive(parameter.shape) if positive else parameter.shape
        parameter.set_data(mx.nd.array(draw(shape, seed)))
    return parameters


def run(case, mx):
    """A case's results as JSON values. An array becomes its dtype, shape and flat values."""

    def plain(result):
        if not isinstance(result, mx.nd.NDArray):
            return result
        array = result.asnumpy()
        values = [float(f"{value:.6g}") for value in array.ravel()]
        return {"dtype": array.dtype.name, "shape": list(array.shape), "values": values}

    return [plain(result) for result in case(mx)]
