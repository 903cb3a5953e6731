"""Moment propagation and the Bayesian models."""
