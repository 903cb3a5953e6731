"""What every contender gives the race, and the makings of the inputs that all of them get."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, Any]


class Job(NamedTuple):
    """A contender that is ready to run."""

    step: Callable[[], object]  # one repetition; on a GPU it only queues the work
    results: Callable[[], Arrays]  # what the first repetition gave, to be checked


def normal(rng: np.random.Generator, shape: tuple[int, ...], deviation: float) -> Any:
    values = rng.standard_normal(shape, np.float32)
    values *= deviation
    return values


def real_images(count: int) -> tuple[Any, Any]:
    """Fashion-MNIST images (count, 1, 28, 28) in [0, 1], and their labels."""
    with np.load(str(files("capsnet") / "data/bundled/fashion_2000_500.npz")) as data:
        return data["x_train"][:count, None].astype(np.float32) / 255, data["y_train"][:count]
