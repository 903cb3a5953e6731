"""The attention model's settings."""

from dataclasses import dataclass

from capsnet.errors import InputError
from capsnet.model import Spec, setting


@dataclass(frozen=True, kw_only=True)
class AttentionOptions:
    glimpses: int = setting(4, "looks at a still image; a video gets one per frame", minimum=1)
    glimpse_size: int = setting(12, "side of a glimpse's patch, in pixels", minimum=1, fixed=True)
    channels: tuple[int, ...] = setting(
        (16, 32), "feature maps of each convolution that reads a patch", minimum=1
    )
    hidden: tuple[int, ...] = setting(
        (128,), "units of each dense layer between the convolutions and the LSTM", minimum=1
    )
    state_size: int = setting(128, "units of the LSTM", minimum=1)
    whole_frame: bool = setting(
        False, "fix every glimpse on the whole frame: the baseline without attention"
    )
    boxes: bool = setting(False, "predict also gives each glimpse's box")
    location_noise: float = setting(
        0.1, "deviation of the noise on a glimpse's centre in training", minimum=0
    )
    zoom_noise: float = setting(
        0.01, "deviation of the noise on a glimpse's log zoom in training", minimum=0
    )
    noise_decay: float = setting(
        0.999, "factor on location_noise and zoom_noise after each step", above=0, below=1
    )
    locator_clip: float | None = setting(
        4.0, "limit on the length of each row's gradient at the locator", above=0
    )
    early_weight: float = setting(1.0, "factor on the loss of guesses before the last", minimum=0)
    outside_weight: float = setting(
        1.0, "factor on the penalty for looking outside the frame", minimum=0
    )


def check_fit(spec: Spec) -> None:
    if len(spec.shape) not in (3, 4):
        raise InputError(
            f"attention needs images or videos, and got rows of shape {spec.shape}. For a table, "
            "use --model dvi."
        )
    if len(spec.classes) < 2:
        raise InputError(
            f"attention needs at least 2 classes, got {len(spec.classes)}. Check the labels."
        )
