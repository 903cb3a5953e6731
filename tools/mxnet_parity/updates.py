"""Optimisers, schedules, initialisers and metrics."""

from functools import partial

from tools.mxnet_parity.harness import Positive, draw, evaluate, prepare

ALL_OPTIONS = {"learning_rate": 0.1, "wd": 0.2, "clip_gradient": 0.3, "rescale_grad": 0.5}
# Each runs with its defaults, and with these besides ALL_OPTIONS.
OWN_OPTIONS = {
    "SGD": {"momentum": 0.9},
    "NAG": {"momentum": 0.8},
    "Signum": {"momentum": 0.5, "wd_lh": 0.3},
    "Adam": {"beta1": 0.5, "beta2": 0.9, "epsilon": 0.1},
    "Adamax": {"beta1": 0.5, "beta2": 0.8},
    "Nadam": {"beta1": 0.7, "beta2": 0.9, "epsilon": 0.1, "schedule_decay": 2},
    "AdaGrad": {"eps": 0.1},
    "AdaDelta": {"rho": 0.6, "epsilon": 0.01},
    "RMSProp": {"gamma1": 0.7, "epsilon": 0.1, "clip_weights": 0.8},
    "Ftrl": {"lamda1": 0.5, "beta": 0.3},
    "FTML": {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.1},
}
OPTIMIZERS = [
    *((name, {}) for name in OWN_OPTIONS),
    *((name, ALL_OPTIONS | options) for name, options in OWN_OPTIONS.items()),
    ("sgd", ALL_OPTIONS),
    ("signum", {"momentum": 0, "wd": 0.5}),
    ("rmsprop", {**ALL_OPTIONS, "centered": True, "gamma1": 0.7, "gamma2": 0.5}),
    ("sgd", {"learning_rate": 0.3, "momentum": 0.5, "lr_scheduler": "FactorScheduler(2, 0.5)"}),
    ("adam", {"lr_scheduler": "CosineScheduler(5, base_lr=0.2, warmup_steps=2)"}),
    ("adam", {"learning_rate": 0.1, "begin_num_update": 3}),
    ("adamax", {"learning_rate": 0.1, "begin_num_update": 3}),
    ("nag", {"momentum": 0.5, "lr_scheduler": "lambda update: 0.3 / update"}),
]

SCHEDULERS = [
    "FactorScheduler(3, 0.5)",
    "FactorScheduler(2, 0.1, stop_factor_lr=0.002, base_lr=1, warmup_steps=3)",
    "MultiFactorScheduler([2, 7], 0.1, base_lr=1)",
    "MultiFactorScheduler([6], 0.5, warmup_steps=4, warmup_begin_lr=0.001, warmup_mode='constant')",
    "PolyScheduler(9)",
    "PolyScheduler(9, base_lr=1, pwr=3, final_lr=0.1, warmup_steps=3, warmup_begin_lr=0.2)",
    "CosineScheduler(9, base_lr=1, final_lr=0.1, warmup_steps=3)",
    "CosineScheduler(9, 1, 0.1, 3, 0.5, 'constant')",
]

# The value is the parameter's shape.
INITIALIZERS = {
    "Zero()": (2,),
    "'ones'": (2,),
    "One()": (2,),
    "Constant(0.5)": (2,),
    "Constant(nd.array([[1, 2]]))": (2, 2),
    "LSTMBias(2)": (8,),
    "Bilinear()": (2, 1, 4, 4),
    "create('bilinear')": (1, 1, 3, 5),
}

CLASSES, BITS = [[2, 0, 1, 2], [1, 1, 0]], [[1, 0, 1, 1], [0, 1, 0]]
# The labels of two batches, and the width of their predictions.
METRICS = {
    "Accuracy()": (CLASSES, 3),
    "TopKAccuracy(2)": (CLASSES, 3),
    "F1()": (BITS, 2),
    "F1(average='micro')": (BITS, 2),
    "CrossEntropy(0.1)": (CLASSES, 3),
    "NegativeLogLikelihood()": (CLASSES, 3),
    "Perplexity(None)": (CLASSES, 3),
    "Perplexity(1)": (CLASSES, 3),
    "MAE()": (CLASSES, 1),
    "MSE('error')": (CLASSES, 1),
    "RMSE()": (CLASSES, 1),
    "Loss()": (CLASSES, 3),
    "CustomMetric(lambda label, pred: (pred.sum(), len(label)))": (CLASSES, 3),
    "np(lambda label, pred: pred.max(), 'peak')": (CLASSES, 3),
    "CompositeEvalMetric(['acc', create(['ce', Loss()])])": (CLASSES, 3),
    "create('top_k_accuracy', top_k=2)": (CLASSES, 3),
}


def _five_steps(name, options, mx, shift=0):
    net, x = mx.gluon.nn.Dense(2), mx.nd.array(draw((4, 3), 0))
    parameters = prepare(mx, net, x)
    net.bias.lr_mult, net.bias.wd_mult = 2, 0.5
    options = dict(options)
    if "lr_scheduler" in options:
        [options["lr_scheduler"]] = evaluate(options["lr_scheduler"], **vars(mx.lr_scheduler))
    # A list, since MXNet sorts a dict by name, and the order matters to Nadam.
    trainer = mx.gluon.Trainer(parameters, name, options, "local")
    for step in range(5):
        with mx.autograd.record():
            loss = mx.gluon.loss.L2Loss()(net(x), mx.nd.array(draw((4, 2), step) + shift))
        loss.backward()
        if step % 2:
            trainer.allreduce_grads()
            trainer.update(4)
        else:
            trainer.step(4)
    return [*(p.data() for p in parameters), trainer.learning_rate]


def _schedule(expression, mx):
    [scheduler] = evaluate(expression, **vars(mx.lr_scheduler))
    return [[float(scheduler(update)) for update in range(13)]]


def _initial_values(expression, shape, mx):
    [initializer] = evaluate(expression, **{**vars(mx.init), "nd": mx.nd})
    parameter = mx.gluon.Parameter("rho", shape=shape)
    parameter.initialize(default_init=initializer)
    return [parameter.data()]


def _measured(expression, batches, width, mx):
    [metric], results = evaluate(expression, **vars(mx.metric)), []
    for _ in range(2):
        for seed, labels in enumerate(batches):
            pred = mx.nd.array(draw(Positive((len(labels), width)), seed))
            metric.update([mx.nd.array(labels)], [pred])
        results += [x for name, value in metric.get_name_value() for x in (name, float(value))]
        metric.reset()
        batches = batches[:1]
    return results


def _langevin(mx):
    """The libraries' noise differs, but it cancels between two runs with one seed."""
    runs = []
    for shift in (0, 9):
        mx.random.seed(0)
        runs.append(_five_steps("SGLD", {"learning_rate": 0.1, "wd": 0.2}, mx, shift)[:2])
    return [a - b for a, b in zip(*runs, strict=True)]


def own_optimizer(mx):
    @mx.optimizer.Optimizer.register
    class Averaging(mx.optimizer.Optimizer):
        def create_state(self, index, weight):
            return None, weight.copy(), mx.nd.zeros(1, weight.context)

        def update(self, index, weight, grad, state):
            self._update_count(index)
            _, start, length = state
            grad = (grad * self.rescale_grad).clip(-self.clip_gradient, self.clip_gradient)
            length += grad.norm() / self._index_update_count[index]
            weight[:] -= self._get_lr(index) * grad / length + self._get_wd(index) * (
                weight - start
            )

    return _five_steps("averaging", ALL_OPTIONS, mx)


def optimizer_without_a_trainer(mx):
    results = []
    for name in ("adam", "adagrad"):
        optimizer, weight = mx.optimizer.create(name, **ALL_OPTIONS), mx.nd.array(draw((3,), 0))
        state = optimizer.create_state(0, weight)
        for step in range(3):
            optimizer.update(0, weight, mx.nd.array(draw((3,), step)), state)
        results += [weight, optimizer.num_update]
    return results


def own_initializer(mx):
    @mx.init.register
    class Counting(mx.init.Initializer):
        def __init__(self, start=1):
            super().__init__(start=start)
            self.start = start

        def _init_weight(self, name, data):
            data[:] = mx.nd.arange(data.size).reshape(data.shape) + self.start
            data *= data > 2

    layer = mx.gluon.nn.Dense(3, bias_initializer="counting")
    layer.initialize(Counting(2))
    with mx.autograd.record():
        layer(mx.nd.ones((1, 2)))
    return [layer.weight.data(), layer.bias.data()]


def own_metric(mx):
    class Gap(mx.metric.EvalMetric):
        def __init__(self):
            super().__init__("gap", axis=1, output_names=["out"], label_names=None)

        def update(self, labels, preds):
            labels, preds = mx.metric.check_label_shapes(labels, preds, True)
            self.sum_metric += float((preds[0] - labels[0]).sum().asscalar())
            self.num_inst += len(labels[0])

    metric, ones = Gap(), mx.nd.ones(2)
    metric.update(ones, ones * 4)
    metric.update_dict({"y": ones}, {"other": ones, "out": ones * 2})
    return [str(metric)]


def splitting(mx):
    utils, x = mx.gluon.utils, mx.nd.arange(10).reshape((2, 5))
    return [
        *utils.split_data(x, 2),
        *utils.split_data(x, 3, batch_axis=1, even_split=False),
        *utils.split_and_load(x.asnumpy().astype("int64"), [mx.cpu()]),
        *utils.split_and_load(x, [mx.cpu(), mx.cpu()]),
    ]


def clipping_by_global_norm(mx):
    results = []
    for limit in (1, 100):
        arrays = [mx.nd.array(draw(shape, 0)) for shape in ((2, 2), (3,))]
        results += [float(mx.gluon.utils.clip_global_norm(arrays, limit)), *arrays]
    return results


CASES = {
    **{f"{name} {opts}": partial(_five_steps, name, opts) for name, opts in OPTIMIZERS},
    "SGLD": _langevin,
    **{e: partial(_schedule, e) for e in SCHEDULERS},
    **{e: partial(_initial_values, e, shape) for e, shape in INITIALIZERS.items()},
    **{e: partial(_measured, e, *data) for e, data in METRICS.items()},
    **{
        case.__name__: case
        for case in (
            own_optimizer,
            optimizer_without_a_trainer,
            own_initializer,
            own_metric,
            splitting,
            clipping_by_global_norm,
        )
    },
}
