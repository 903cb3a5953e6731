"""Bayesian layers that give their uncertainty in one pass, by propagating Gaussian moments."""

from capsnet.bayes._categorical import Categorical
from capsnet.bayes._gaussian import Gaussian
from capsnet.bayes._layers import AvgPool2D, Flatten, Heaviside, Mean, ReLU
from capsnet.bayes._likelihood import ELBOLoss
from capsnet.bayes._linear import Conv2D, Dense
from capsnet.bayes._models import DVI, DVICNN
from capsnet.bayes._modes import at_mean, sample
from capsnet.bayes._nets import kl, posterior_to_prior, start_from
from capsnet.bayes._regression import Heteroscedastic, Homoscedastic

__all__ = [
    "DVI",
    "DVICNN",
    "AvgPool2D",
    "Categorical",
    "Conv2D",
    "Dense",
    "ELBOLoss",
    "Flatten",
    "Gaussian",
    "Heaviside",
    "Heteroscedastic",
    "Homoscedastic",
    "Mean",
    "ReLU",
    "at_mean",
    "kl",
    "posterior_to_prior",
    "sample",
    "start_from",
]
