"""Bayesian layers, likelihoods and models."""
