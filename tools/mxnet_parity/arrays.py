"""Scopes, gradient buffers, views and assignment."""

from functools import partial

import numpy as np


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


def own_gradient(mx):
    class Pair(mx.autograd.Function):
        def forward(self, a, b):
            self.save_for_backward(a, b)
            return a * b, a.sign()

        def backward(self, gproduct, gsign):
            a, b = self.saved_tensors
            return gproduct * b + gsign, gproduct * a

    a, b = mx.nd.array([1, -2]), mx.nd.array([3, 4])
    ga, gb = mx.nd.zeros(2), mx.nd.ones(2)
    mx.autograd.mark_variables([a, b], [ga, gb])
    with mx.autograd.record():
        product, sign = Pair()(a, b)
        y = product.square() + 5 * sign
    y.backward()
    return [y, ga, gb]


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


def switches(mx):
    ag = mx.autograd
    before = [ag.set_recording(True), ag.set_training(True)]
    x = mx.nd.array([1, 2])
    x.attach_grad()
    y = x * x
    during = [ag.set_recording(False), ag.set_training(False)]
    y.backward()
    return [[bool(flag) for flag in (*before, *during, ag.is_recording())], x.grad]


def results_into_arrays(mx):
    nd = mx.nd
    x, out = nd.array([[1, -2], [3, 4]]), nd.zeros((2, 2))
    same = nd.dot(x, x, out=out) is out
    nd.clip(data=x, a_min=0, a_max=3, out=x)
    nd.elemwise_add(x[0], x[1], out=x[1])
    return [same, out, x, x.stype, x.tostype("default")]


def shapes_of_draws(mx):
    nd, random = mx.nd, mx.nd.random
    x = nd.ones((2, 4)) / 4
    draws = [
        *(random.normal(shape=1), random.randn(2, 3, loc=1), random.randint(0, 2, 1)),
        *(random.normal(x, x), random.uniform(x[0], x[0] + 1, 3), random.uniform(out=x.copy())),
        *(random.normal_like(x), random.uniform_like(x.astype("float64")), nd.shuffle(x)),
        *(random.multinomial(x[0]), random.multinomial(x), nd.sample_multinomial(x[0], 5)),
        *random.multinomial(x, (3, 1), get_prob=True),
        *(nd.random_normal(0, 1, (3,), mx.cpu()), nd.random_uniform(0, 1, 2, mx.cpu(), "float64")),
        *(nd.sample_normal(mu=x, sigma=x), nd.sample_uniform(x, x + 1, shape=3)),
    ]
    return [f"{np.dtype(draw.dtype)} {draw.shape}" for draw in draws]


def moving_statistics(mx):
    nd = mx.nd
    x, mean, var = nd.array([[1, 2], [3, 8], [8, -1]]), nd.ones(2), nd.ones(2)
    x.attach_grad()
    with mx.autograd.record():
        y = nd.BatchNorm(x, nd.ones(2), nd.zeros(2), mean, var, momentum=0.7)
    y.backward()
    return [mean, var, nd.BatchNorm(x, nd.ones(2), nd.ones(2), mean, var), nd.Dropout(x, 0.9)]


CASES = {
    case.__name__: case
    for case in (
        *(scopes, switches, gradient_buffers, graph_control, views_and_copies, assignment),
        *(own_gradient, results_into_arrays, shapes_of_draws, moving_statistics),
    )
}
