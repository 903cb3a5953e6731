"""Recording and differentiation, as in Gluon. The scopes hold for the thread that enters them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from capsnet._devices import Array
from capsnet._tape import Scope, state
from capsnet.nd import NDArray, _gradients, zeros
from capsnet.nd._op import not_an_array, track_many

__all__ = [
    "Function",
    "backward",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]

_Arrays: TypeAlias = NDArray | Sequence[NDArray]
_HeadGrads: TypeAlias = NDArray | Sequence[NDArray | None] | None


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """A scope whose ops are recorded for `backward`, and by default run in training mode."""
    return Scope(True, bool(train_mode))


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """A scope whose ops are not recorded, and by default run in prediction mode."""
    return Scope(False, bool(train_mode))


def train_mode() -> AbstractContextManager[None]:
    """A scope in which layers such as Dropout act as in training. Recording is unchanged."""
    return Scope(None, True)


def predict_mode() -> AbstractContextManager[None]:
    """A scope in which layers such as Dropout act as in prediction. Recording is unchanged."""
    return Scope(None, False)


def is_recording() -> bool:
    """Whether this thread's ops are being recorded."""
    return state.recording


def is_training() -> bool:
    """Whether this thread is in training mode."""
    return state.training


def set_recording(is_recording: bool) -> bool:
    """Switch this thread's recording on or off without a scope. Returns what it was."""
    before = state.recording
    state.set_recording(bool(is_recording))
    return before


def set_training(train_mode: bool) -> bool:
    """Switch this thread's training mode on or off without a scope. Returns what it was."""
    before, state.training = state.training, bool(train_mode)
    return before


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _paired(heads: _Arrays, head_grads: _HeadGrads) -> tuple[list[NDArray], list[NDArray | None]]:
    heads = _as_list(heads)
    return heads, [None] * len(heads) if head_grads is None else _as_list(head_grads)


def mark_variables(
    variables: _Arrays, gradients: _Arrays, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """As `attach_grad` on each variable, with the given arrays as their `.grad`."""
    variables, gradients = _as_list(variables), _as_list(gradients)
    grad_reqs = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    if not len(variables) == len(gradients) == len(grad_reqs):
        raise ValueError(
            f"expected a gradient and a grad_req for each of {len(variables)} variables, "
            f"got {len(gradients)} and {len(grad_reqs)}"
        )
    for variable, gradient, grad_req in zip(variables, gradients, grad_reqs, strict=True):
        _gradients.attach(variable, gradient, grad_req)


def backward(
    heads: _Arrays,
    head_grads: _HeadGrads = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Fill the `.grad` of every leaf under `heads`. A head gradient of None stands for ones."""
    _gradients.backward(*_paired(heads, head_grads), retain_graph, train_mode)


def grad(
    heads: _Arrays,
    variables: _Arrays,
    head_grads: _HeadGrads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """The gradient of each variable as a new array, or one array for one. No `.grad` changes."""
    if create_graph:
        raise NotImplementedError("create_graph=True: second derivatives are not supported")
    results = _gradients.gradients(
        *_paired(heads, head_grads), _as_list(variables), bool(retain_graph), train_mode
    )
    return results[0] if isinstance(variables, NDArray) else results


class Function:
    """An op with a gradient of your own. Subclass it, and use each instance for one call.

    `forward` takes NDArrays and returns one or several. `backward` takes a gradient for each
    result and returns one for each input, or None for zero. Neither is recorded.
    """

    saved_tensors: tuple[Any, ...] = ()
    _called = False

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define backward")

    def save_for_backward(self, *values: Any) -> None:
        """Keep `values` as `saved_tensors`."""
        self.saved_tensors = values

    def __call__(self, *inputs: NDArray) -> Any:
        if self._called:
            raise RuntimeError(f"this {type(self).__name__} was called before. Make a new one.")
        self._called = True
        with Scope(recording=False, training=None):
            returned = self.forward(*inputs)
        outputs = _as_list(returned)
        for value in (*inputs, *outputs):
            if not isinstance(value, NDArray):
                raise not_an_array(value)
        unused = [(y.shape, y.context, y.dtype) for y in outputs]

        def pullback(gs: list[Array | None], needs: Sequence[bool]) -> list[Array | None]:
            # Copies, because the user's code may write into them and the tape's must not change.
            given = [
                zeros(*like) if g is None else NDArray(g).copy()
                for g, like in zip(gs, unused, strict=True)
            ]
            return self._checked(inputs, _as_list(self.backward(*given)), needs)

        # The results are new wrappers, or one that `forward` saved would close a cycle.
        results = track_many([y.raw for y in outputs], inputs, pullback)
        return results[0] if isinstance(returned, NDArray) else tuple(results)

    def _checked(
        self, inputs: Sequence[NDArray], gradients: Sequence[Any], needs: Sequence[bool]
    ) -> list[Array | None]:
        name = f"{type(self).__name__}.backward"
        if len(gradients) != len(inputs):
            raise ValueError(f"{name} must return {len(inputs)} gradients, got {len(gradients)}")
        raws: list[Array | None] = [None] * len(inputs)
        for i, (x, g) in enumerate(zip(inputs, gradients, strict=True)):
            if needs[i] and g is not None:
                try:
                    _gradients.check_gradient(x, g)
                except (TypeError, ValueError) as error:
                    raise type(error)(f"{name}, for input {i}: {error}") from None
                raws[i] = g.raw
        return raws
