"""Two-dimensional convolution and its transpose, as matrix products.

Behind their NCHW shapes, images lie in memory as (H, W, N, C) and weights as (h, w, in, out).
Every step of each method is then a product of matrices that need no transposition.
"""

from capsnet.kernels._conv.face import WEIGHT_ORDER, convolution, deconvolution

__all__ = ["WEIGHT_ORDER", "convolution", "deconvolution"]
