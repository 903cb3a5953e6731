"""The settings that both autoencoders have, and which of them suit which data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from capsnet.errors import InputError
from capsnet.model import Spec, setting

# Float pixels that were scaled to [0, 1] may miss it by a rounding error.
_ROUNDING = 1e-3


@dataclass(frozen=True, kw_only=True)
class AutoencoderOptions:
    latents: int = setting(20, "dimensions of the code z", minimum=1)
    hidden: tuple[int, ...] = setting(
        (400,), "units of each of the encoder's dense layers; the decoder mirrors them", minimum=1
    )
    activation: Literal["relu", "softplus", "tanh"] = setting(
        "relu", "the function after each hidden layer", fixed=True
    )
    likelihood: Literal["bernoulli", "gaussian"] = setting(
        "bernoulli", "the distribution of an input, given its code", fixed=True
    )
    binarize: Literal["none", "fixed", "dynamic"] = setting(
        "dynamic", "Bernoulli: how pixels become 0 or 1", fixed=True
    )
    min_log_std: float = setting(
        -5.0, "Gaussian: floor of the likelihood's log standard deviation", minimum=-20, fixed=True
    )
    samples: int = setting(1, "estimates of the loss that are averaged for each row", minimum=1)
    importance_samples: int = setting(
        1, "draws in each estimate; above 1, train the importance-weighted bound", minimum=1
    )
    kl_weight: float = setting(
        1.0, "factor on the KL in training, the beta of a beta-VAE; 1 gives the ELBO", minimum=0
    )
    kl_warmup_steps: int = setting(
        0, "the KL's factor rises from 0 over this many steps", minimum=0
    )
    free_bits: float = setting(0.0, "nats of KL per latent that cost nothing", minimum=0)
    nll_samples: int = setting(1000, "evaluate: importance samples for each row's NLL", minimum=1)
    predict_samples: int = setting(32, "predict: samples behind each row's ELBO", minimum=2)


def is_table(spec: Spec) -> bool:
    return len(spec.shape) == 1


def likelihood_for(spec: Spec, given: Mapping[str, Any]) -> dict[str, str]:
    """Bernoulli for grey images and Gaussian for the rest, unless a given setting implies one."""
    is_grey = not is_table(spec) and spec.shape[0] == 1
    binarized = given.get("binarize", "none") != "none"
    likelihood = given.get("likelihood", "bernoulli" if is_grey or binarized else "gaussian")
    return {
        "likelihood": likelihood,
        "binarize": "dynamic" if likelihood == "bernoulli" else "none",
    }


def check_options(spec: Spec, options: AutoencoderOptions) -> None:
    if options.free_bits and options.importance_samples > 1:
        raise InputError(
            "free_bits needs each latent's own KL, which the importance-weighted bound lacks. "
            "Set free_bits=0 or importance_samples=1."
        )
    if options.likelihood == "bernoulli":
        _check_unit_range(spec)
    elif options.binarize != "none":
        raise InputError(
            f"binarize={options.binarize} makes pixels 0 or 1, which a Gaussian likelihood does "
            "not describe. Set binarize=none or likelihood=bernoulli."
        )


def _check_unit_range(spec: Spec) -> None:
    if is_table(spec):
        raise InputError(
            "a Bernoulli likelihood needs values from 0 to 1, and a table's features are "
            "standardised. Set likelihood=gaussian and binarize=none, or leave both out. If the "
            "rows are flattened images, reshape them to (N, height, width)."
        )
    low, high = spec.value_range
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        raise InputError(
            f"a Bernoulli likelihood needs pixels from 0 to 1, but the training images run from "
            f"{low:g} to {high:g}. Save them as uint8, scale them to [0, 1], or use "
            "--set likelihood=gaussian."
        )
