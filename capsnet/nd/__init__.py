"""NDArray and its ops, after MXNet 1.x. Each runs on the device that holds its arguments."""

import sys
from typing import TYPE_CHECKING

from capsnet._absent import no_attribute
from capsnet.nd import linalg, random
from capsnet.nd._array import NDArray
from capsnet.nd._binary import (
    add,
    add_n,
    broadcast_hypot,
    broadcast_power,
    divide,
    equal,
    greater,
    greater_equal,
    lesser,
    lesser_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modulo,
    multiply,
    not_equal,
    power,
    subtract,
    where,
)
from capsnet.nd._copies import cast, identity, stop_gradient
from capsnet.nd._creation import (
    arange,
    array,
    empty,
    eye,
    from_dlpack,
    full,
    linspace,
    ones,
    ones_like,
    waitall,
    zeros,
    zeros_like,
)
from capsnet.nd._elementary import (
    arccos,
    arcsin,
    arctan,
    arctanh,
    ceil,
    cosh,
    erfinv,
    gammaln,
    log2,
    log10,
    reciprocal,
    round,
    rsqrt,
    sinh,
    smooth_l1,
    tan,
    trunc,
)
from capsnet.nd._files import load, save
from capsnet.nd._flat_random import random_normal, random_uniform, sample_normal, sample_uniform
from capsnet.nd._indexing import gather_nd, one_hot, pick, take
from capsnet.nd._joining import concat, concatenate, split, stack
from capsnet.nd._kernels import (
    dynamic_routing,
    heaviside_moments,
    linear_moments,
    relu_moments,
    route_votes,
    soft_crop,
    squash,
)
from capsnet.nd._kron import kron
from capsnet.nd._normalising import BatchNorm, InstanceNorm, L2Normalization, LayerNorm
from capsnet.nd._operators import Activation, Dropout, Embedding, FullyConnected, LeakyReLU
from capsnet.nd._padding import pad
from capsnet.nd._products import batch_dot, dot
from capsnet.nd._reductions import argmax, argmin, cumsum, max, mean, min, nansum, norm, prod, sum
from capsnet.nd._sequences import SequenceLast, SequenceMask, SequenceReverse
from capsnet.nd._shapes import (
    broadcast_axis,
    broadcast_like,
    broadcast_to,
    expand_dims,
    flatten,
    moveaxis,
    repeat,
    reshape,
    reshape_like,
    squeeze,
    swapaxes,
    tile,
    transpose,
)
from capsnet.nd._slicing import diag, flip, slice, slice_axis, slice_like
from capsnet.nd._softmax import log_softmax, softmax, softmax_cross_entropy
from capsnet.nd._sorting import argsort, sort, topk
from capsnet.nd._spatial import Convolution, Deconvolution, Pooling, UpSampling
from capsnet.nd._unary import (
    abs,
    clip,
    cos,
    erf,
    exp,
    expm1,
    floor,
    leaky_relu,
    log,
    log1p,
    negative,
    relu,
    sigmoid,
    sign,
    sin,
    softplus,
    softsign,
    sqrt,
    square,
    tanh,
)

__all__ = [
    "Activation",
    "BatchNorm",
    "BlockGrad",
    "Cast",
    "Concat",
    "Convolution",
    "Deconvolution",
    "Dropout",
    "ElementWiseSum",
    "Embedding",
    "Flatten",
    "FullyConnected",
    "InstanceNorm",
    "L2Normalization",
    "LayerNorm",
    "LeakyReLU",
    "NDArray",
    "Pad",
    "Pooling",
    "Reshape",
    "SequenceLast",
    "SequenceMask",
    "SequenceReverse",
    "SliceChannel",
    "SwapAxis",
    "UpSampling",
    "abs",
    "add",
    "add_n",
    "arange",
    "arccos",
    "arcsin",
    "arctan",
    "arctanh",
    "argmax",
    "argmin",
    "argsort",
    "array",
    "batch_dot",
    "broadcast_add",
    "broadcast_axes",
    "broadcast_axis",
    "broadcast_div",
    "broadcast_equal",
    "broadcast_greater",
    "broadcast_greater_equal",
    "broadcast_hypot",
    "broadcast_lesser",
    "broadcast_lesser_equal",
    "broadcast_like",
    "broadcast_logical_and",
    "broadcast_logical_or",
    "broadcast_logical_xor",
    "broadcast_maximum",
    "broadcast_minimum",
    "broadcast_minus",
    "broadcast_mod",
    "broadcast_mul",
    "broadcast_not_equal",
    "broadcast_plus",
    "broadcast_power",
    "broadcast_sub",
    "broadcast_to",
    "cast",
    "ceil",
    "clip",
    "concat",
    "concatenate",
    "cos",
    "cosh",
    "cumsum",
    "diag",
    "divide",
    "dot",
    "dynamic_routing",
    "elemwise_add",
    "elemwise_div",
    "elemwise_mul",
    "elemwise_sub",
    "empty",
    "equal",
    "erf",
    "erfinv",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "flatten",
    "flip",
    "floor",
    "from_dlpack",
    "full",
    "gammaln",
    "gather_nd",
    "greater",
    "greater_equal",
    "heaviside_moments",
    "identity",
    "kron",
    "leaky_relu",
    "lesser",
    "lesser_equal",
    "linalg",
    "linalg_gemm2",
    "linear_moments",
    "linspace",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "modulo",
    "moveaxis",
    "multiply",
    "nansum",
    "negative",
    "norm",
    "normal",
    "not_equal",
    "one_hot",
    "ones",
    "ones_like",
    "pad",
    "pick",
    "power",
    "prod",
    "random",
    "random_normal",
    "random_uniform",
    "reciprocal",
    "relu",
    "relu_moments",
    "repeat",
    "reshape",
    "reshape_like",
    "reverse",
    "round",
    "route_votes",
    "rsqrt",
    "sample_multinomial",
    "sample_normal",
    "sample_uniform",
    "save",
    "shuffle",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "slice",
    "slice_axis",
    "slice_like",
    "smooth_l1",
    "soft_crop",
    "softmax",
    "softmax_cross_entropy",
    "softplus",
    "softsign",
    "sort",
    "split",
    "sqrt",
    "square",
    "squash",
    "squeeze",
    "stack",
    "stop_gradient",
    "subtract",
    "sum",
    "swapaxes",
    "take",
    "tan",
    "tanh",
    "tile",
    "topk",
    "transpose",
    "true_divide",
    "trunc",
    "uniform",
    "waitall",
    "where",
    "zeros",
    "zeros_like",
]

# MXNet has separate ops that broadcast. Here all do.
broadcast_add = add
broadcast_sub = subtract
broadcast_mul = multiply
broadcast_div = divide
broadcast_mod = modulo
broadcast_maximum = maximum
broadcast_minimum = minimum
broadcast_equal = equal
broadcast_not_equal = not_equal
broadcast_greater = greater
broadcast_greater_equal = greater_equal
broadcast_lesser = lesser
broadcast_lesser_equal = lesser_equal
broadcast_logical_and = logical_and
broadcast_logical_or = logical_or
broadcast_logical_xor = logical_xor
broadcast_plus = elemwise_add = add
broadcast_minus = elemwise_sub = subtract
elemwise_mul = multiply
elemwise_div = true_divide = divide

# MXNet's other names for the same ops.
BlockGrad = stop_gradient
Cast = cast
Concat = concat
ElementWiseSum = add_n
Flatten = flatten
Pad = pad
Reshape = reshape
SliceChannel = split
SwapAxis = swapaxes
broadcast_axes = broadcast_axis
linalg_gemm2 = linalg.gemm2
reverse = flip
normal = random_normal
uniform = random_uniform
sample_multinomial = random.multinomial
shuffle = random.shuffle

if not TYPE_CHECKING:  # a checker that saw __getattr__ would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "ndarray":  # MXNet prints the class as ndarray.ndarray.NDArray, and people copy
            return sys.modules[__name__]
        raise no_attribute(__name__, name)
