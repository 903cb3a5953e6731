"""The parameters under MXNet's module path."""

from capsnet.gluon._parameter import Constant, DeferredInitializationError, Parameter
from capsnet.gluon._parameter_dict import ParameterDict

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict"]
