"""The settings of `dvi`, and those that `dvi-cnn` adds or changes."""

from dataclasses import dataclass
from typing import Literal

from capsnet.bayes._categorical import Estimator
from capsnet.bayes._priors import PriorName, ScaleName
from capsnet.errors import InputError
from capsnet.model import setting


@dataclass(frozen=True)
class TableOptions:
    hidden: tuple[int, ...] = setting((50,), "units of each dense hidden layer", minimum=1)
    activation: Literal["relu", "heaviside"] = setting(
        "relu", "the hidden units' function", fixed=True
    )
    covariance: Literal["full", "diagonal"] = setting("full", "what dense layers keep of it")
    inference: Literal["moments", "sampling", "mean"] = setting("moments", "how the net is run")
    train_samples: int = setting(1, "sampling: draws per row in training", minimum=1)
    eval_samples: int = setting(64, "sampling: draws per row in evaluation", minimum=1)
    noise: Literal["heteroscedastic", "homoscedastic"] = setting(
        "heteroscedastic", "regression: whether the noise depends on the input", fixed=True
    )
    noise_floor: float = setting(
        0.0, "heteroscedastic: share of the typical noise variance to add", minimum=0, fixed=True
    )
    estimator: Estimator = setting("bound", "classes: the expected log-likelihood's formula")
    prior: PriorName = setting("empirical", "the weights' prior")
    prior_variance: ScaleName | float = setting("wider_he", "the prior's variance, or its name")
    prior_every: int | None = setting(
        None, "the posterior becomes the prior after every so many steps", minimum=1
    )
    initial_variance: float = setting(1e-5, "the first variances, over 2 / fan-in", above=0)
    kl_weight: float = setting(1.0, "factor on the KL; 1 gives the ELBO", minimum=0)
    kl_warmup: float = setting(0.0, "share of the steps without the KL", minimum=0, below=1)
    kl_anneal: float = setting(0.8, "share of the rest over which it comes in", minimum=0)

    def __post_init__(self) -> None:
        if not isinstance(self.prior_variance, str) and self.prior_variance <= 0:
            raise InputError(
                f"the setting prior_variance must be above 0, got {self.prior_variance}"
            )
        if self.kl_anneal > 1:
            raise InputError(f"the setting kl_anneal is a share, from 0 to 1, got {self.kl_anneal}")


@dataclass(frozen=True)
class ImageOptions(TableOptions):
    hidden: tuple[int, ...] = setting((128,), "units of each dense hidden layer", minimum=1)
    covariance: Literal["full", "diagonal"] = setting("diagonal", "what dense layers keep of it")
    # With far more weights than images, the plain ELBO prunes the net until it underfits.
    prior: PriorName = setting("gaussian", "the weights' prior")
    initial_variance: float = setting(0.01, "the first variances, over 2 / fan-in", above=0)
    kl_weight: float = setting(0.05, "factor on the KL; 1 gives the ELBO", minimum=0)
    channels: tuple[int, ...] = setting((16, 32), "feature maps of each convolution", minimum=1)
    kernel_size: int = setting(5, "side of the convolutions' kernels", minimum=1)
    strides: int = setting(2, "stride of the convolutions", minimum=1, fixed=True)
    grid: int = setting(
        8, "larger last maps are pooled to at most this side", minimum=1, fixed=True
    )
