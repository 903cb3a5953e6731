"""An epoch of each built-in model on the GPU. Its loss must fall, and the CPU must agree."""

import math
from types import SimpleNamespace
from typing import Any

import capsnet
from capsnet.api import _MODELS
from tools.gpu.child import Problem, note
from tools.gpu.lab import Child, Lab, Outcome, Status

_TOLERANCE = 1e-3
_ONE_EPOCH = {"device": "gpu", "epochs": 1, "report": False, "tensorboard": False}


def run(lab: Lab, deadline: float) -> list[Outcome]:
    children = {
        name: Child(
            lab,
            train,
            simulated=lab.stand_in,
            model=name,
            out=str(lab.scratch / f"run-{name}"),
            tiny=lab.stand_in,
        )
        for name in _MODELS
    }
    return [_verdict(f"epoch: {name}", child, deadline) for name, child in children.items()]


def _verdict(name: str, child: Child, deadline: float) -> Outcome:
    child.wait(deadline)
    if child.problem():
        return child.failure(name)
    (losses,) = child.notes("losses")
    summary = "held-out loss from {first:.4f} to {gpu:.4f}, and {cpu:.4f} on the CPU"
    return Outcome(name, judge(**losses), summary.format_map(losses), losses)


def judge(first: float, gpu: float, cpu: float) -> Status:
    sound = gpu < first and math.isclose(gpu, cpu, rel_tol=_TOLERANCE)
    return Status.PASSED if sound else Status.FAILED


def train(model: str, out: str, tiny: bool) -> None:
    from capsnet.kernels._backend import watch_bodies
    from tools.gpu.noise import same_noise_everywhere

    settings = (_tiny_settings(model) if tiny else {}) | _ONE_EPOCH
    losses = {}

    def held_out_loss(run: Any) -> float:
        with same_noise_everywhere():
            return run.evaluate(settings.get("test_data"), quick=True)["loss"]

    def on_step(run: Any, terms: object) -> None:
        # Training's own loss would not do: it rises while a KL is being annealed.
        if run.step == 1:
            losses["first"] = held_out_loss(run)

    watcher = SimpleNamespace(on_step=on_step)
    with watch_bodies() as calls:
        run = capsnet.train(model, out=out, callbacks=[watcher], **settings)
    if "cuda" not in {body for _, body in calls}:
        raise Problem("no CUDA kernel ran")
    on_cpu = capsnet.load(out, device="cpu")
    note(losses=losses | {"gpu": held_out_loss(run), "cpu": held_out_loss(on_cpu)})


def _tiny_settings(model: str) -> dict[str, Any]:
    from tests.small_models import SMALL, small_data

    return SMALL[model] | {"data": small_data(model, 36), "test_data": small_data(model, 6, seed=1)}
