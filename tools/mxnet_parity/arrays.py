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


CASES = {
    case.__name__: case
    for case in (scopes, gradient_buffers, graph_control, views_and_copies, assignment)
}
