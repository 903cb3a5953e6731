"""Recurrent cells, which take one step at a time."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from capsnet.gluon._parameter import Init
from capsnet.gluon._parameter_dict import ParameterDict
from capsnet.gluon.nn._options import activation_named, whole
from capsnet.gluon.rnn._cell import RecurrentCell
from capsnet.gluon.rnn._steps import Activation, gru_step, lstm_step
from capsnet.nd import NDArray
from capsnet.nd._layers import dense


def _function(activation: str | Activation) -> Activation:
    return activation if callable(activation) else activation_named(activation)


class _Cell(RecurrentCell):
    """A cell with weights for its input and for its first state. Each is `(B, hidden_size)`."""

    _name: ClassVar[str]
    _gates: ClassVar[int]
    _states: ClassVar[int]

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size = whole("hidden_size", hidden_size, 1)
        rows, get = self._gates * self._hidden_size, self.params.get
        self.i2h_weight = get(
            "i2h_weight",
            shape=(rows, whole("input_size", input_size, 0)),
            init=i2h_weight_initializer,
            allow_deferred_init=True,
        )
        self.h2h_weight = get("h2h_weight", shape=(rows, hidden_size), init=h2h_weight_initializer)
        self.i2h_bias = get("i2h_bias", shape=rows, init=i2h_bias_initializer)
        self.h2h_bias = get("h2h_bias", shape=rows, init=h2h_bias_initializer)

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shape = (batch_size, self._hidden_size)
        return [{"shape": shape, "__layout__": "NC"} for _ in range(self._states)]

    def infer_shape(self, x: NDArray, *states: Any) -> None:
        self.i2h_weight.shape = (0, math.prod(x.shape[1:]))

    def hybrid_forward(
        self, F: Any, x: NDArray, states: Sequence[NDArray], **weights: NDArray
    ) -> tuple[NDArray, list[NDArray]]:
        states = self._checked_states(states, len(x))
        i2h = dense(x, weights["i2h_weight"], weights["i2h_bias"], True)
        h2h = dense(states[0], weights["h2h_weight"], weights["h2h_bias"], True)
        states = self._step(i2h, h2h, states)
        return states[0], states

    def _step(self, i2h: NDArray, h2h: NDArray, states: list[NDArray]) -> list[NDArray]:
        raise NotImplementedError

    def _alias(self) -> str:
        return self._name

    def _settings(self) -> str:
        return f"{self.i2h_weight.shape[1] or None} -> {self._hidden_size}"


class RNNCell(_Cell):
    """Elman's cell, h' = activation(i2h(x) + h2h(h)), with the states `[h]`."""

    _name, _gates, _states = "rnn", 1, 1

    def __init__(
        self,
        hidden_size: int,
        activation: str | Activation = "tanh",
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, *weights, *biases, input_size, prefix, params)
        self._activation = _function(activation)

    def _step(self, i2h: NDArray, h2h: NDArray, states: list[NDArray]) -> list[NDArray]:
        return [self._activation(i2h + h2h)]


class LSTMCell(_Cell):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), with the states `[h, c]`.

        i, f, g, o = i2h(x) + h2h(h)        the four blocks of the weights' rows, in this order
        c' = σ(f) c + σ(i) tanh(g)
        h' = σ(o) tanh(c')

    `activation` replaces tanh and `recurrent_activation` replaces σ.
    """

    _name, _gates, _states = "lstm", 4, 2

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: str | Activation = "tanh",
        recurrent_activation: str | Activation = "sigmoid",
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, *weights, *biases, input_size, prefix, params)
        self._activations = [_function(activation), _function(recurrent_activation)]

    def _step(self, i2h: NDArray, h2h: NDArray, states: list[NDArray]) -> list[NDArray]:
        return lstm_step(i2h + h2h, states[1], *self._activations)


class GRUCell(_Cell):
    """A gated recurrent unit (Cho et al., 2014) in cuDNN's form, with the states `[h]`.

    The weights' rows hold the blocks r, z and n, in this order:

        r = σ(i2h_r(x) + h2h_r(h)),  z = σ(i2h_z(x) + h2h_z(h))
        h' = z h + (1 - z) tanh(i2h_n(x) + r h2h_n(h))
    """

    _name, _gates, _states = "gru", 3, 1

    def _step(self, i2h: NDArray, h2h: NDArray, states: list[NDArray]) -> list[NDArray]:
        return gru_step(i2h, h2h, states[0])
