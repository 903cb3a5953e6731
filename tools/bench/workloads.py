"""The work that is timed, and the inputs that every contender gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, Any]


class Job(NamedTuple):
    """A contender that is ready to run."""

    step: Callable[[], object]  # one repetition; returns only when the work is done
    results: Callable[[], Arrays]  # what the first repetition gave, to be checked


@dataclass(frozen=True)
class Row:
    """One line of the report. Rows with the same work share their peers."""

    title: str
    work: str  # the function that each contender module defines
    sizes: tuple[int, ...]
    ratio: float  # the target, against the fastest peer
    megabytes: int | None = None  # the target for the process's peak
    environment: dict[str, str] = field(default_factory=dict)  # ours only


ROWS = {
    "step": Row("CapsNet training step", "capsnet_step", (100,), 3.5, 600),
    "step-numpy": Row(
        "The same with CAPSNET_KERNELS=numpy",
        "capsnet_step",
        (100,),
        2,
        environment={"CAPSNET_KERNELS": "numpy"},
    ),
    "capsules": Row("Capsule layer", "capsule_layer", (100, 1152, 10, 16, 8), 3, 200),
    "capsules-wide": Row("Capsule layer, wide", "capsule_layer", (32, 2048, 43, 16, 8), 2),
    "capsules-small": Row("Capsule layer, small", "capsule_layer", (64, 288, 5, 12, 4), 2),
}


def capsule_inputs(B: int, I: int, J: int, D: int, K: int) -> tuple[Any, Any, Any]:
    """Input capsules, weights under which the couplings move, and an upstream gradient."""
    rng = np.random.default_rng(0)
    return (
        _normal(rng, (B, I, K), 0.25),
        _normal(rng, (I, J, D, K), 0.3),
        _normal(rng, (B, J, D), 1),
    )


def capsnet_inputs(batch: int) -> tuple[Arrays, Any, Any]:
    """The parameters under capsnet's names and shapes, real images, and their labels."""
    rng = np.random.default_rng(0)
    weights = {
        "conv": ((256, 1, 9, 9), 0.1),
        "primary.conv": ((256, 256, 9, 9), 0.005),
        "decoder.layers.0": ((512, 160), 0.08),
        "decoder.layers.1": ((1024, 512), 0.04),
        "decoder.layers.2": ((784, 1024), 0.03),
    }
    parameters = {"routing.weight": _normal(rng, (1152, 10, 16, 8), 0.1)}
    for layer, (shape, deviation) in weights.items():
        parameters[f"{layer}.weight"] = _normal(rng, shape, deviation)
        parameters[f"{layer}.bias"] = _normal(rng, shape[:1], 0.01)
    with np.load(str(files("capsnet") / "data/bundled/fashion_2000_500.npz")) as data:
        images = data["x_train"][:batch, None].astype(np.float32) / 255
        return parameters, images, data["y_train"][:batch]


def _normal(rng: np.random.Generator, shape: tuple[int, ...], deviation: float) -> Any:
    values = rng.standard_normal(shape, np.float32)
    values *= deviation
    return values
