"""Update rules, with MXNet's formulas. `gluon.Trainer` applies one to a set of parameters.

Every optimiser also takes the options of `Optimizer`. In the formulas, g is the rescaled gradient.
"""

from capsnet.optimizer._adaptive import FTML, AdaDelta, AdaGrad, Adamax, Ftrl, Nadam, RMSProp
from capsnet.optimizer._base import Optimizer, create, register
from capsnet.optimizer._descent import NAG, SGLD, Signum
from capsnet.optimizer._fused import SGD, Adam

__all__ = [
    "FTML",
    "NAG",
    "SGD",
    "SGLD",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "Adamax",
    "Ftrl",
    "Nadam",
    "Optimizer",
    "RMSProp",
    "Signum",
    "create",
    "register",
]
