"""The gradient engine: a graph of closures, and the walk that runs it backwards.

It knows only raw arrays. An op hands it a pullback; broadcasting, accumulation and ordering
happen here. Nodes point to their parents and never back, so a graph dies by reference counting.
"""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from capsnet.context import Array

Pullback: TypeAlias = Callable[[Any, Sequence[bool]], Sequence[Array | None]]
"""`pullback(g, needs)` gives one gradient per input, or None where it is zero or not needed.

A gradient may keep the axes that its input was broadcast to, and may be `g` or a view of it.
A pullback never writes into `g`.
"""


class _State(threading.local):
    recording = False
    training = False
    # Counts the times recording was switched on, to tell one recording from the next.
    take = 0


state = _State()


class Scope:
    """Sets this thread's flags for the length of a `with` block. None leaves a flag as it is."""

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording = recording
        self._training = training
        self._outer: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._outer.append((state.recording, state.training))
        if self._recording is not None:
            state.take += self._recording and not state.recording
            state.recording = self._recording
        if self._training is not None:
            state.training = self._training

    def __exit__(self, *exception: object) -> None:
        state.recording, state.training = self._outer.pop()


class Node:
    """A value's place in the graph. `parents` has one entry per input, None for a constant."""

    __slots__ = ("device", "parents", "pullback", "shape")

    def __init__(
        self, value: Array, parents: Sequence["Node | None"], pullback: Pullback | None
    ) -> None:
        self.shape = value.shape
        self.device = None if isinstance(value, np.ndarray) else value.device
        self.parents = parents
        self.pullback = pullback

    @property
    def released(self) -> bool:
        """Whether an earlier walk has freed this node's closure."""
        return self.pullback is None and not isinstance(self, Leaf)


class Leaf(Node):
    """A value whose gradient is wanted for its own sake."""

    __slots__ = ()

    def __init__(self, value: Array) -> None:
        super().__init__(value, (), None)


class _Joint(Node):
    """An op with several results. Its gradient is a dict from a result's index to an array."""

    __slots__ = ()


def fork(values: Sequence[Array], parents: Sequence[Node | None], pullback: Pullback) -> list[Node]:
    """A node for each result of one op. `pullback` gets a list, with None for unused results."""
    count = len(values)
    joint = _Joint(
        values[0], parents, lambda gs, needs: pullback([gs.get(i) for i in range(count)], needs)
    )

    def branch(index: int) -> Node:
        return Node(values[index], (joint,), lambda g, needs: ({index: g},))

    return [branch(index) for index in range(count)]


def walk(
    heads: Sequence[Node],
    head_grads: Sequence[Array],
    *,
    retain: bool,
    targets: Collection[Node] | None = None,
) -> Iterator[tuple[Node, Array | None]]:
    """Yield each target that the heads depend on, with its gradient (None for zero).

    The targets are by default the leaves. Each comes as soon as its gradient is whole, so the
    caller can store it and let it go. Unless `retain` is set, each closure is freed once used.
    """
    order = _consumers_first(heads)
    useful = None if targets is None else _leading_to(targets, order)
    sums = _Sums()
    for head, g in zip(heads, head_grads, strict=True):
        sums.add(head, g)
    for node in order:
        g = sums.pending.pop(node, None)
        if isinstance(node, Leaf) if targets is None else node in targets:
            yield node, g
        if g is None or node.pullback is None:
            continue
        parents = node.parents
        if useful is None:
            needs = [parent is not None for parent in parents]
        elif not any(needs := [parent in useful for parent in parents]):
            continue
        if node.device is None:
            sums.spread(parents, needs, node.pullback(g, needs))
        else:
            with node.device:
                sums.spread(parents, needs, node.pullback(g, needs))
        if not retain:
            node.pullback, node.parents = None, ()


def _consumers_first(heads: Sequence[Node]) -> list[Node]:
    """All nodes under the heads, each after everything that uses it. Raises before any work."""
    uses = dict.fromkeys(heads, 0)
    stack = list(uses)
    while stack:
        node = stack.pop()
        if node.pullback is None and node.released:
            raise RuntimeError(
                "an earlier backward pass has freed this graph. Give that pass retain_graph=True, "
                "or detach() the arrays that are carried over from it."
            )
        for parent in node.parents:
            if parent in uses:
                uses[parent] += 1
            elif parent is not None:
                uses[parent] = 1
                stack.append(parent)
    order = []
    stack = [head for head in dict.fromkeys(heads) if not uses[head]]
    while stack:
        node = stack.pop()
        order.append(node)
        for parent in node.parents:
            if parent is not None:
                uses[parent] -= 1
                if not uses[parent]:
                    stack.append(parent)
    return order


def _leading_to(targets: Collection[Node], order: Sequence[Node]) -> set[Node]:
    """The targets, and the nodes that depend on one."""
    useful = set(targets)
    for node in reversed(order):
        if not useful.isdisjoint(node.parents):
            useful.add(node)
    return useful


class _Sums:
    """The gradients gathered so far. Only buffers that were allocated here are added into."""

    def __init__(self) -> None:
        self.pending: dict[Node, Any] = {}
        self._owned: set[Node] = set()

    def spread(
        self, parents: Sequence[Node | None], needs: Sequence[bool], gradients: Sequence[Any]
    ) -> None:
        for i, parent in enumerate(parents):
            if needs[i] and parent is not None and gradients[i] is not None:
                self.add(parent, gradients[i])

    def add(self, node: Node, g: Any) -> None:
        if type(node) is _Joint:
            self.pending.setdefault(node, {}).update(g)
            return
        if g.shape != node.shape:
            g = _unbroadcast(g, node.shape)
        total = self.pending.get(node)
        if total is None:
            self.pending[node] = g
        elif node.device is None:
            self._accumulate(node, total, g)
        else:
            with node.device:
                self._accumulate(node, total, g)

    def _accumulate(self, node: Node, total: Array, g: Array) -> None:
        if node in self._owned:
            total += g
        else:
            self.pending[node] = total + g
            self._owned.add(node)


def _unbroadcast(g: Array, shape: tuple[int, ...]) -> Array:
    """Sum `g` over the axes along which a value of `shape` was broadcast."""
    padded = (1,) * (g.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return g.sum(axis=axes, keepdims=True).reshape(shape)
