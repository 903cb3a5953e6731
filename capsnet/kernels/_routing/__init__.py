"""Squash and dynamic routing: one face, and an array, a C++ and a CUDA body."""
