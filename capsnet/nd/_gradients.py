"""Between NDArrays and the tape: gradient buffers, and the start of a backward pass."""

from collections.abc import Sequence

import numpy as np

from capsnet._devices import Array, array_module
from capsnet._tape import Leaf, Node, Scope, walk
from capsnet.kernels._memory import assign, empty_like
from capsnet.nd._array import NDArray
from capsnet.nd._lazy import LazyProduct
from capsnet.nd._op import check_alike, floats, not_an_array, op, quiet


class Variable(Leaf):
    """A leaf with the buffer that its gradient goes to. `fresh` is set by each backward pass."""

    __slots__ = ("adds", "fresh", "grad")

    def __init__(self, grad: NDArray, adds: bool) -> None:
        super().__init__(grad.raw)
        self.grad = grad
        self.adds = adds
        self.fresh = False


def check_grad_req(grad_req: str) -> None:
    if grad_req not in ("write", "add", "null"):
        raise ValueError(f"grad_req must be 'write', 'add' or 'null', got {grad_req!r}")


@op
def attach(x: NDArray, grad: NDArray | None, grad_req: str) -> None:
    """Cut the graph at `x` and send its gradient to `grad`, by default a new zeroed buffer."""
    check_grad_req(grad_req)
    if grad_req == "null":
        x._node = None
        return
    xp, raw = floats(x)
    if grad is None:
        grad = NDArray(xp.zeros_like(raw))
    check_gradient(x, grad)
    x._node = Variable(grad, grad_req == "add")


@op
def duplicate(x: NDArray) -> NDArray:
    """An independent copy: a leaf if `x` is one, and otherwise outside the graph."""
    copy = NDArray(empty_like(x.raw))
    assign(copy.raw, x.raw)
    if isinstance(x._node, Variable):
        copy._node = Variable(duplicate(x._node.grad), x._node.adds)
    return copy


def check_gradient(x: NDArray, g: NDArray) -> None:
    check_alike(x, g)
    if g.shape != x.shape:
        raise ValueError(f"expected a gradient of shape {x.shape}, got {g.shape}")


@quiet
def backward(
    heads: Sequence[NDArray], head_grads: Sequence[NDArray | None], retain: bool, training: bool
) -> None:
    """Write or add the gradient of every leaf under `heads` into its buffer."""
    nodes, seeds = _start(heads, head_grads)
    with Scope(recording=False, training=training):
        for leaf, g in walk(nodes, seeds, retain=retain):
            if isinstance(leaf, Variable):
                _store(leaf.grad, g, leaf.adds)
                leaf.fresh = True


@quiet
def gradients(
    heads: Sequence[NDArray],
    head_grads: Sequence[NDArray | None],
    variables: Sequence[NDArray],
    retain: bool,
    training: bool,
) -> list[NDArray]:
    """The gradients of `variables` as new arrays. No `.grad` changes."""
    nodes, seeds = _start(heads, head_grads)
    targets = [_node_of(variable) for variable in variables]
    with Scope(recording=False, training=training):
        found = dict(walk(nodes, seeds, retain=retain, targets=set(targets)))
    if unused := [i for i, target in enumerate(targets) if target not in found]:
        raise ValueError(f"the heads do not depend on the variables at positions {unused}")
    results = [_filled_like(variable, 0) for variable in variables]
    for result, target in zip(results, targets, strict=True):
        _store(result, found[target], False)
    return results


def _start(
    heads: Sequence[NDArray], head_grads: Sequence[NDArray | None]
) -> tuple[list[Node], list[Array]]:
    if len(heads) != len(head_grads):
        raise ValueError(f"expected {len(heads)} head gradients, got {len(head_grads)}")
    nodes, seeds = [], []
    for head, g in zip(heads, head_grads, strict=True):
        nodes.append(_node_of(head))
        if g is None:
            seeds.append(_filled_like(head, 1).raw)
        else:
            check_gradient(head, g)
            # The caller's array may be a `.grad` that this very pass overwrites.
            seeds.append(duplicate(g.detach()).raw)
    return nodes, seeds


def _node_of(x: NDArray) -> Node:
    if not isinstance(x, NDArray):
        raise not_an_array(x)
    if x._node is None:
        raise RuntimeError(
            "this array is not in a recorded graph. Compute it inside `with autograd.record():` "
            "from parameters, or from arrays on which attach_grad() was called."
        )
    return x._node


@op
def _filled_like(x: NDArray, value: float) -> NDArray:
    raw = array_module(x.raw).empty_like(x.raw)
    raw.fill(value)
    return NDArray(raw)


def _store(buffer: NDArray, g: Array | None, adds: bool) -> None:
    if type(g) is np.ndarray and not adds:  # the usual case, which needs no device's scope
        assign(buffer.raw, g)
    elif isinstance(g, LazyProduct) and not adds:
        g.write(buffer.raw)
    else:
        _store_on_device(buffer, g, adds)


@op
def _store_on_device(buffer: NDArray, g: Array | None, adds: bool) -> None:
    if g is None:
        if not adds:
            buffer.raw.fill(0)
    elif adds:
        buffer.raw += g
    else:
        assign(buffer.raw, g)
