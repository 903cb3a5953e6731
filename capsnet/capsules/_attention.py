"""Routing by self-attention, and its squash (Mazzia, Salvetti and Chiaberge, 2021)."""

import math
from collections.abc import Sequence

from capsnet import nd
from capsnet._devices import Array
from capsnet.nd import NDArray
from capsnet.nd._op import floats, op, track


@op
def exponential_squash(s: NDArray) -> NDArray:
    """Each vector along the last axis, scaled to the length 1 - exp(-|s|). Near 0 it is `s`."""
    xp, raw = floats(s)
    length = nd.norm(NDArray(raw), axis=-1, keepdims=True).raw
    length = xp.maximum(length, float(xp.finfo(raw.dtype).tiny))
    factor = -xp.expm1(-length) / length

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        direction = raw / length
        along = (g * direction).sum(axis=-1, keepdims=True)
        return (factor * g + ((xp.exp(-length) - factor) * along) * direction,)

    return track(factor * raw, (s,), pullback)


def attention_routing(u: NDArray, weight: NDArray, prior: NDArray) -> tuple[NDArray, NDArray]:
    """`u` (B, I, K), `weight` (I, J, D, K) and `prior` (I, J) → capsules (B, J, D), couplings.

        c = softmax over J of (vote . sum over I of votes / √D)
        v = exponential_squash(sum over I of (c + prior) * votes)

    The couplings are `c`, (B, I, J). The cost is linear in I.
    """
    B, (I, J, D, K) = len(u), weight.shape
    if u.shape[1:] != (I, K):
        raise ValueError(f"expected capsules of shape (B, {I}, {K}), got {u.shape}")
    if B == 0:
        return u[:, :1, :1].tile((1, J, D)), u[:, :, :1].tile((1, 1, J))
    votes = nd.batch_dot(u.swapaxes(0, 1), weight.reshape((I, J * D, K)), transpose_b=True)
    votes = votes.reshape((I, B, J, D))
    agreement = (votes * (votes.sum(axis=0) / math.sqrt(D))).sum(axis=3)
    couplings = nd.softmax(agreement, axis=2)
    shares = couplings + prior.expand_dims(1)
    capsules = exponential_squash((votes * shares.expand_dims(3)).sum(axis=0))
    return capsules, couplings.swapaxes(0, 1)
