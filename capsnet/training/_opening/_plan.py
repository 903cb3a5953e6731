"""What training says first: what it found, and what it will use."""

from collections.abc import Iterator

from capsnet._text import counted
from capsnet.model import Model
from capsnet.training._config._settings import Settings
from capsnet.training._feeding import _devices, _memory
from capsnet.training._feeding._runner import Runner
from capsnet.training._rows._multi_hot import THRESHOLD
from capsnet.training._rows._splits import Splits


def plan(runner: Runner, splits: Splits, out: object) -> Iterator[str]:
    settings, model = runner.settings, runner.model
    normalised = ", normalised" * bool(model.spec.pixel_mean)
    lines = [
        ("data", f"{settings.data}, {splits.preprocessing.describe()}{normalised}"),
        ("split", _sizes(splits, settings.read_test)),
        ("task", _task(model) + _decoding(runner.top_k)),
        ("model", f"{settings.model}, {_memory.count_weights(model):,} parameters"),
        ("", model.describe()),
        ("training", _training(settings, has_images=len(model.spec.shape) > 1)),
        ("device", _devices.describe_device(runner.ctx)),
        ("run", out),
        *(("note", note) for note in splits.notes),
    ]
    yield from (f"{label:<10}{text}" for label, text in lines if text)
    yield from (f"Warning: {note}" for note in _devices.missed_speed(runner.ctx, settings.device))


def _training(settings: Settings, has_images: bool) -> str:
    epochs = counted(settings.epochs, "epoch")
    passes = f" of {settings.passes:,} passes" * (settings.passes > 1)
    passes += f" of at most {settings.max_steps:,} steps" if settings.max_steps else ""
    pieces = f" in pieces of {settings.rows_at_once}" * bool(settings.micro_batch_size)
    return (
        f"{epochs}{passes}, batch {settings.batch_size}{pieces}, "
        f"{settings.optimizer} at {settings.lr:g} ({settings.schedule})"
        + f", {_augmentation(settings)}" * has_images
        + ", classes balanced" * settings.balance
    )


def _augmentation(settings: Settings) -> str:
    changes = {
        f"shifts up to {settings.shift}": settings.shift > 0,
        "flips": settings.flip,
        "random crops": settings.crop == "random",
        f"resized crops from {settings.resized_crop:.0%}": settings.resized_crop < 1,
        f"turns up to {settings.rotate:g} degrees": settings.rotate > 0,
        f"zooms up to {100 * settings.zoom:g}%": settings.zoom > 0,
    }
    return " and ".join(text for text, is_on in changes.items() if is_on) or "no augmentation"


def _sizes(splits: Splits, reads_test: bool) -> str:
    parts = {
        "training": splits.train,
        "validation": splits.valid,
        "calibration": splits.calibration,
        "test": splits.test,
    }
    sizes = [f"{len(part):,} {name}" for name, part in parts.items() if part is not None]
    if splits.test is not None and not reads_test:
        sizes[-1] += " (left to evaluate)"
    absent = [f"no {name} part" for name in ("validation", "test") if parts[name] is None]
    return ", ".join(sizes + absent)


def _task(model: Model) -> str:
    if not model.needs_labels:
        return "modelling the inputs, without labels"
    if model.spec.targets:
        return f"regression of {', '.join(model.spec.targets)}"
    return f"classification into {len(model.spec.classes)} classes"


def _decoding(top_k: int | None) -> str:
    if top_k is None:
        return ""
    chosen = f"the top {top_k}" if top_k else f"all that score over {THRESHOLD}"
    return f", multi-hot: an input gets {chosen}"
