"""The work that is timed, and the inputs that every contender gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, Any]


class Job(NamedTuple):
    """A contender that is ready to run."""

    step: Callable[[], object]  # one repetition; on a GPU it only queues the work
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


def squash_inputs(*shape: int) -> tuple[Any, Any]:
    """Capsules with lengths on both sides of 1, and an upstream gradient."""
    rng = np.random.default_rng(0)
    return _normal(rng, shape, 0.4), _normal(rng, shape, 1)


def vote_inputs(B: int, I: int, J: int, D: int) -> tuple[Any, Any]:
    """Votes as large as those of `capsule_inputs`, and an upstream gradient."""
    rng = np.random.default_rng(0)
    return _normal(rng, (B, I, J, D), 0.2), _normal(rng, (B, J, D), 1)


def capsnet_inputs(batch: int, channels: int = 256) -> tuple[Arrays, Any, Any]:
    """The parameters under capsnet's names and shapes, real images, and their labels.

    Fewer `channels`, a multiple of 8, narrow the whole net and keep the size of its activations.
    """
    rng = np.random.default_rng(0)
    C, gain = channels, (256 / channels) ** 0.5
    weights = {
        "conv": ((C, 1, 9, 9), 0.1),
        "primary.conv": ((C, C, 9, 9), 0.005 * gain),
        "decoder.layers.0": ((2 * C, 160), 0.08),
        "decoder.layers.1": ((4 * C, 2 * C), 0.04 * gain),
        "decoder.layers.2": ((784, 4 * C), 0.03 * gain),
    }
    parameters = {"routing.weight": _normal(rng, (36 * C // 8, 10, 16, 8), 0.1 * gain)}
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
