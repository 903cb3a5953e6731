"""Functions of two operands, element by element. They broadcast, and one may be a number."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from capsnet._devices import Array, array_module
from capsnet.nd._array import NDArray, Operand
from capsnet.nd._op import (
    check_alike,
    check_device,
    check_fits,
    check_writable,
    floats,
    is_tracked,
    not_an_array,
    op,
    quiet,
    track,
)


def _operands(lhs: Any, rhs: Any) -> tuple[Array, Array]:
    """The raw operands. A number becomes a Python one, which leaves the array's dtype alone."""
    if not isinstance(lhs, NDArray):
        return _number(lhs, rhs.raw), rhs.raw
    a = lhs.raw
    if not isinstance(rhs, NDArray):
        return a, _number(rhs, a)
    b = rhs.raw
    if not (type(a) is type(b) is np.ndarray and a.dtype is b.dtype):
        check_alike(lhs, rhs)
    return a, b


def _number(value: Any, partner: Array) -> float:
    if not isinstance(value, (float, int, np.floating, np.integer, np.bool_)):
        raise not_an_array(value)
    if partner.dtype.kind == "f":
        return float(value)
    if not float(value).is_integer():
        raise TypeError(
            f"cannot combine the fraction {value} with an array of {partner.dtype}. "
            "Convert the array with astype('float32')."
        )
    return int(value)


def _first_raw(lhs: Any, rhs: Any) -> Array:
    return lhs.raw if isinstance(lhs, NDArray) else rhs.raw


@op
def add(lhs: Operand, rhs: Operand) -> NDArray:
    """lhs + rhs."""
    a, b = _operands(lhs, rhs)
    return track(a + b, (lhs, rhs), lambda g, needs: (g, g))


@op
def subtract(lhs: Operand, rhs: Operand) -> NDArray:
    """lhs - rhs."""
    a, b = _operands(lhs, rhs)
    return track(a - b, (lhs, rhs), lambda g, needs: (g, -g if needs[1] else None))


@op
def multiply(lhs: Operand, rhs: Operand) -> NDArray:
    """lhs · rhs."""
    a, b = _operands(lhs, rhs)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        return g * b if needs[0] else None, g * a if needs[1] else None

    return track(a * b, (lhs, rhs), pullback)


@op
@quiet
def divide(lhs: Operand, rhs: Operand) -> NDArray:
    """lhs / rhs. The quotient of integers is cut towards zero."""
    a, b = _operands(lhs, rhs)
    y = (a / b).astype(_first_raw(lhs, rhs).dtype, copy=False)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        ga = g / b
        return ga, -ga * y if needs[1] else None

    return track(y, (lhs, rhs), pullback)


@op
@quiet
def modulo(lhs: Operand, rhs: Operand) -> NDArray:
    """The remainder of lhs / rhs, with the sign of rhs."""
    a, b = _operands(lhs, rhs)
    return track(a % b, (lhs, rhs), lambda g, needs: (g, -g * (a // b) if needs[1] else None))


@op
@quiet
def power(base: Operand, exp: Operand) -> NDArray:
    """`base` to the power `exp`."""
    a, b = _operands(base, exp)
    y = a**b

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        ga = gb = None
        if needs[0]:
            # Lowering an exponent of 0 would give 0 · inf at a base of 0.
            ga = g * b * a ** (b - 1 + (b == 0))
        if needs[1]:
            xp = array_module(g)
            gb = g * y * xp.log(xp.where(y == 0, xp.ones_like(y), a))
        return ga, gb

    return track(y, (base, exp), pullback)


@op
def broadcast_power(lhs: Operand, rhs: Operand) -> NDArray:
    """`power`, under the names that MXNet gives this form's arguments."""
    return power(lhs, rhs)


@op
@quiet
def broadcast_hypot(lhs: NDArray, rhs: NDArray) -> NDArray:
    """√(lhs² + rhs²). The gradient at the origin is 0."""
    check_alike(lhs, rhs)
    (xp, a), b = floats(lhs), rhs.raw
    y = xp.hypot(a, b)
    return track(y, (lhs, rhs), lambda g, needs: [g * (x / (y + (y == 0))) for x in (a, b)])


@op
def add_n(*args: NDArray) -> NDArray:
    """The sum of the arrays."""
    return reduce(add, args) if len(args) > 1 else args[0].copy()


def _extremum(name: str, lhs: Operand, rhs: Operand) -> NDArray:
    if not isinstance(lhs, NDArray):
        lhs, rhs = rhs, lhs
    a, b = _operands(lhs, rhs)
    y = getattr(array_module(a), name)(a, b)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        left = y == a
        return g * left if needs[0] else None, g * ~left if needs[1] else None

    return track(y, (lhs, rhs), pullback)


@op
def maximum(lhs: Operand, rhs: Operand) -> NDArray:
    """The larger operand. At a tie the first array gets the gradient."""
    return _extremum("maximum", lhs, rhs)


@op
def minimum(lhs: Operand, rhs: Operand) -> NDArray:
    """The smaller operand. At a tie the first array gets the gradient."""
    return _extremum("minimum", lhs, rhs)


def _compare(name: str, lhs: Operand, rhs: Operand) -> NDArray:
    a, b = _operands(lhs, rhs)
    like = _first_raw(lhs, rhs)
    return NDArray(getattr(array_module(like), name)(a, b).astype(like.dtype))


@op
def equal(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where lhs == rhs and 0 elsewhere, in the operands' dtype."""
    return _compare("equal", lhs, rhs)


@op
def not_equal(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where lhs != rhs and 0 elsewhere."""
    return _compare("not_equal", lhs, rhs)


@op
def greater(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where lhs > rhs and 0 elsewhere."""
    return _compare("greater", lhs, rhs)


@op
def greater_equal(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where lhs >= rhs and 0 elsewhere."""
    return _compare("greater_equal", lhs, rhs)


@op
def lesser(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where lhs < rhs and 0 elsewhere."""
    return _compare("less", lhs, rhs)


@op
def lesser_equal(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where lhs <= rhs and 0 elsewhere."""
    return _compare("less_equal", lhs, rhs)


@op
def logical_and(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where neither operand is 0, and 0 elsewhere."""
    return _compare("logical_and", lhs, rhs)


@op
def logical_or(lhs: Operand, rhs: Operand) -> NDArray:
    """0 where both operands are 0, and 1 elsewhere."""
    return _compare("logical_or", lhs, rhs)


@op
def logical_xor(lhs: Operand, rhs: Operand) -> NDArray:
    """1 where just one operand is 0, and 0 elsewhere."""
    return _compare("logical_xor", lhs, rhs)


@op
def logical_not(data: NDArray) -> NDArray:
    """1 where `data` is 0, and 0 elsewhere."""
    return _compare("equal", data, 0)


@op
def where(condition: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """`x` where `condition` is not 0, and `y` elsewhere. A vector as condition picks whole rows."""
    check_device(condition, x)
    check_device(condition, y)
    check_alike(x, y)
    xp, chosen = array_module(x.raw), condition.raw != 0
    if chosen.ndim == 1:
        chosen = chosen.reshape(chosen.shape + (1,) * (max(x.ndim, y.ndim) - 1))

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[None, Array, Array]:
        gx = xp.where(chosen, g, 0) if needs[1] else None
        return None, gx, xp.where(chosen, 0, g) if needs[2] else None

    return track(xp.where(chosen, x.raw, y.raw), (condition, x, y), pullback)


def in_place(
    function: Callable[[Operand, Operand], NDArray], target: NDArray, other: Operand
) -> NDArray:
    """`target += other` and its like."""
    check_writable(target)
    result = function(target, other)
    check_fits(result, target)
    if is_tracked(other):
        # Overwriting a constant would lose the gradient, so the name is bound to the result.
        return result
    target[:] = result
    return target
