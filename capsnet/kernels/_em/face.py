"""`em_routing`: checks arguments and picks the body."""

from collections.abc import Sequence

from capsnet._devices import Array
from capsnet.kernels._backend import load_body, pick_body
from capsnet.kernels._em.problem import TINY, Problem, Window
from capsnet.kernels._kernel import Backward, Kernel, check_shape

_TUNED_SIDES = range(2, 5)  # of a pose matrix


@Kernel
def em_routing(
    differentiable: bool,
    /,
    poses: Array,
    activations: Array,
    weight: Array,
    beta_a: Array,
    beta_u: Array,
    *,
    window: Window,
    sharpness: Sequence[float],
    cost_scale: float = 100.0,
    variance_floor: float = TINY,
    temperature: float = 1.0,
    coordinates: bool = False,
    return_couplings: bool = False,
) -> tuple[tuple[Array, ...], Backward]:
    """EM routing (Hinton, Sabour and Frosst, 2018) from a grid of matrix capsules to another.

    Poses (B, H, W, T, n * n) and activations (B, H, W, T) → (B, H', W', J, n * n), (B, H', W', J).
    `weight` is (*window.size, T, J, n, n), or (1, 1, T, J, n, n) to serve the whole window.
    `beta_a` and `beta_u` are (J,). The votes are V_ij = M_i W_ij, with components h. R_ij starts
    uniform over the parents at all positions that see child i. For each λ in `sharpness`:

        r_ij = R_ij a_i        n_j = Σ_i r_ij + 1e-9        μ_j = Σ_i r_ij V_ij / n_j
        σ²_jh = Σ_i r_ij (V_ijh - μ_jh)² / n_j + variance_floor
        a_j = sigmoid(λ (β_a - cost_scale (parents / children) n_j Σ_h (β_u + ½ log σ²_jh)))
        L_ij = log(a_j + 1e-9) - Σ_h ((V_ijh - μ_jh)² / 2σ²_jh + ½ log σ²_jh)
        R_ij = softmax over j of L_ij / temperature

    The results are the last μ and a. The gradient passes through every iteration. `coordinates`
    adds the row and the column of a child's centre in the window, scaled to (0, 1), to the first
    two entries in the last column of its votes. `return_couplings` adds the R that the results
    were made from, (B, H', W', K, J), for a window's K children. It carries no gradient.
    """
    constants = float(cost_scale), float(variance_floor), float(temperature)
    options = bool(coordinates), tuple(map(float, sharpness)), *constants
    problem = Problem(poses, activations, weight, beta_a, beta_u, window, *options)
    _check_shapes(problem)
    _check_options(problem)
    body = pick_body("em_routing", poses, tuned=len(poses) > 0 and problem.side in _TUNED_SIDES)
    return load_body(__package__, body).em_routing(problem, bool(return_couplings))


def _check_shapes(problem: Problem) -> None:
    check_shape("em_routing", "weight", problem.weight, ("kh", "kw", "T", "J", "n", "n"))
    *taps, T, J, _, n = problem.weight.shape
    expected = (1, 1) if taps == [1, 1] else problem.window.size
    check_shape("em_routing", "weight", problem.weight, (*expected, T, J, n, n))
    check_shape("em_routing", "poses", problem.poses, ("B", "H", "W", T, n * n))
    check_shape("em_routing", "activations", problem.activations, problem.poses.shape[:4])
    check_shape("em_routing", "beta_a", problem.beta_a, (J,))
    check_shape("em_routing", "beta_u", problem.beta_u, (J,))
    if 0 in (*problem.poses.shape[1:], J):
        raise ValueError(
            f"em_routing: only the batch may be empty, got poses {problem.poses.shape} "
            f"and a weight {problem.weight.shape}"
        )


def _check_options(problem: Problem) -> None:
    size, strides, padding = problem.window
    if min(*size, *strides) < 1 or min(padding) < 0:
        raise ValueError(
            "em_routing: the window's size and strides must be at least 1 and its padding at "
            f"least 0, got {size}, {strides} and {padding}"
        )
    if min(problem.parents_shape[1:]) < 1:
        raise ValueError(
            f"em_routing: a window of {size} does not fit a grid of {problem.poses.shape[1:3]} "
            f"with padding {padding}. Use a smaller window, or more padding."
        )
    if not problem.sharpness:
        raise ValueError("em_routing: sharpness needs a value for each iteration, and has none")
    for name in "variance_floor", "temperature":
        if not (value := getattr(problem, name)) > 0:
            raise ValueError(f"em_routing: {name} must be above 0, got {value}")
    if problem.coordinates and problem.side < 2:
        raise ValueError("em_routing: coordinates need poses of at least 2x2, got 1x1")
