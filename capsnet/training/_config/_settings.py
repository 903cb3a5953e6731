"""The settings of a run: the loop's own and the model's, in one flat name space."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, asdict, dataclass, fields, is_dataclass
from itertools import pairwise
from typing import Any, Literal, get_type_hints

from capsnet._text import did_you_mean
from capsnet.errors import InputError
from capsnet.model import Model, setting
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._config._values import checked


@dataclass(frozen=True)
class Settings(DataSettings):
    """What every run has, whichever the model."""

    model: str = setting("capsnet", "a built-in model, or module:Class")
    shift: int = setting(0, "move training images by up to this many pixels", minimum=0)
    flip: bool = setting(False, "mirror half the training images, left to right")
    resized_crop: float = setting(
        1.0, "enlarge a random box of at least this share of a training image", above=0, maximum=1
    )
    rotate: float = setting(
        0.0, "turn training images by up to this many degrees", minimum=0, maximum=180
    )
    zoom: float = setting(
        0.0, "enlarge or shrink training images by up to this share", minimum=0, below=1
    )
    balance: bool = setting(False, "draw training rows equally often from each class")
    epochs: int = setting(10, "rounds of training, each validated and saved", minimum=1)
    passes: int = setting(1, "passes over the training rows in each epoch", minimum=1)
    max_steps: int | None = setting(None, "end each epoch after this many steps", minimum=1)
    max_valid_steps: int | None = setting(None, "validate on this many batches", minimum=1)
    batch_size: int = setting(100, "rows per step", minimum=1)
    micro_batch_size: int | None = setting(
        None, "rows per forward pass; their gradients add up to the batch's", minimum=1
    )
    device: str = setting("auto", "auto, cpu, gpu or gpu:N")
    optimizer: Literal["adam", "sgd"] = setting("adam", "the update rule")
    lr: float = setting(0.001, "the learning rate that the schedule starts from", above=0)
    momentum: float = setting(0.9, "SGD's momentum, or Adam's beta1", minimum=0, below=1)
    weight_decay: float = setting(0.0, "adds this times a weight to its gradient", minimum=0)
    clip_value: float | None = setting(None, "limit on each element of the gradient", above=0)
    clip_norm: float | None = setting(None, "limit on the whole gradient's L2 norm", above=0)
    schedule: Literal["constant", "step", "exponential", "cosine", "piecewise"] = setting(
        "constant", "how the learning rate changes"
    )
    warmup_steps: int = setting(0, "the rate rises from 0 over this many steps", minimum=0)
    decay: float = setting(0.9, "step, exponential: the factor on the rate", above=0, below=1)
    decay_epochs: int = setting(1, "step, exponential: epochs per factor", minimum=1)
    milestones: tuple[int, ...] = setting((), "piecewise: change after these epochs", minimum=1)
    rates: tuple[float, ...] = setting((), "piecewise: the rate after each milestone", above=0)
    monitor: str | None = setting(
        None, "the validation figure that picks the best epoch; by default the model's"
    )
    patience: int | None = setting(None, "stop after this many epochs without a best", minimum=1)
    max_recoveries: int = setting(3, "times to go back after a divergence", minimum=0)
    checkpoint_minutes: float = setting(5.0, "also save this often within an epoch", above=0)
    checkpoint_steps: int | None = setting(None, "also save every so many steps", minimum=1)
    keep_checkpoints: int = setting(0, "keep this many of the latest checkpoints", minimum=0)
    read_test: bool = setting(True, "end on the test rows; false leaves them to evaluate")
    report: bool = setting(True, "end by drawing the figures and writing report.html")
    tensorboard: bool | None = setting(None, "write event files; none does if it is installed")
    log_every: int = setting(50, "steps between the scalars in event files", minimum=1)
    top_k: int | None = setting(
        None, "multi-hot labels: predict this many classes; 0 is all that score over 0.5", minimum=0
    )
    level: float = setting(0.9, "regression: the probability of an interval", above=0, below=1)

    @property
    def rows_at_once(self) -> int:
        """The most rows in one forward pass."""
        return min(self.batch_size, self.micro_batch_size or self.batch_size)

    def steps_per_epoch(self, rows: int) -> int:
        steps = self.passes * math.ceil(rows / self.batch_size)
        return min(steps, self.max_steps or steps)

    def __post_init__(self) -> None:
        super().__post_init__()
        decays = (self.decay, self.decay_epochs) != (Settings.decay, Settings.decay_epochs)
        if decays and self.schedule not in ("step", "exponential"):
            raise InputError(
                f"decay and decay_epochs have no effect on the {self.schedule} schedule. "
                "Set schedule=step or exponential, or leave them out."
            )
        if self.schedule != "piecewise":
            if self.milestones or self.rates:
                raise InputError(
                    f"milestones and rates have no effect on the {self.schedule} schedule. "
                    "Set schedule=piecewise, or leave them out."
                )
        elif not self.milestones or len(self.milestones) != len(self.rates):
            raise InputError(
                "the piecewise schedule needs milestones and as many rates, such as "
                f"milestones=5,8 and rates=3e-4,1e-4; got {len(self.milestones)} and "
                f"{len(self.rates)}"
            )
        if any(a >= b for a, b in pairwise(self.milestones)):
            raise InputError(f"milestones must increase, got {list(self.milestones)}")


def resolve(model: type[Model], given: Mapping[str, object]) -> tuple[Settings, Any]:
    """The loop's settings and the model's `Options`: the model's defaults, then `given`."""
    values = {**model.defaults, **given}
    known = setting_names(model)
    for key in values:
        if key not in known:
            # Among so many names, some are a little like any word.
            hint = did_you_mean(key, known, cutoff=0.75)
            problem = f"there is no setting {key!r}. {hint}".strip()
            name = given.get("model", "NAME")
            raise InputError(f"{problem} `capsnet info --model {name}` lists the settings.")
    return fill(Settings, values), fill(model.Options, values)


def setting_names(model: type[Model]) -> list[str]:
    """All that a run of `model` has, once its own are found to be well declared."""
    names = [field.name for field in fields(Settings)] + _option_names(model)
    if unknown := [name for name in model.evaluation_settings if name not in names]:
        raise InputError(
            f"{model.__name__}.evaluation_settings names {unknown[0]!r}, which is no setting. "
            "Name fields of its Options."
        )
    return names


def require_known(model: type[Model], stored: Iterable[str], run: object) -> None:
    """A run may lack a setting that was added later, but not have one that nothing here heeds."""
    known = setting_names(model)
    if unknown := [name for name in stored if name not in known]:
        raise InputError(
            f"{run} has the setting {unknown[0]!r}, which {model.__name__} lacks here. Give the "
            "model that it was trained with, or if a later capsnet made the run, upgrade."
        )


def flatten(settings: Settings, options: Any) -> dict[str, Any]:
    """Every setting by name, as `resolve` takes them."""
    return {**asdict(settings), **asdict(options)}


def _option_names(model: type[Model]) -> list[str]:
    owner = f"{model.__name__}.Options"
    if not is_dataclass(model.Options):
        raise InputError(f"{owner} must be a dataclass. Put @dataclass above it.")
    for field in fields(model.Options):
        if field.name in Settings.__dataclass_fields__:
            raise InputError(
                f"{owner} has a field {field.name!r}, which is a training setting. Rename it, or "
                f"give that setting another default in {model.__name__}.defaults."
            )
        if field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"{owner}.{field.name} needs a default value")
    return [field.name for field in fields(model.Options)]


def fill(holder: type, values: Mapping[str, object]) -> Any:
    """The dataclass `holder`, with those of the `values` that it has fields for, checked."""
    kinds, defaults = get_type_hints(holder), asdict(holder())
    chosen = {}
    for field in fields(holder):
        value = values.get(field.name, defaults[field.name])
        chosen[field.name] = checked(field.name, value, kinds[field.name], field.metadata)
    return holder(**chosen)
