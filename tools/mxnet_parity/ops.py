"""The functions of `nd`, as expressions."""

from functools import partial

from tools.mxnet_parity.harness import (
    M,
    P,
    Positive,
    V,
    X,
    expression_case,
)
from tools.mxnet_parity.operators import OPERATORS

TIES = [[0, 2, 2], [-1, 0, 1]]
HALVES = [-2.5, -0.6, 0.49999997, 0.5, 1.5]
UNIT = Positive(V)


# The expression sees `nd` and its inputs `a`, `b` and `c`. It is also the case's name.
OPS = {
    **{f"nd.{name}(a)": [M] for name in ("abs", "cos", "erf", "exp", "floor", "negative", "relu")},
    **{f"nd.{name}(a)": [V] for name in ("arctan", "cosh", "expm1", "identity", "sinh", "tan")},
    **{f"nd.{name}(a)": [UNIT] for name in ("arccos", "arcsin", "arctanh", "erfinv", "gammaln")},
    **{f"nd.{name}(a)": [UNIT] for name in ("log2", "log10", "reciprocal", "rsqrt")},
    "[nd.ceil(a), nd.round(a), nd.trunc(a), a.ceil(), a.round(), a.floor(), a.sign()]": [HALVES],
    "nd.ceil(a) + nd.round(a) + nd.trunc(a) + a": [V],
    "[nd.smooth_l1(a, scalar=1), nd.smooth_l1(a, 1.5)]": [M],
    "a.rsqrt() + a.reciprocal().log2() + a.log10().sin() + a.log1p().cos()": [UNIT],
    "a.expm1().arctan() + a.tan()": [UNIT],
    **{f"nd.{name}(a)": [M] for name in ("sigmoid", "sign", "sin", "softsign", "square", "tanh")},
    **{f"nd.{name}(a)": [P] for name in ("log", "log1p", "sqrt")},
    "nd.clip(a, -0.5, 0.4)": [X],
    "-abs(a).sqrt().exp().log().square().tanh().sigmoid().relu().abs().clip(0, 0.6)": [M],
    # Two operands
    **{
        f"nd.{name}(a, b)": [(2, 1, 2), (3, 1)]
        for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")
    },
    **{
        f"nd.broadcast_{name}(a, b)": [M, (1, 2)]
        for name in ("add", "sub", "mul", "div", "maximum", "minimum")
    },
    **{f"nd.elemwise_{name}(lhs=a, rhs=b)": [V, V] for name in ("add", "sub", "mul", "div")},
    **{f"nd.broadcast_{name}(a, b)": [V, (1,)] for name in ("plus", "minus", "hypot")},
    "nd.true_divide(a, b)": [V, V],
    "[nd.add_n(a, b, a), nd.ElementWiseSum(b)]": [V, V],
    "nd.power(a, b)": [P, (1, 2)],
    "nd.broadcast_power(lhs=a, rhs=b)": [P, M],
    "nd.modulo(a, b)": [P, Positive((1, 2))],
    "nd.broadcast_mod(a, b)": [P, P],
    "(a + 2) * (3 - a) / 4 + (1 + a) * (a - 1) - 2 * a": [M],
    "2 / a + a**3 + a**0.5 + 2**a + a % 0.3": [P],
    "a * b - a / b + a": [M, (2,)],
    "nd.maximum(a, 0.2) + nd.minimum(-0.2, a)": [X],
    **{
        f"nd.{prefix}{name}(a, b)": [TIES, [[0, 1, 2]]]
        for prefix in ("", "broadcast_")
        for name in ("equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal")
    },
    **{
        f"nd.{prefix}logical_{name}(a, b)": [TIES, [[0, 0, -2]]]
        for prefix in ("", "broadcast_")
        for name in ("and", "or", "xor")
    },
    "[nd.logical_not(a), nd.logical_and(a, 2), nd.logical_or(0, a)]": [TIES],
    "[a == 0, a != 0, a > 0, a >= 0, a < 0, a <= 0, 1 < a]": [TIES],
    "nd.where(a, b, c)": [TIES, (2, 3), (2, 3)],
    "nd.where(a, b, -c)": [[1, 0, 1], M, M],
    # Along axes
    **{
        f"nd.{name}(a{options})": [X]
        for name in ("sum", "mean", "max", "min")
        for options in ("", ", axis=1", ", (0, -1), keepdims=True", ", axis=0, exclude=True")
    },
    "[a.sum(), a.mean(0, exclude=True), a.max(0), a.min(keepdims=True), a.norm()]": [V],
    "[nd.nansum(a + b.log(), axis=0, exclude=True), a.nansum()]": [M, [[1, 1], [-1, 1], [-1, -1]]],
    "[nd.prod(a), nd.prod(a, axis=1, keepdims=True), a.prod(1, exclude=True)]": [M],
    "[nd.cumsum(a), nd.cumsum(a, axis=1), nd.cumsum(a, axis=0)]": [M],
    "nd.norm(a, axis=-1)": [X],
    "nd.norm(a, axis=(0, 1), keepdims=True)": [X],
    "nd.norm(a, ord=1, axis=1)": [X],
    "[nd.argmax(a, axis=1), nd.argmin(a, axis=0, keepdims=True), a.argmax(), a.argmin(1)]": [TIES],
    "nd.softmax(a)": [X],
    "nd.softmax(a, axis=1, temperature=2)": [X],
    "nd.log_softmax(a)": [X],
    "a.log_softmax(axis=0, temperature=0.5) + a.softmax(axis=1)": [X],
    "nd.softmax_cross_entropy(a, b)": [M, [1, 0, 1]],
    # Shapes
    **{
        f"nd.reshape(a, {codes})": [X]
        for codes in (
            (4, 3),
            (0, -1),
            (-1, 0),
            (0, -2, 1),
            (-3, 0),
            (-4, 1, -1, -3),
            (-4, -1, 2, -2),
        )
    },
    "[a.reshape(3, 4), a.reshape(shape=(-1,)), a.flatten(), a.T, a.swapaxes(0, 1)]": [X],
    "[a.expand_dims(1).squeeze(), a.transpose((1, 0)), a.tile(2), a.repeat(2, axis=0)]": [M],
    "[nd.Reshape(a, shape=(-1, 0), reverse=True), a.reshape(-1, 0, reverse=True)]": [(1, 3, 2)],
    "[nd.reshape_like(a, b), b.reshape_like(a)]": [M, (2, 3)],
    "[nd.Flatten(data=a), nd.SwapAxis(a, dim1=0, dim2=1)]": [(1, 3, 2)],
    "[nd.moveaxis(a, 0, -1), nd.moveaxis(a, (0, 1), (2, 0))]": [(1, 3, 2)],
    "nd.flatten(a)": [V],
    "nd.expand_dims(a, -1)": [M],
    "[nd.squeeze(a), nd.squeeze(a, axis=2)]": [(1, 3, 1)],
    "nd.squeeze(a)": [(1, 1)],
    "nd.transpose(a, (1, 2, 0))": [X],
    "nd.swapaxes(a, 0, 2)": [X],
    "nd.broadcast_to(a, (0, 3))": [(2, 1)],
    "nd.broadcast_like(a, b)": [(1, 2), M],
    "nd.broadcast_axis(a, axis=(0, 2), size=(2, 3))": [(1, 2, 1)],
    "nd.broadcast_like(a, b, lhs_axes=(0,), rhs_axes=(1,)) + a.broadcast_like(b[:2])": [(1, 2), M],
    "nd.broadcast_axes(a, axis=0, size=2) * a.broadcast_axes(axis=0, size=2)": [(1, 2)],
    "[nd.broadcast_to(data=a, shape=(2, 2)), a.broadcast_to((3, 2))]": [(1, 2)],
    "[nd.tile(a, (2, 1)), nd.tile(a, (2, 1, 2))]": [M],
    "[nd.repeat(a, 2), nd.repeat(a, 3, axis=-1)]": [M],
    "nd.concat(a, b, a)": [M, (3, 1)],
    "nd.concat(a, b, dim=0)": [M, (1, 2)],
    "nd.Concat(a, b, dim=1, name='joined')": [(1, 2), (1, 1)],
    "nd.concatenate([a, b])": [[[1, 2]], [[3, 4], [5, 6]]],
    "[nd.stack(a, b), nd.stack(a, b, axis=-1)]": [M, M],
    "nd.split(a, 3)": [X],
    "nd.split(a, num_outputs=2, axis=-1, squeeze_axis=True)[1]": [X],
    "nd.SliceChannel(data=a, num_outputs=2, squeeze_axis=1)": [M],
    "a.split(1)": [M],
    # Products
    "nd.dot(a, b)": [X, (2, 3, 2)],
    "nd.dot(a, a)": [V],
    "nd.dot(b, a)": [(2,), M],
    "nd.dot(a, b, transpose_a=True)": [X, (2, 4)],
    "nd.dot(a, b, transpose_b=True)": [M, X],
    "nd.dot(a, b, transpose_a=True, transpose_b=True)": [M, (4, 3)],
    "nd.batch_dot(a, b)": [X, (2, 2, 4)],
    "nd.batch_dot(a, b, transpose_a=True, transpose_b=True)": [X, (2, 1, 3)],
    "nd.linalg.gemm2(a, b, transpose_b=True, alpha=0.5)": [M, (1, 2)],
    "nd.linalg_gemm2(A=a, B=b, transpose_a=True)": [(2, 1, 3, 2), (2, 1, 3, 1)],
    # Indexing
    "[a[1], a[-1, 2], a[1, 2, 0], a[:, 1], a[..., 1:], a[::-1, ::2], a[:, None, 0], a[:]]": [X],
    "[a[1], a[1:], list(a)[2]]": [V],
    "a[b]": [M, [2, 0, 2]],
    "a[b, :, c]": [X, [0, 1, 1], [1, 0, 0]],
    "[a[[1, 1], [0, 2]], a[:, [2, 2]], a[0, [1, 0]]]": [X],
    "nd.slice_axis(a, 1, 1, None) + a.slice_axis(axis=-2, begin=0, end=-1)": [X],
    "[nd.slice(a, (0, 1), (None, 3)), a.slice(begin=(1, None), end=(2, None), step=(1, -2))]": [X],
    "nd.slice(a, begin=1, end=3)": [M],
    "[nd.slice_like(a, b), a.slice_like(b, axes=(0,))]": [M, [[0], [0]]],
    "[nd.flip(a, 1), nd.reverse(a, axis=(0, 1)), a.flip(axis=0)]": [M],
    "[nd.diag(a), a.diag(k=-1), nd.diag(a[0], 1), nd.diag(a[1], -1)]": [M],
    "nd.diag(a, k=1, axis1=2, axis2=1)": [X],
    "[nd.gather_nd(a, b), nd.gather_nd(a, b[:1])]": [
        X,
        [[1, 0, 1], [2, 1, 2]],
    ],
    "nd.take(a, b)": [M, [[2, 2], [-1, 7]]],
    "a.take(b, axis=1, mode='wrap')": [X, [4, -1]],
    "nd.pick(a, b)": [M, [1, 0, 5]],
    "a.pick(b, axis=1, keepdims=True)": [X, [[0, 2], [1, -3]]],
    "[nd.one_hot(a, 3), a.one_hot(2, on_value=5, off_value=-1, dtype='int32')]": [[2, 0, 3, -1]],
    "[nd.topk(a), nd.topk(a, axis=1, k=2, is_ascend=True), nd.topk(a, 1, 2, 'mask')]": [X],
    "nd.topk(a, axis=1, k=2, ret_typ='value')": [X],
    "nd.topk(a, axis=0, ret_typ='both')": [M],
    "[a.topk(axis=None, k=2), nd.topk(a, k=0, dtype='int32')]": [[[3, 1], [2, 5]]],
    "[nd.sort(a, axis=0), a.sort(1, is_ascend=False)]": [M],
    "[nd.argsort(a), a.argsort(0, False), nd.argsort(a, axis=None), nd.sort(a, None)]": [TIES],
    # Copies
    "[a.copy(), a.astype('float64').astype(a.dtype), nd.cast(a, a.dtype)]": [M],
    "nd.cast(a, 'int32') / 2": [[-3.7, 3.7]],
    "nd.stop_gradient(a) * b": [M, M],
    "nd.BlockGrad(a) * nd.Cast(data=a, dtype=a.dtype)": [V],
    # New arrays
    "[nd.array([[1, 2]]), nd.array(a.asnumpy().astype('int64')), nd.array(a.astype('int32'))]": [
        TIES
    ],
    "[nd.zeros(2), nd.ones((1, 2), dtype='int32'), nd.full((2,), 7)]": [],
    "[nd.eye(2), nd.eye(2, 3, 1)]": [],
    "[nd.arange(3), nd.arange(1, 2, 0.25), nd.arange(2, dtype='int64')]": [],
    "[nd.arange(0, 2, repeat=2), nd.linspace(-1, 2, 4), nd.linspace(0, 1, 2, endpoint=False)]": [],
    "[nd.zeros_like(a), nd.ones_like(a), a[0].zeros_like(), a[0].ones_like()]": [TIES],
    **OPERATORS,
}


# Gradients where the function has a corner. Here `a` is TIES.
CORNERS = [
    "nd.relu(a)",
    "nd.abs(a)",
    "nd.max(a, axis=1)",
    "nd.min(-a, axis=1)",
    "nd.clip(a, 0, 1)",
    "nd.maximum(a, 0) + 2 * nd.minimum(1, a)",
    "nd.maximum(a[0], a[1] + 1) + 2 * nd.minimum(a[0], a[1] + 1)",
    "nd.LeakyReLU(a, act_type='elu') + nd.smooth_l1(a, 1)",
    "nd.Pooling(a.reshape(1, 2, 3), global_pool=True)",
    "nd.Pooling(a.reshape(1, 1, 2, 3, 1).tile((2, 1, 1)), (3, 2, 1))",
    "nn.LeakyReLU(0.1)(a)",
    "nn.MaxPool2D((1, 3))(a.reshape(1, 1, 2, 3))",
    "nn.GlobalMaxPool2D()(a.reshape(1, 1, 2, 3))",
]


CASES = {
    **{e: partial(expression_case, e, specs) for e, specs in OPS.items()},
    **{
        f"corner: {e}": partial(expression_case, e, [TIES], differentiate_constants=True)
        for e in CORNERS
    },
}
