"""The workloads as a user of capsnet writes them."""

import capsnet as mx
from capsnet.model import Spec
from tools.bench.workloads import Arrays, Job, capsnet_inputs, capsule_inputs


def capsule_layer(B: int, I: int, J: int, D: int, K: int) -> Job:
    u, weight, g = map(mx.nd.array, capsule_inputs(B, I, J, D, K))
    layer = mx.capsules.DenseCaps(J, D, weight_initializer="zeros", in_capsules=I, in_dim=K)
    layer.initialize()
    layer.weight.set_data(weight)
    u.attach_grad()

    def step() -> mx.nd.NDArray:
        with mx.autograd.record():
            v = layer(u)
        v.backward(g)
        return v

    def results() -> Arrays:
        return {"v": step().asnumpy(), "u": u.grad.asnumpy(), "w": layer.weight.grad().asnumpy()}

    return Job(step, results)


def capsnet_step(batch: int) -> Job:
    values, images, labels = capsnet_inputs(batch)
    net = mx.capsules.CapsNet(Spec((1, 28, 28), tuple("0123456789"), batch))
    net.initialize()
    parameters = net.params_by_path()
    for name, parameter in parameters.items():
        parameter.set_data(mx.nd.array(values.pop(name)))
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-3})
    x, y = mx.nd.array(images), mx.nd.array(labels)

    def step() -> float:
        with mx.autograd.record():
            loss = net.loss(x, y, 0)["loss"]
        loss.backward()
        trainer.step(batch)
        return float(loss.mean())

    def results() -> Arrays:
        loss = step()
        gradients = {name: p.grad().asnumpy() / batch for name, p in parameters.items()}
        return {"loss": loss, **gradients, "next_loss": step()}

    return Job(step, results)
