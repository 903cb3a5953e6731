"""Blocks, parameters and the trainer, after MXNet's Gluon."""

from typing import TYPE_CHECKING

from capsnet import _absent
from capsnet.gluon import block, data, loss, nn, parameter, rnn, trainer, utils
from capsnet.gluon._block import Block
from capsnet.gluon._hybrid import HybridBlock
from capsnet.gluon._parameter import Constant, DeferredInitializationError, Parameter
from capsnet.gluon._parameter_dict import ParameterDict
from capsnet.gluon._trainer import Trainer

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "Trainer",
    "block",
    "data",
    "loss",
    "nn",
    "parameter",
    "rnn",
    "trainer",
    "utils",
]

if not TYPE_CHECKING:  # a checker that saw __getattr__ would accept any misspelt name

    def __getattr__(name: str) -> object:
        raise _absent.no_attribute(__name__, name)
