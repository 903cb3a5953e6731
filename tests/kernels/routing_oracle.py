"""Squash and routing as literal loops over the paper's formulas, in float64."""

import numpy as np


def squash(s):
    """For one capsule."""
    n = np.sqrt(np.sum(s * s))
    return s * n / (1 + n * n)


def votes_of(u, weight):
    return np.einsum("ijdk,bik->bijd", weight.astype(np.float64), u.astype(np.float64))


def route(votes, bias=None, iterations=3, leaky=False, couplings=None):
    """The capsules and the last couplings. Given `couplings`, one iteration with those."""
    B, I, J, D = votes.shape
    votes = votes.astype(np.result_type(votes, np.float64, 0 if bias is None else bias))
    v, c = np.zeros((B, J, D), votes.dtype), np.zeros((B, I, J), votes.dtype)
    for b in range(B):
        logits = np.zeros((I, J), votes.dtype)
        for _ in range(iterations if couplings is None else 1):
            for i in range(I):
                top = max(logits[i].real.max(), 0) if leaky else logits[i].real.max()
                shares = np.exp(logits[i] - top)
                c[b, i] = shares / (shares.sum() + (np.exp(-top) if leaky else 0))
            if couplings is not None:
                c[b] = couplings[b]
            for j in range(J):
                v[b, j] = squash(c[b, :, j] @ votes[b, :, j] + (0 if bias is None else bias[j]))
                logits[:, j] += votes[b, :, j] @ v[b, j]
    return v, c
