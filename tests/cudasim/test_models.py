"""Checks of every built-in model on a GPU. They find the models themselves."""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

import numpy as np
import pytest

import capsnet
from capsnet.api import _MODELS
from capsnet.kernels._backend import watch_bodies
from capsnet.kernels._conv import face
from capsnet.kernels._conv.plan import best_tile
from capsnet.training._feeding._evaluation import evaluate
from capsnet.training._fitting import _loop
from capsnet.training._fitting._stepping import Stepper
from capsnet.training._opening._preparing import prepare
from capsnet.training._run import Run
from tests.small_models import SMALL, small_data, small_videos
from tests.training.helpers import UNDRAWN, steps_without_sync, weights_of
from tools.gpu.noise import same_noise_everywhere

UPDATE_RULES = [
    {"optimizer": optimizer, **clipping}
    for optimizer in ("adam", "sgd")
    for clipping in ({}, {"clip_norm": 1.0, "clip_value": 1.0, "weight_decay": 0.1})
] + [{"optimizer": "sgd", "momentum": 0.0}]

CASES = {name: (name, small_data(name, 17)) for name in _MODELS}
CASES["attention on videos"] = "attention", small_videos(17)


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4, equal_nan=False)


@pytest.fixture
def same_noise():
    with same_noise_everywhere():
        yield


@pytest.mark.usefixtures("same_noise")
@pytest.mark.parametrize("case", CASES)
def test_a_model_trains_and_serves_as_on_the_cpu(case, cupy, no_sync, tmp_path, capsys):
    name, (x, y) = CASES[case]
    assert name in SMALL, "add the new model's small settings to SMALL"

    def train(device, **more):
        settings = SMALL[name] | {"device": device, "epochs": 2, "batch_size": 4}
        return capsnet.train(name, (x, y), tmp_path / device, verbose=False, **settings | more)

    def outputs(run):
        figures = run._runner.figures(run._held_out[1])
        measured = _loop.numbers(run.evaluate())
        return run.predict(x[:5]) | figures | measured | {"embedding": run.embed(x[:5])}

    on_cpu = train("cpu", **UNDRAWN)
    with watch_bodies() as bodies, steps_without_sync(no_sync) as batch_sizes:
        on_gpu = train("gpu", report=True, tensorboard=None, log_every=1)
        served = outputs(on_gpu)
    assert {body for _, body in bodies} == {"cuda"}
    assert batch_sizes == 2 * [4, 4, 4, 3]

    for got, wanted in zip(on_gpu.history, on_cpu.history, strict=True):
        for figure in wanted.keys() - {"seconds"}:
            assert_close(got[figure], wanted[figure])
    assert_close(on_gpu.result["loss"], on_cpu.result["loss"])
    for got, wanted in ((weights_of(on_gpu), weights_of(on_cpu)), (served, outputs(on_cpu))):
        assert got.keys() == wanted.keys()
        for key in wanted:
            assert_close(got[key], wanted[key])
    assert on_gpu.report.is_file()
    assert "Warning" not in capsys.readouterr().err  # All that a failed figure or log leaves.


def telling_sizes(geometries, full):
    """A last batch may have any size, which decides how a convolution is done. One for each way."""
    ways = {}
    for size in range(1, full + 1):
        scaled = [replace(each, batch=max(1, each.batch * size // full)) for each in geometries]
        ways.setdefault(tuple(best_tile(each, on_gpu=True) for each in scaled), size)
    return ways.values()


def use_at_full_size(name, no_sync):
    """Trains and predicts with the default settings and data, and with each update rule."""
    prepared = prepare(resolve_name(_MODELS[name].home), {"device": "gpu"}, None, verbose=False)
    runner, splits = prepared.runner, prepared.splits
    run, shipped = Run(runner, Path()), runner.settings

    def new_stepper(**changes):
        runner.settings = replace(shipped, **changes)
        return Stepper(runner, steps_per_epoch=1, step=0, rate_factor=1)

    def use(size):
        batch = splits.train.take(slice(size)).loaded()
        new_stepper().step(batch, 0)
        evaluate(runner, batch, step=0)
        run.predict(batch.x)
        run.embed(batch.x)

    with mock.patch.object(face, "plan", wraps=face.plan) as plan:
        use(shipped.batch_size)
    for size in telling_sizes({call.args[0] for call in plan.call_args_list}, shipped.batch_size):
        use(size)
    runner.figures(splits.valid)
    for rule in UPDATE_RULES:
        with no_sync():
            new_stepper(**rule).step(splits.train.take(slice(2)), 0)


@pytest.mark.parametrize("name", _MODELS)
def test_all_that_a_model_launches_at_full_size_compiles_and_stays_in_registers(
    name, standin, nvrtc, monkeypatch
):
    # No kernel runs, so the numbers mean nothing and the large products need not be made.
    monkeypatch.setattr(standin.cupy, "matmul", lambda a, b, out: out)
    with standin.recording(last_blocks=0) as launches:
        use_at_full_size(name, standin.no_sync)

    sources = {launch.name: launch.code for launch in launches}
    assert {"adam_update", "sgd_update", "set_gate"} <= {each.partition("<")[0] for each in sources}
    for architecture in ("sm_80", "sm_90"):
        used = {each: nvrtc.compile_kernel(sources[each], each, architecture) for each in sources}
        assert {each: used[each] for each in used if used[each].stack_bytes} == {}
