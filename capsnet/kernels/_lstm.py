"""The gates of an LSTM's step, in one pass each way."""

from collections.abc import Sequence

from capsnet._devices import Array, array_module
from capsnet.kernels import _backend, _launcher
from capsnet.kernels._kernel import Backward, Kernel, check_shape, only_needed
from capsnet.kernels._memory import contiguous, empty
from capsnet.kernels._threads import free_threads

States = tuple[Array, Array]

_THREADS = 128


@Kernel
def lstm_gates(differentiable: bool, /, sums: Array, memory: Array) -> tuple[States, Backward]:
    """The next (h, c), each (B, H), from the gates' sums (B, 4H) in the order i, f, g, o, and c.

    c' = σ(f) c + σ(i) tanh(g)
    h' = σ(o) tanh(c')
    """
    check_shape("lstm_gates", "memory", memory, ("B", "H"))
    check_shape("lstm_gates", "sums", sums, (len(memory), 4 * memory.shape[1]))
    body = _backend.pick_body("lstm_gates", sums, tuned=sums.size > 0)
    if body == "array":
        return _in_arrays(sums, memory)
    run = _launch if body == "cuda" else _call
    inputs = contiguous(sums), contiguous(memory)
    states = empty(memory.shape, memory), empty(memory.shape, memory)
    run("lstm_gates", inputs, states)

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array]:
        given = [g if g is None else contiguous(g) for g in gradients]
        found = empty(sums.shape, sums), empty(memory.shape, memory)
        run("lstm_gates_gradient", (*inputs, *given), found)
        return only_needed(found, needs)

    return states, backward


def _call(name: str, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    getattr(_backend.native(), name)(*inputs, *outputs, free_threads())


def _launch(name: str, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    memory = inputs[1]
    _launcher.CudaKernel("lstm/step.cu", name).launch(
        blocks=_launcher.ceil_div(memory.size, _THREADS),
        threads=_THREADS,
        inputs=inputs,
        outputs=outputs,
        scalars=(memory.size, memory.shape[1]),
    )


def _in_arrays(sums: Array, before: Array) -> tuple[States, Backward]:
    xp, (B, H) = array_module(sums), before.shape
    gates = sums.reshape(B, 4, H)
    # This form of the sigmoid cannot overflow.
    i, f, o = (0.5 + 0.5 * xp.tanh(0.5 * gates[:, n]) for n in (0, 1, 3))
    candidate = xp.tanh(gates[:, 2])
    c = f * before + i * candidate
    shown = xp.tanh(c)

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array]:
        gshown = gradients[0] * o
        gc = gshown * (1 - shown * shown)
        if gradients[1] is not None:
            gc += gradients[1]
        gbefore, gcandidate = gc * f, gc * i
        gsums = (
            gcandidate * candidate * (1 - i),
            gbefore * before * (1 - f),
            gcandidate * (1 - candidate * candidate),
            gshown * shown * (1 - o),
        )
        return xp.concatenate(gsums, axis=1) if needs[0] else None, gbefore if needs[1] else None

    return (o * shown, c), backward
