"""The gradient engine: a graph of closures, and the walk that runs it backwards.

It knows only raw arrays. An op hands it a pullback; broadcasting, accumulation and ordering
happen here. Nodes point to their parents and never back, so a graph dies by reference counting.
"""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from capsnet._devices import Array

Pullback: TypeAlias = Callable[[Any, Sequence[bool]], Sequence[Array | None]]
"""`pullback(g, needs)` gives one gradient per input, or None where it is zero or not needed.

A gradient may keep the axes that its input was broadcast to, and may be `g` or a view of it.
A pullback never writes into `g`. A leaf's gradient need only have a `shape`, and support `+`.
"""


class _State(threading.local):
    recording = False
    training = False
    # Counts the times recording was switched on, to tell one recording from the next.
    take = 0

    def set_recording(self, recording: bool) -> None:
        self.take += recording and not self.recording
        self.recording = recording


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
            state.set_recording(self._recording)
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
    indices = range(len(values))
    joint = _Joint(values[0], parents, lambda gs, needs: pullback([*map(gs.get, indices)], needs))
    return [Node(values[index], (joint,), _branch(index)) for index in indices]


@cache
def _branch(index: int) -> Pullback:
    return lambda g, needs: ({index: g},)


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
    sums.spread(heads, [True] * len(heads), head_grads)
    take = sums.pending.pop
    for node in order:
        g = take(node, None)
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
            if parent is None:
                continue
            if parent in uses:
                uses[parent] += 1
            else:
                uses[parent] = 1
                stack.append(parent)
    order = []
    stack = [head for head in dict.fromkeys(heads) if not uses[head]]
    while stack:
        node = stack.pop()
        order.append(node)
        for parent in node.parents:
            if parent is not None:
                uses[parent] = left = uses[parent] - 1
                if not left:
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
        pending = self.pending
        for i, node in enumerate(parents):
            if node is None or not needs[i] or (g := gradients[i]) is None:
                continue
            total = pending.get(node)
            if type(node) is _Joint:
                pending[node] = g if total is None else total | g
                continue
            if g.shape != node.shape:
                g = g.sum(axis=_stretched(g.ndim, node.shape), keepdims=True).reshape(node.shape)
            if total is None:
                pending[node] = g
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


@lru_cache(maxsize=256)
def _stretched(ndim: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes along which a value of `shape` may have been broadcast to `ndim` dimensions."""
    padded = (1,) * (ndim - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(padded) if size == 1)
