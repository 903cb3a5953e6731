"""Gaussian moments in float64, by other routes than the kernels take."""

import numpy as np
from scipy.special import ndtr, owens_t
from scipy.stats import norm


def both_positive(a, b, rho):
    """P(x > -a, y > -b) for standard normals, by Owen's T."""
    a, b = (np.where(np.abs(each) < 1e-12, 1e-12, each) for each in (a, b))
    cos = np.sqrt(np.maximum(1 - rho**2, 1e-300))
    owen = owens_t(a, (b - rho * a) / (a * cos)) + owens_t(b, (a - rho * b) / (b * cos))
    general = (ndtr(a) + ndtr(b)) / 2 - owen - (a * b < 0) / 2
    on_a_line = np.where(rho > 0, ndtr(np.minimum(a, b)), np.maximum(ndtr(a) + ndtr(b) - 1, 0))
    return np.where(np.abs(rho) < 1, general, on_a_line)


def product_of_ramps(a, b, rho):
    """E[max(a + x, 0) max(b + y, 0)]: Rosenbaum's moment of the truncated normal."""
    cos = np.sqrt(np.maximum(1 - rho**2, 1e-300))
    given_a, given_b = ((b - rho * a) / cos).clip(-50, 50), ((a - rho * b) / cos).clip(-50, 50)
    edges = b * norm.pdf(a) * ndtr(given_a) + a * norm.pdf(b) * ndtr(given_b)
    return (a * b + rho) * both_positive(a, b, rho) + edges + cos * norm.pdf(a) * norm.pdf(given_a)


def activation(mean, cov, step):
    """For positive variances, and means of moderate size."""
    mean, cov = mean.astype(np.float64), cov.astype(np.float64)
    if cov.ndim == 2:
        mean, full = activation(mean.reshape(-1, 1), cov.reshape(-1, 1, 1), step)
        return mean.reshape(cov.shape), full.reshape(cov.shape)
    sigma = np.sqrt(np.einsum("bii->bi", cov))
    scale, mu = np.einsum("bi,bj->bij", sigma, sigma), mean / sigma
    rho = ((cov + cov.swapaxes(1, 2)) / 2 / scale).clip(-1, 1)
    rho = np.where(np.eye(mean.shape[1], dtype=bool), 1, rho)
    a, b = mu[:, :, None], mu[:, None, :]
    if step:
        first, second = ndtr(mu), both_positive(a, b, rho)
    else:
        first, second = sigma * norm.pdf(mu) + mean * ndtr(mu), scale * product_of_ramps(a, b, rho)
    return first, second - np.einsum("bi,bj->bij", first, first)


def linear(*arrays, full):
    mean, cov, M, V, bias_mean, bias_var = (a if a is None else a.astype(float) for a in arrays)
    cov = np.zeros_like(mean) if cov is None else cov
    if cov.ndim == 2:
        cov = np.einsum("bi,ij->bij", cov, np.eye(mean.shape[1]))
    cov = (cov + cov.swapaxes(1, 2)) / 2
    noise = np.einsum("oi,bii->bo", V, cov) + np.einsum("oi,bi,bi->bo", V, mean, mean)
    noise += 0 if bias_var is None else bias_var
    out = M @ cov @ M.T + np.einsum("bo,op->bop", noise, np.eye(len(M)))
    mean = np.einsum("oi,bi->bo", M, mean) + (0 if bias_mean is None else bias_mean)
    return mean, out if full else np.einsum("boo->bo", out)
