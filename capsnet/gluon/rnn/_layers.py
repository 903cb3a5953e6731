"""Recurrent layers, which take a whole sequence."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from capsnet import autograd, nd
from capsnet.gluon._parameter import Init
from capsnet.gluon.nn._options import activation_named, whole
from capsnet.gluon.rnn._base import Recurrent, time_axis, unstack
from capsnet.gluon.rnn._steps import gru_step, lstm_step
from capsnet.nd import NDArray, _layers
from capsnet.nd._array import DType
from capsnet.nd._layers import dense


class Layer(Recurrent):
    """Cells stacked `num_layers` deep, in one direction or two. A subclass gives their step."""

    _gates: ClassVar[int]
    _projection_size: int | None = None
    _h2r_initializer: Init = None

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        dtype: DType = "float32",
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self._layout, self._time = layout, time_axis(layout)
        self._layers = whole("num_layers", num_layers, 1)
        self._sides = "lr" if bidirectional else "l"
        self._hidden_size = units = whole("hidden_size", hidden_size, 1)
        self._output_size = whole("projection_size", self._projection_size or units, 1)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {dropout}")
        self._dropout = float(dropout)
        rows, inputs = self._gates * units, whole("input_size", input_size, 0)
        for layer in range(num_layers):
            kinds = {
                "i2h_weight": ((rows, inputs), i2h_weight_initializer),
                "h2h_weight": ((rows, self._output_size), h2h_weight_initializer),
                "i2h_bias": ((rows,), i2h_bias_initializer),
                "h2h_bias": ((rows,), h2h_bias_initializer),
            }
            if self._projection_size:
                kinds["h2r_weight"] = ((self._output_size, units), self._h2r_initializer)
            for side in self._sides:
                for kind, (shape, init) in kinds.items():
                    self._add(f"{side}{layer}_{kind}", shape=shape, init=init, dtype=dtype)
            inputs = len(self._sides) * self._output_size

    def _add(self, name: str, **options: Any) -> None:
        setattr(self, name, self.params.get(name, allow_deferred_init=True, **options))

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [
            {"shape": (self._layers * len(self._sides), batch_size, size), "__layout__": "LNC"}
            for size in self._state_sizes()
        ]

    def _state_sizes(self) -> tuple[int, ...]:
        return (self._hidden_size,)

    def infer_shape(self, x: NDArray, *states: Any) -> None:
        self._check_sequence(x)
        for side in self._sides:
            getattr(self, f"{side}0_i2h_weight").shape = (0, x.shape[2])

    def hybrid_forward(
        self, F: Any, x: NDArray, states: Sequence[NDArray] | None = None, **weights: NDArray
    ) -> Any:
        self._check_sequence(x)
        rows = x.shape[1 - self._time]
        first = self.begin_state(rows) if states is None else self._checked_states(states, rows)
        starts, ends = zip(*(unstack(state, 0) for state in first), strict=True), []
        for layer in range(self._layers):
            if layer and self._dropout and autograd.is_training():
                x = _layers.dropout(x, self._dropout, ())
            outputs = []
            for side in self._sides:
                output, end = self._sweep(x, next(starts), f"{side}{layer}_", weights)
                outputs.append(output)
                ends.append(end)
            x = nd.concat(*outputs, dim=2) if len(outputs) > 1 else outputs[0]
        return x if states is None else (x, [nd.stack(*each) for each in zip(*ends, strict=True)])

    def _sweep(
        self, x: NDArray, states: Sequence[NDArray], name: str, weights: Mapping[str, NDArray]
    ) -> tuple[NDArray, Sequence[NDArray]]:
        """One layer in one direction: its outputs in the order of `x`, and its last states."""
        # The inputs' share of the gates waits for no step, so it is one large product.
        i2h_bias, h2h_bias = self._biases(weights[name + "i2h_bias"], weights[name + "h2h_bias"])
        steps = unstack(dense(x, weights[name + "i2h_weight"], i2h_bias, False), self._time)
        way, outputs = -1 if name.startswith("r") else 1, []
        for i2h in steps[::way]:
            h2h = dense(states[0], weights[name + "h2h_weight"], h2h_bias, False)
            states = self._step(i2h, h2h, states)
            if self._projection_size:
                states[0] = dense(states[0], weights[name + "h2r_weight"], None, False)
            outputs.append(states[0])
        return nd.stack(*outputs[::way], axis=self._time), states

    def _biases(self, i2h: NDArray, h2h: NDArray) -> tuple[NDArray, NDArray | None]:
        """A step that only adds the two shares can have both biases added beforehand."""
        return i2h + h2h, None

    def _step(self, i2h: NDArray, h2h: NDArray, states: Sequence[NDArray]) -> list[NDArray]:
        raise NotImplementedError

    def _check_sequence(self, x: NDArray) -> None:
        if x.ndim != 3 or not x.shape[self._time]:
            raise ValueError(f"expected one or more steps laid out {self._layout}, got {x.shape}")

    def _settings(self) -> str:
        inputs = self.params.get("l0_i2h_weight").shape[1] or None
        parts = [f"{inputs} -> {self._output_size}", self._layout]
        parts += [f"num_layers={self._layers}"] * (self._layers > 1)
        parts += [f"dropout={self._dropout}"] * (self._dropout > 0)
        return ", ".join(parts + ["bidirectional"] * (len(self._sides) > 1))


class LSTM(Layer):
    """`num_layers` of `LSTMCell` over a sequence: `(T, B, C)` → `(T, B, directions × hidden_size)`.

    With `layout="NTC"` the batch comes first in both. `lstm(x)` gives the outputs, and
    `lstm(x, states)` also the last `[h, c]`, each `(num_layers × directions, B, hidden_size)`.
    `dropout` acts between layers. With `projection_size`, each h is mapped linearly to that size.

    The parameters are `l0_i2h_weight`, `l0_h2h_bias` and so on, with `r` for `l` in the direction
    that runs backwards.
    """

    _gates = 4

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Init = None,
        *,
        dtype: DType = "float32",
        **block: Any,
    ) -> None:
        self._projection_size, self._h2r_initializer = projection_size, h2r_weight_initializer
        shape = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        weights = i2h_weight_initializer, h2h_weight_initializer
        super().__init__(
            *shape, *weights, i2h_bias_initializer, h2h_bias_initializer, dtype, **block
        )

    def _state_sizes(self) -> tuple[int, ...]:
        return self._output_size, self._hidden_size

    def _step(self, i2h: NDArray, h2h: NDArray, states: Sequence[NDArray]) -> list[NDArray]:
        return lstm_step(i2h + h2h, states[1])


class GRU(Layer):
    """As `LSTM`, with `GRUCell` and the states `[h]`."""

    _gates = 3

    def _biases(self, i2h: NDArray, h2h: NDArray) -> tuple[NDArray, NDArray | None]:
        return i2h, h2h

    def _step(self, i2h: NDArray, h2h: NDArray, states: Sequence[NDArray]) -> list[NDArray]:
        return gru_step(i2h, h2h, states[0])


class RNN(Layer):
    """As `LSTM`, with `RNNCell` and the states `[h]`. As in MXNet, the default here is ReLU."""

    _gates = 1

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        dtype: DType = "float32",
        **block: Any,
    ) -> None:
        self._activation = activation_named(activation)
        shape = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        weights = i2h_weight_initializer, h2h_weight_initializer
        super().__init__(
            *shape, *weights, i2h_bias_initializer, h2h_bias_initializer, dtype, **block
        )

    def _step(self, i2h: NDArray, h2h: NDArray, states: Sequence[NDArray]) -> list[NDArray]:
        return [self._activation(i2h + h2h)]
