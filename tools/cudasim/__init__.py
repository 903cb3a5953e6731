"""Checks for CUDA code on a machine without a GPU. docs/architecture.md says what they show.

executor  runs a kernel's own text on the CPU, and checks each access and each argument
build     turns that text into a host library; native/ holds the runtime that it links to
nvrtc     compiles the same text for real GPUs, and reports registers and spills
standin   a strict imitation of the `cupy` module, on NumPy, whose RawKernel is the executor
plugin    the pytest fixtures
"""
