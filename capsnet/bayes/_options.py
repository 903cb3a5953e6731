"""The settings of `dvi`, and those that `dvi-cnn` adds or changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from capsnet.bayes._categorical import Estimator
from capsnet.bayes._priors import PriorName, ScaleName
from capsnet.errors import InputError
from capsnet.model import setting


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    hidden: tuple[int, ...] = setting((50,), "units of each dense hidden layer", minimum=1)
    activation: Literal["relu", "heaviside"] = setting(
        "relu", "the function after each hidden layer", fixed=True
    )
    covariance: Literal["full", "diagonal"] = setting(
        "full", "how much of their outputs' covariance the dense layers keep"
    )
    inference: Literal["moments", "sampling", "mean"] = setting(
        "moments", "run the net by its moments, by sampling, or at its mean weights"
    )
    train_samples: int = setting(1, "sampling: draws per row in training", minimum=1)
    eval_samples: int = setting(64, "sampling: draws per row in evaluation", minimum=1)
    noise: Literal["heteroscedastic", "homoscedastic"] = setting(
        "heteroscedastic", "regression: whether the noise depends on the input", fixed=True
    )
    noise_floor: float = setting(
        0.0,
        "heteroscedastic: share of the typical noise variance to add to predictions",
        minimum=0,
        fixed=True,
    )
    estimator: Estimator = setting("bound", "classes: the formula for the expected log-likelihood")
    prior: PriorName = setting("empirical", "the weights' prior")
    prior_variance: ScaleName | float = setting(
        "wider_he", "the prior's variance: a number, or the name of a rule"
    )
    prior_every: int | None = setting(
        None, "the posterior becomes the prior after every so many steps", minimum=1
    )
    initial_variance: float = setting(
        1e-5, "the weights' variance at the start, as a share of 2 / fan-in", above=0
    )
    kl_weight: float = setting(1.0, "factor on the KL in the loss; 1 gives the ELBO", minimum=0)
    kl_delay: float = setting(
        0.0, "share of the steps, at the start, that leave the KL out", minimum=0, below=1
    )
    kl_warmup: float = setting(
        0.8,
        "share of the other steps over which the KL's factor rises from 0",
        minimum=0,
        maximum=1,
    )

    def __post_init__(self) -> None:
        if not isinstance(self.prior_variance, str) and self.prior_variance <= 0:
            raise InputError(
                f"the setting prior_variance must be above 0, got {self.prior_variance}"
            )


def _as_before(name: str) -> Mapping[str, Any]:
    """The help and the bounds of a setting that only gets another default."""
    return TableOptions.__dataclass_fields__[name].metadata


@dataclass(frozen=True, kw_only=True)
class ImageOptions(TableOptions):
    hidden: tuple[int, ...] = field(default=(128,), metadata=_as_before("hidden"))
    covariance: Literal["full", "diagonal"] = field(
        default="diagonal", metadata=_as_before("covariance")
    )
    # With far more weights than images, the plain ELBO prunes the net until it underfits.
    prior: PriorName = field(default="gaussian", metadata=_as_before("prior"))
    initial_variance: float = field(default=0.01, metadata=_as_before("initial_variance"))
    kl_weight: float = field(default=0.05, metadata=_as_before("kl_weight"))
    channels: tuple[int, ...] = setting((16, 32), "feature maps of each convolution", minimum=1)
    kernel_size: int = setting(5, "side of the convolutions' kernels", minimum=1)
    strides: int = setting(2, "stride of the convolutions", minimum=1, fixed=True)
    grid: int = setting(
        8, "the last feature maps are pooled to at most this side", minimum=1, fixed=True
    )
