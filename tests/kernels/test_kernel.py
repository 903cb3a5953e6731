"""The calling convention and the argument checks, seen through the routing kernels."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

from capsnet.kernels import dynamic_routing, route_votes, squash

U, WEIGHT, BIAS = np.ones((2, 5, 3)), np.ones((5, 4, 6, 3)), np.ones((4, 6))
G = np.ones((2, 4, 6))


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((U.tolist(), WEIGHT), {}, TypeError, "u must be a NumPy or CuPy array, got list"),
        ((U, None), {}, TypeError, "weight must be a NumPy or CuPy array, got NoneType"),
        ((U.astype(int), WEIGHT), {}, TypeError, "u must be float32 or float64, got int64"),
        ((U.astype("f2"), WEIGHT), {}, TypeError, "got float16"),
        ((U, WEIGHT.astype("f4")), {}, TypeError, "u is float64 but weight is float32"),
        ((U[0], WEIGHT), {}, ValueError, r"u must have shape \(B, I, K\), got \(5, 3\)"),
        ((U, WEIGHT[1:]), {}, ValueError, r"\(5, J, D, 3\), got \(4, 4, 6, 3\)"),
        ((U, WEIGHT, BIAS.T), {}, ValueError, r"bias must have shape \(4, 6\), got \(6, 4\)"),
        ((U, WEIGHT[:, :0]), {}, ValueError, "J and D must be at least 1"),
        ((U, WEIGHT), {"iterations": 0}, ValueError, "iterations must be at least 1, got 0"),
        ((U, WEIGHT), {"iterations": 2.5}, TypeError, "iterations must be an integer, got 2.5"),
        ((U, WEIGHT, BIAS, 3), {}, TypeError, "then options as keywords"),
        ((), {}, TypeError, "takes u, weight, bias"),
    ],
)
def test_bad_arguments_are_named(arguments, options, error, message):
    for call in dynamic_routing, dynamic_routing.vjp:
        with pytest.raises(error, match=message):
            call(*arguments, **options)


def test_the_pullback_has_an_entry_for_each_array_given():
    def shapes(*arrays, **options):
        gradients = dynamic_routing.vjp(*arrays, **options)[1](G)
        return [gradient if gradient is None else gradient.shape for gradient in gradients]

    assert shapes(U, WEIGHT) == [U.shape, WEIGHT.shape]
    assert shapes(U, WEIGHT, None) == [U.shape, WEIGHT.shape, None]
    assert shapes(U, WEIGHT, BIAS) == shapes(U, WEIGHT, bias=BIAS)
    assert shapes(U, WEIGHT, BIAS) == [U.shape, WEIGHT.shape, BIAS.shape]


def test_no_gradient_counts_as_zero_and_the_couplings_carry_none():
    (_, couplings), pullback = route_votes.vjp(np.ones((2, 5, 4, 6)), return_couplings=True)
    assert np.array_equal(pullback(None, couplings)[0], np.zeros((2, 5, 4, 6)))


def test_a_gradient_of_the_other_precision_is_converted():
    _, pullback = squash.vjp(G.astype(np.float32))
    assert np.array_equal(pullback(G)[0], pullback(G.astype(np.float32))[0])


def test_bad_pullback_arguments_are_named():
    _, pullback = dynamic_routing.vjp(U, WEIGHT)
    with pytest.raises(ValueError, match=r"gradient must have shape \(2, 4, 6\), got \(4, 6\)"):
        pullback(BIAS)
    with pytest.raises(TypeError, match="1 in all, got 2"):
        pullback(G, G)
    with pytest.raises(ValueError, match="2 in all, got 1"):
        pullback(G, needs=[True])


def test_help_shows_the_public_signature():
    assert list(inspect.signature(squash).parameters) == ["s", "axis"]
    assert "Sabour" in squash.__doc__


def test_importing_the_kernels_loads_little():
    code = "import sys, capsnet.kernels; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"cupy", "h5py", "scipy", "matplotlib", "capsnet.nd", "capsnet.training"}
