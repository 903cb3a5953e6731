"""The framework on a GPU: the cases of tools/mxnet_parity, two devices, and the ways in and out."""

import contextvars
from contextlib import nullcontext

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet._devices import num_gpus
from capsnet.kernels._backend import watch_bodies
from tools.mxnet_parity import data, layers, updates
from tools.mxnet_parity.record import AREAS, cases_of

CASES = {name: case for area in AREAS for name, case in cases_of(area).items()}

# They take host data or read values back.
SYNCING = {
    *(name for name in CASES if "asnumpy" in name or "a[[" in name),
    *updates.INITIALIZERS,
    *updates.METRICS,
    *("own_initializer", "own_metric", "splitting", "hooks_and_summary", "names_in_files"),
    "sampled_weights_put_into_a_net",
    *("views_and_copies", "batches", "clipping_by_global_norm", "shapes_of_draws"),
}


@pytest.fixture(params=[0, 1])
def ctx(request, cupy):
    """Device 0 stays the current one."""
    if request.param >= num_gpus():
        pytest.skip("needs a second GPU")
    return mx.gpu(request.param)


def may_sync(function):
    """`function`, outside any `no_sync` scope."""
    return lambda *args, **kwargs: contextvars.Context().run(function, *args, **kwargs)


@pytest.mark.parametrize("name", [name for name in CASES if name not in data.HOST_ONLY])
def test_a_case_gives_what_it_gives_on_the_cpu(cupy, no_sync, monkeypatch, name):
    wanted = CASES[name](mx)
    ctx = mx.gpu(num_gpus() - 1)  # the harder one, since device 0 stays the current one
    monkeypatch.setattr(mx, "cpu", lambda: ctx)
    for module, function in ((layers, "prepare"), (updates, "prepare"), (nd, "array")):
        monkeypatch.setattr(module, function, may_sync(getattr(module, function)))
    with ctx, nullcontext() if name in SYNCING else no_sync():
        results = CASES[name](mx)
    for got, want in zip(results, wanted, strict=True):
        if isinstance(want, nd.NDArray):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert got.context == ctx or name == "batches"  # a loader makes host rows into arrays
            np.testing.assert_allclose(got, want, rtol=3e-5, atol=3e-6, equal_nan=False)
        else:
            assert got == (pytest.approx(want) if isinstance(want, float) else want)


def test_a_device_as_a_scope_is_the_default_inside_it(ctx):
    layer = gluon.nn.Dense(2)
    with ctx:
        layer.initialize()
        made = [nd.array([[1]]), nd.zeros(1), nd.random.normal(), nd.array(nd.ones(1, mx.cpu()))]
        assert nd.ones(1, mx.cpu()).context == mx.cpu()
    assert {x.context for x in (*made, layer(made[0]))} == {ctx}
    assert nd.zeros(1).context == mx.cpu()


def test_multinomial_makes_no_sync(ctx, no_sync):
    x = nd.array([[0, 1, 0], [0, 0, 1]], ctx)
    with no_sync():
        indices, logs = nd.random.multinomial(x, 2, get_prob=True)
    assert (indices.asnumpy().tolist(), float(logs.sum())) == ([[1, 1], [2, 2]], 0)


def test_random_ops_make_no_sync(ctx, no_sync):
    with no_sync(), autograd.record():
        normal, uniform = (
            nd.random.normal(2, 3, 4000, ctx=ctx),
            nd.random.uniform(1, 2, 99, ctx=ctx),
        )
        dropped = gluon.nn.Dropout(0.25)(nd.ones(4000, ctx))
    assert {normal.context, uniform.context, dropped.context} == {ctx}
    assert (np.mean(normal.asnumpy()), np.std(normal.asnumpy())) == pytest.approx((2, 3), abs=0.3)
    assert 1 <= float(uniform.min()) < float(uniform.max()) <= 2
    assert float((dropped == 0).mean()) == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(("name", "options"), [("adam", {}), ("sgd", {"momentum": 0.9})])
def test_a_held_back_step_makes_no_sync(ctx, no_sync, gpu_body, name, options):
    def train(device):
        mx.random.seed(0)
        net = gluon.nn.Conv2D(3, 2, in_channels=2)
        net.initialize(ctx=device)
        clipped = options | {"clip_global_norm": 0.5}
        trainer = gluon.Trainer(net.collect_params(), name, clipped, skip_nonfinite=True)
        with no_sync(), watch_bodies() as calls:
            for value in (1, np.nan, 2):
                with autograd.record():
                    loss = net(nd.full((2, 2, 3, 3), value, device)).square()
                loss.backward()
                trainer.step(2)
            skipped = trainer.skipped_steps
        assert (skipped.context, int(skipped)) == (device, 1)
        return trainer.get_state() | {"weight": net.weight.data().asnumpy()}, calls

    (got, calls), (want, _) = train(ctx), train(mx.cpu())
    assert {body for _, body in calls} == {gpu_body}
    for key, array in want.items():
        np.testing.assert_allclose(got[key], array, rtol=2e-5, atol=1e-8, equal_nan=False)


def test_one_trainer_can_span_devices(ctx):
    params = [gluon.Parameter(name, shape=1, init="zeros") for name in "abc"]
    for parameter, device in zip(params, (ctx, mx.cpu(), mx.gpu(0)), strict=True):
        parameter.initialize(ctx=device)
    options = {"learning_rate": 1, "clip_global_norm": 3.5}
    trainer = gluon.Trainer(params, "sgd", options, skip_nonfinite=True)
    for grads in [(2, 3, 6), (2, np.inf, 6)]:
        with autograd.record():
            losses = [g * parameter.data() for g, parameter in zip(grads, params, strict=True)]
        autograd.backward(losses)
        trainer.step(1)
    assert [float(parameter.data()) for parameter in params] == pytest.approx([-1, -1.5, -3])
    assert int(trainer.skipped_steps) == 1


def test_a_gradient_follows_a_copy_back(ctx):
    x = nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = x.as_in_context(ctx).square().as_in_context(mx.gpu(0)) * 3
    y.backward()
    assert (x.grad.context, x.grad.asnumpy().tolist()) == (mx.cpu(), [6, 12])


def test_a_strided_view_moves_between_gpus(ctx):
    host = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    view = nd.NDArray(nd.array(host, ctx).raw.swapaxes(0, 1))  # as a convolution's result is
    moved = view.as_in_context(mx.gpu(0))
    assert (moved.context, moved.asnumpy().tolist()) == (mx.gpu(0), host.swapaxes(0, 1).tolist())


def dense(a, b):
    layer = gluon.nn.Dense(2, in_units=2)
    layer.initialize(ctx=b.context)
    return layer(a)


@pytest.mark.parametrize(
    "mix",
    [
        *(nd.add, nd.maximum, nd.greater, nd.dot, nd.concat, nd.stack, nd.take, dense),
        *(nd.NDArray.__iadd__, nd.NDArray.__getitem__, gluon.loss.L2Loss()),
        lambda a, b: nd.where(a, a, b),
        lambda a, b: nd.where(b, a, a),
        lambda a, b: nd.pick(a, b[0]),
        lambda a, b: nd.route_votes(a.reshape(1, 1, 2, 2), b),
    ],
)
def test_mixing_devices_names_both(ctx, mix):
    other = mx.cpu() if ctx.device_id == 0 else mx.gpu(0)
    for devices in ((ctx, other), (other, ctx)):
        with pytest.raises(ValueError, match="device") as error:
            mix(*(nd.ones((2, 2), device) for device in devices))
        assert all(str(device) in str(error.value) for device in devices)


def test_numpy_gets_a_copy_from_a_gpu(ctx):
    x = nd.arange(6, ctx=ctx).reshape(2, 3).T
    assert np.asarray(x, np.float64).tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(x, copy=False)


def test_dlpack_shares_the_memory_of_a_gpu(cupy, ctx):
    x = nd.zeros((2, 3), ctx)
    assert x.__dlpack_device__() == (2, ctx.device_id)
    assert x.__dlpack__() is not None  # whichever device is current
    with cupy.cuda.Device(ctx.device_id):
        cupy.from_dlpack(x)[0] = 1
    for value, source in enumerate((x, x.raw), 2):
        shared = nd.from_dlpack(source)
        shared[1, value - 2] = value
        assert shared.context == ctx
    assert x.asnumpy().tolist() == [[1, 1, 1], [2, 3, 0]]


@pytest.mark.parametrize("block", [(2, 2), (3, 7)])
def test_kron_makes_no_sync(ctx, no_sync, block):
    def run(device):
        random = np.random.default_rng(0)
        a, b = (nd.array(random.normal(size=shape), device) for shape in ((2, 3, 4), block))
        a.attach_grad()
        b.attach_grad()
        with no_sync():
            with autograd.record():
                y = nd.kron(a.swapaxes(0, 2), b).square()
            y.backward()
        return y, a.grad, b.grad

    for got, want in zip(run(ctx), run(mx.cpu()), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, equal_nan=False)
