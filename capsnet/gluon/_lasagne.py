"""Lasagne's `get_all_param_values`: a list of arrays without names, layer by layer.

Its dense weights are (in, out). Its convolutions flip their kernels unless told not to, and its
transposed ones are the transposes of those. Its batch norm is β, γ, mean and 1 / √(var + ε),
without the β or γ that it does not learn.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from capsnet._devices import Array
from capsnet.gluon import nn
from capsnet.gluon._block import Block
from capsnet.gluon._parameter import Parameter
from capsnet.gluon.nn._convolution import Convolution


def _same(array: Array) -> Array:
    return array


def _flipped(array: Array) -> Array:
    return np.flip(array, tuple(range(2, array.ndim)))


class _Slot(NamedTuple):
    """A place in Lasagne's list, with the ways to our form of the array and to theirs."""

    path: str
    parameter: Parameter
    to_ours: Callable[[Array], Array] = _same
    to_theirs: Callable[[Array], Array] = _same


def to_lasagne(block: Block, flip_filters: bool) -> list[Array]:
    """The block's parameters as `set_all_param_values` takes them."""
    return [s.to_theirs(s.parameter.data().asnumpy()) for s in _slots(block, flip_filters)]


def from_lasagne(block: Block, arrays: list[Array], flip_filters: bool) -> dict[str, Array]:
    """The arrays by attribute path. Those left over are called `arr_N`."""
    slots = _slots(block, flip_filters)
    named = {slot.path: slot.to_ours(array) for slot, array in zip(slots, arrays, strict=False)}
    for path, layer in block._tree():
        if isinstance(layer, nn.BatchNorm) and (mean := f"{path}running_mean") in named:
            named.setdefault(f"{path}beta", np.zeros(named[mean].shape))
            named.setdefault(f"{path}gamma", np.ones(named[mean].shape))
    return named | {f"arr_{n}": arrays[n] for n in range(len(slots), len(arrays))}


def _slots(block: Block, flip_filters: bool) -> list[_Slot]:
    slots: dict[Parameter, _Slot] = {}
    for path, layer in block._tree():
        for slot in _layer_slots(layer, flip_filters):
            slots.setdefault(slot.parameter, slot._replace(path=path + slot.path))
    return list(slots.values())


def _layer_slots(layer: Block, flip_filters: bool) -> Iterator[_Slot]:
    if isinstance(layer, nn.BatchNorm):
        yield from _batch_norm_slots(layer)
        return
    is_flipped = flip_filters and isinstance(layer, Convolution)
    turn = np.transpose if isinstance(layer, nn.Dense) else _flipped if is_flipped else _same
    for name, parameter in layer._own(Parameter):
        yield _Slot(name, parameter, turn, turn) if name == "weight" else _Slot(name, parameter)


def _batch_norm_slots(layer: nn.BatchNorm) -> Iterator[_Slot]:
    # With this layer's own ε both ways, the outputs are the same whatever ε Lasagne had.
    def variance(inv_std: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(inv_std, np.float64) ** -2 - layer._epsilon

    def inv_std(variance: Array) -> Array:
        return (variance + layer._epsilon) ** -0.5

    for name, parameter in (("beta", layer.beta), ("gamma", layer.gamma)):
        if parameter._differentiable:
            yield _Slot(name, parameter)
    yield _Slot("running_mean", layer.running_mean)
    yield _Slot("running_var", layer.running_var, variance, inv_std)
