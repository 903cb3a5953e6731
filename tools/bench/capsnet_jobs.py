"""The usual kinds of job in capsnet."""

from collections.abc import Callable, Sequence
from typing import Any

import capsnet as mx
from capsnet._devices import to_context, to_host
from tools.bench.jobs import Arrays, Job


def there_and_back(
    kernel: Any,
    inputs: Sequence[Any],
    names: Sequence[str],
    device: str,
    outputs: int = 1,
    **options: Any,
) -> Job:
    """A kernel on plain arrays. The inputs end with an upstream gradient for each output."""
    moved = [to_context(array, mx.Context(device)) for array in inputs]
    arrays, upstream = moved[:-outputs], moved[-outputs:]

    def step() -> tuple[Any, ...]:
        result, pullback = kernel.vjp(*arrays, **options)
        return *(result if outputs > 1 else [result]), *pullback(*upstream)

    return Job(step, lambda: dict(zip(names, map(to_host, step()), strict=True)))


def training(
    model: mx.gluon.Block, values: Arrays, losses: Callable[..., Any], device: str, **given: Any
) -> Job:
    """Adam steps on `losses()`, from `values`. The checked steps pass it what is `given`."""
    model.initialize(ctx=mx.Context(device))
    parameters = {name: p for name, p in model.params_by_path().items() if p.grad_req != "null"}
    for name, parameter in parameters.items():
        parameter.set_data(mx.nd.array(values.pop(name)))
    trainer = mx.gluon.Trainer(parameters, "adam", {"learning_rate": 1e-3})

    def update(**arguments: Any) -> mx.nd.NDArray:
        with mx.autograd.record():
            loss = losses(**arguments)
        loss.backward()
        trainer.step(len(loss))
        return loss

    def results() -> Arrays:
        loss = update(**given).asnumpy()
        gradients = {name: p.grad().asnumpy() / len(loss) for name, p in parameters.items()}
        return {"loss": loss.mean(), **gradients, "next_loss": update(**given).asnumpy().mean()}

    def step() -> object:
        loss = update().mean()
        return float(loss) if device == "cpu" else loss

    return Job(step, results)
