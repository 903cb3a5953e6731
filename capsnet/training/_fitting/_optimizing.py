"""The optimiser and the rate schedule that the settings ask for."""

from typing import Any

from capsnet import gluon, lr_scheduler
from capsnet.training._config._settings import Settings


def make_trainer(model: gluon.Block, settings: Settings, steps_per_epoch: int) -> gluon.Trainer:
    options = {
        "lr_scheduler": make_schedule(settings, steps_per_epoch),
        "beta1" if settings.optimizer == "adam" else "momentum": settings.momentum,
        "wd": settings.weight_decay,
        "clip_gradient": settings.clip_value,
        "clip_global_norm": settings.clip_norm,
    }
    parameters = model.params_by_path()
    return gluon.Trainer(
        parameters, settings.optimizer, options, skip_nonfinite=True, distributed=True
    )


def make_schedule(settings: Settings, steps_per_epoch: int) -> lr_scheduler.LRScheduler:
    """The settings count epochs, and a scheduler counts updates."""
    total, period = settings.epochs * steps_per_epoch, settings.decay_epochs * steps_per_epoch
    warmup = settings.warmup_steps
    common: dict[str, Any] = {"base_lr": settings.lr, "warmup_steps": warmup}
    match settings.schedule:
        case "constant":
            return lr_scheduler.ConstantScheduler(**common)
        case "step":
            return lr_scheduler.FactorScheduler(period, settings.decay, **common)
        case "exponential":
            return lr_scheduler.ExponentialScheduler(period, settings.decay, **common)
        case "cosine":
            # Zero comes just after the last update, which would otherwise be wasted.
            return lr_scheduler.CosineScheduler(max(total, warmup) + 1, **common)
        case "piecewise":
            updates = [epoch * steps_per_epoch for epoch in settings.milestones]
            return lr_scheduler.PiecewiseScheduler(updates, settings.rates, **common)
