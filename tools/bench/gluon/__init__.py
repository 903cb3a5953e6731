"""Gluon programs that run unchanged on MXNet and on capsnet."""
