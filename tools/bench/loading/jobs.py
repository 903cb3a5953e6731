"""What is measured. Each job is meant for a process of its own."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import capsnet
from capsnet.data._batches import training_batches
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._rows._splits import Splits, open_splits
from tools.bench.loading import samples

BATCH_SIZE = 100
AUGMENTATIONS: dict[str, dict[str, Any]] = {
    "none": {},
    "shift, flip": {"shift": 2, "flip": True},
    "shift, flip, resized crop": {"shift": 2, "flip": True, "resized_crop": 0.5},
}
_WARM_STEPS = 3


@dataclass(frozen=True)
class Streamed:
    """Seconds to open, check and split the data, and then for one epoch of its training rows."""

    opening: float
    epoch: float
    peak_megabytes: float


def stream(path: Path) -> Streamed:
    start = time.perf_counter()
    splits = _opened(path)
    opening = time.perf_counter() - start
    epoch = _epoch(splits, {})
    # ru_maxrss would start at the parent's.
    kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return Streamed(opening, epoch, int(kilobytes) * 1024 / 1e6)


def loader_seconds_per_row(path: Path) -> dict[str, float]:
    """For each augmentation, over an epoch. No model runs, so reading ahead hides nothing."""
    splits = _opened(path)
    return {name: _epoch(splits, how) / len(splits.train) for name, how in AUGMENTATIONS.items()}


def model_seconds_per_row(model: str, steps: int) -> float:
    """From the median step of `capsnet.train`, on rows that are in memory."""
    ends = []

    class Clock:
        def on_step(self, run: object, terms: object) -> None:
            ends.append(time.perf_counter())

    x = np.resize(samples.pictures(), (BATCH_SIZE * (_WARM_STEPS + steps), *samples.SHAPE))
    with tempfile.TemporaryDirectory() as scratch:
        capsnet.train(
            model=model,
            data=(x, np.arange(len(x)) % samples.CLASSES),
            out=Path(scratch) / "run",
            callbacks=[Clock()],
            verbose=False,
            epochs=1,
            batch_size=BATCH_SIZE,
            valid_fraction=0,
            shift=0,
            device="cpu",
            report=False,
            tensorboard=False,
        )
    return float(np.median(np.diff(ends[_WARM_STEPS - 1 :]))) / BATCH_SIZE


def _opened(path: Path) -> Splits:
    return open_splits(DataSettings(data=str(path)), {})


def _epoch(splits: Splits, augmentation: dict[str, Any]) -> float:
    """Up to the float32 batches that a model takes."""
    start, count = time.perf_counter(), 0
    for batch in training_batches(splits.train, BATCH_SIZE, seed=0, epoch=0, **augmentation):
        count += len(splits.preprocessing.scale(batch.x))
    if count != len(splits.train):
        raise RuntimeError(f"an epoch gave {count:,} of {len(splits.train):,} rows")
    return time.perf_counter() - start
