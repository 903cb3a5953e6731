"""Variational autoencoders: two models, and the layer and losses that they are made of."""

from capsnet.vae._latent import GaussianLatent, KLLoss
from capsnet.vae._likelihoods import BernoulliLoss, GaussianLoss
from capsnet.vae._networks import VAE, ConvVAE

__all__ = ["VAE", "BernoulliLoss", "ConvVAE", "GaussianLatent", "GaussianLoss", "KLLoss"]
