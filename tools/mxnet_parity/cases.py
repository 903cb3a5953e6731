"""Turns the tables into cases. A case takes `mxnet` or `capsnet`, and returns a list of results."""

from functools import partial

import numpy as np

from tools.mxnet_parity import tables


def draw(spec, seed):
    """An input of the tables. The legacy generator gives the same numbers in every NumPy."""
    if isinstance(spec, list):
        return np.array(spec, float)
    random = np.random.RandomState(seed)
    if isinstance(spec, tables.Positive):
        return random.uniform(0.1, 0.9, spec)
    return random.standard_normal(spec)


def evaluate(expression, inputs=(), **names):
    """The values of one of the tables' expressions, as a list."""
    result = eval(expression, {**names, **dict(zip("abc", inputs, strict=False))})
    return result if isinstance(result, list) else [result]


def _differentiate(mx, function, variables):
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


def _expression(expression, specs, mx, differentiate_constants=False):
    inputs = [mx.nd.array(draw(spec, seed)) for seed, spec in enumerate(specs)]
    pairs = zip(inputs, specs, strict=True)
    variables = [x for x, spec in pairs if differentiate_constants or isinstance(spec, tuple)]
    for variable in variables:
        variable.attach_grad()
    names = {"nd": mx.nd, "nn": mx.gluon.nn, "loss": mx.gluon.loss}
    return _differentiate(mx, lambda: evaluate(expression, inputs, **names), variables)


def prepare(mx, block, x):
    """Give `block` known values, and return its parameters."""
    block.initialize(ctx=x.context)
    block(x)
    parameters = list(block.collect_params().values())
    for seed, parameter in enumerate(parameters, 20):
        positive = parameter.name.endswith("var")
        shape = tables.Positive(parameter.shape) if positive else parameter.shape
        parameter.set_data(mx.nd.array(draw(shape, seed)))
    return parameters


def _layer(expression, shape, mx):
    [block], x = evaluate(expression, nn=mx.gluon.nn), mx.nd.array(draw(shape, 0))
    parameters = prepare(mx, block, x)
    x.attach_grad()
    learned = [p.data() for p in parameters if p.grad_req != "null"]
    results = _differentiate(mx, lambda: [block(x)], [x, *learned])
    # Prediction mode shows BatchNorm's running statistics, which training has just moved.
    return [*results, block(x)] if "BatchNorm" in expression else results


def _five_steps(name, options, mx):
    net, x = mx.gluon.nn.Dense(2), mx.nd.array(draw((4, 3), 0))
    parameters = prepare(mx, net, x)
    net.bias.lr_mult, net.bias.wd_mult = 2, 0.5
    options = dict(options)
    if "lr_scheduler" in options:
        [options["lr_scheduler"]] = evaluate(options["lr_scheduler"], **vars(mx.lr_scheduler))
    trainer = mx.gluon.Trainer(net.collect_params(), name, options)
    for step in range(5):
        with mx.autograd.record():
            loss = mx.gluon.loss.L2Loss()(net(x), mx.nd.array(draw((4, 2), step)))
        loss.backward()
        trainer.step(4)
    return [*(p.data() for p in parameters), trainer.learning_rate]


def _schedule(expression, mx):
    [scheduler] = evaluate(expression, **vars(mx.lr_scheduler))
    return [[float(scheduler(update)) for update in range(13)]]


def scopes(mx):
    ag = mx.autograd

    def flags():
        return [bool(ag.is_recording()), bool(ag.is_training())]

    seen = [flags()]
    for scope in (ag.record, partial(ag.record, False), ag.pause, ag.train_mode, ag.predict_mode):
        with scope():
            seen.append(flags())
        with ag.record(), scope():
            seen.append(flags())
    return [seen, flags()]


def gradient_buffers(mx):
    results = []
    for grad_req in ("write", "add"):
        x, unused = mx.nd.array([1, 2]), mx.nd.array([3, 4])
        x.attach_grad(grad_req)
        unused.attach_grad(grad_req)
        buffer = x.grad
        results.append(buffer.copy())
        for other in (unused, x):
            with mx.autograd.record():
                y = x * x + other * 3
            y.backward()
        results += [buffer, unused.grad]
    return results


def graph_control(mx):
    x = mx.nd.array([1, 2])
    x.attach_grad()
    with mx.autograd.record():
        cut = x * 2
        cut.attach_grad()
        y, z = cut * x, x.exp() * x.detach()
    [separate] = mx.autograd.grad(z, [x], retain_graph=True)
    untouched = x.grad.copy()
    mx.autograd.backward([y, z], [mx.nd.array([3, 5]), mx.nd.array([1, -1])])
    return [separate, untouched, x.grad, cut.grad]


def views_and_copies(mx):
    takers = [
        lambda x: x[1],
        lambda x: x[1:],
        lambda x: x.reshape(-1),
        lambda x: x.flatten(),
        lambda x: x.detach(),
        lambda x: x.as_in_context(mx.cpu()),
        lambda x: x.T,
        lambda x: x[:, 1],
        lambda x: x[::2],
        lambda x: x[[0]],
        lambda x: x.copy(),
        lambda x: x.astype("float32"),
        lambda x: x.asnumpy(),
    ]
    shared = []
    for take in takers:
        x = mx.nd.zeros((3, 2))
        take(x)[:] = 1
        shared.append(bool(x.sum() > 0))
    return [shared]


def assignment(mx):
    x = mx.nd.zeros((3, 4))
    alias = x.reshape(-1)
    x[0] = 1
    x[1:, ::2] = mx.nd.array([[2, 3], [4, 5]])
    x[2, 1] = mx.nd.array([6])
    x[mx.nd.array([0, 1]), mx.nd.array([3, 1])] = 7
    x[:, 3] += 1
    x[1] *= np.float32(2)
    x -= mx.nd.arange(4)
    x /= 2
    return [alias, x.copyto(mx.nd.zeros((3, 4)))]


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


def batches(mx):
    data = mx.gluon.data
    dataset = data.ArrayDataset(np.arange(10, dtype="uint8").reshape(5, 2), mx.nd.arange(5))
    results = []
    for last_batch in ("keep", "discard", "rollover"):
        loader = data.DataLoader(dataset, 3, last_batch=last_batch)
        for _ in range(2):
            results += [len(loader), *(labels for _, labels in loader)]
    halved = dataset.transform_first(lambda x: x / 2)
    return [*results, *next(iter(loader)), *next(iter(data.DataLoader(halved, 2)))]


def metrics(mx):
    accuracy, loss = mx.metric.Accuracy(), mx.metric.Loss()
    accuracy.update([mx.nd.array([1, 0, 1])], [mx.nd.array(draw((3, 2), 0))])
    accuracy.update(mx.nd.array([2]), mx.nd.array([2]))
    loss.update(None, mx.nd.array([1, 2, 3]))
    loss.update(None, [mx.nd.array([6])])
    return [accuracy.get()[0], float(accuracy.get()[1]), float(loss.get()[1])]


def clipping_by_global_norm(mx):
    results = []
    for limit in (1, 100):
        arrays = [mx.nd.array(draw(shape, 0)) for shape in ((2, 2), (3,))]
        results += [float(mx.gluon.utils.clip_global_norm(arrays, limit)), *arrays]
    return results


_PROGRAMS = (
    scopes,
    gradient_buffers,
    graph_control,
    views_and_copies,
    assignment,
    names,
    batches,
    metrics,
    clipping_by_global_norm,
)

CASES = {
    **{e: partial(_expression, e, specs) for e, specs in (tables.OPS | tables.LOSSES).items()},
    **{
        f"corner: {e}": partial(_expression, e, [tables.TIES], differentiate_constants=True)
        for e in tables.CORNERS
    },
    **{e: partial(_layer, e, shape) for e, shape in tables.LAYERS.items()},
    **{f"{name} {opts}": partial(_five_steps, name, opts) for name, opts in tables.OPTIMIZERS},
    **{e: partial(_schedule, e) for e in tables.SCHEDULERS},
    **{program.__name__: program for program in _PROGRAMS},
}


def run(name, mx):
    """A case's results as JSON values. An array becomes its dtype, shape and flat values."""

    def plain(result):
        if not isinstance(result, mx.nd.NDArray):
            return result
        array = result.asnumpy()
        values = [float(f"{value:.6g}") for value in array.ravel()]
        return {"dtype": array.dtype.name, "shape": list(array.shape), "values": values}

    return [plain(result) for result in CASES[name](mx)]
