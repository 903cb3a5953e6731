"""A toy task, a tiny net for it, and ways to watch a run and its files."""

from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from capsnet.training._fitting import _events, _loop

CLASSES = ("cat", "dog", "eel")
UNDRAWN = {"report": False, "tensorboard": False}
"""Drawing takes longer than training a tiny net does."""
TINY = {
    "channels": 8,
    "kernel_size": 3,
    "types": 2,
    "primary_dim": 4,
    "primary_kernel_size": 3,
    "class_dim": 6,
    "decoder_units": [16],
    "batch_size": 8,
    "epochs": 2,
    "lr": 0.01,
    "warmup_steps": 0,
    "device": "cpu",
    **UNDRAWN,
}


def toy_images(count, seed=0, size=(10, 13)):
    """Noisy uint8 RGB images, channels last, in which the class's channel is the brightest."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    x = rng.integers(0, 100, (count, *size, 3), dtype=np.uint8)
    x[np.arange(count), :, :, y] += 150
    return x, y


def multi_hot_images(count, seed=0, sizes=(0, 1, 2, 3)):
    """Images in which the channel of each class that is present is bright. Rows have `sizes`."""
    rng = np.random.default_rng(seed)
    y = rng.permuted(np.arange(3) < np.resize(sizes, count)[:, None], axis=1).astype(np.uint8)
    return rng.integers(0, 100, (count, 6, 7, 3), dtype=np.uint8) + 150 * y[:, None, None], y


def save_toy(path, **changes):
    """A .npz of 50 training and 7 test images with text labels. A change to None drops a key."""
    (x, y), (x_test, y_test) = toy_images(50), toy_images(7, seed=1)
    names = np.array(CLASSES)
    arrays = {"x_train": x, "y_train": names[y], "x_test": x_test, "y_test": names[y_test]}
    np.savez(path, **{k: v for k, v in (arrays | changes).items() if v is not None})
    return path


@contextmanager
def steps_without_sync(no_sync):
    """Puts each epoch under `no_sync`, from its first batch to its last. Lists their sizes."""
    sizes, epoch_batches = [], _loop.epoch_batches

    def guarded(*arguments):
        scopes.enter_context(no_sync())
        for batch in epoch_batches(*arguments):
            sizes.append(len(batch))
            yield batch
        scopes.close()

    with pytest.MonkeyPatch.context() as patch, ExitStack() as scopes:
        patch.setattr(_loop, "epoch_batches", guarded)
        patch.setattr(_loop, "_SECONDS_BETWEEN_READS", np.inf)
        patch.setattr(_events, "_SECONDS_BETWEEN_READS", np.inf)
        yield sizes


def tree(folder):
    """Every path below `folder`, with each file's bytes."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def weights_of(run):
    return {path: each.data().asnumpy() for path, each in run.model.params_by_path().items()}


def same_arrays(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
