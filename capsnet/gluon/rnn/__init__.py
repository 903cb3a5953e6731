"""Recurrent cells and layers, with Gluon's gate order and parameter names."""

from capsnet.gluon.rnn._cell import RecurrentCell
from capsnet.gluon.rnn._cells import GRUCell, LSTMCell, RNNCell
from capsnet.gluon.rnn._combining import (
    BidirectionalCell,
    DropoutCell,
    ResidualCell,
    SequentialRNNCell,
)
from capsnet.gluon.rnn._layers import GRU, LSTM, RNN

HybridRecurrentCell = RecurrentCell
HybridSequentialRNNCell = SequentialRNNCell

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "BidirectionalCell",
    "DropoutCell",
    "GRUCell",
    "HybridRecurrentCell",
    "HybridSequentialRNNCell",
    "LSTMCell",
    "RNNCell",
    "RecurrentCell",
    "ResidualCell",
    "SequentialRNNCell",
]
