"""Optimisers, schedules and metrics."""

from functools import partial

from tools.mxnet_parity.harness import (
    draw,
    evaluate,
    prepare,
)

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


CASES = {
    **{f"{name} {opts}": partial(_five_steps, name, opts) for name, opts in OPTIMIZERS},
    **{e: partial(_schedule, e) for e in SCHEDULERS},
    **{
        case.__name__: case
        for case in (
            metrics,
            clipping_by_global_norm,
        )
    },
}
