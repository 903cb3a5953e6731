"""The kernels inside `torch.compile`."""

import inspect
import shutil

import pytest

from capsnet import kernels
from tests.kernels.torch_cases import (
    BIAS,
    MAP,
    MEAN,
    WEIGHT,
    U,
    every_case,
    kernel,
    leaves,
    ours,
    outcome,
    torch,
)

assert_close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _nothing_compiled_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def net(x, weight, bias, iterations=3):
    u = ours.squash(x.mT, axis=1)
    v, couplings = ours.dynamic_routing(
        u, weight, bias=bias, iterations=iterations, return_couplings=True
    )
    return v.mT, couplings


X = (2, 3, 5)


@every_case
def test_one_graph_gives_eager_modes_numbers(name, shapes, options):
    function, tensors = kernel(name, options), leaves(*shapes)
    assert_close(outcome(compiled(function), tensors), outcome(function, tensors))


@every_case
def test_the_operators_keep_their_promises_to_the_compiler(name, shapes, options):
    bound = inspect.signature(getattr(kernels, name)).bind(*leaves(*shapes), **options)
    bound.apply_defaults()
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    operator = getattr(torch.ops.capsnet, name)
    report = torch.library.opcheck(operator, bound.args, bound.kwargs, test_utils=checks)
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
def test_inductor():
    tensors = leaves(X, WEIGHT, BIAS, dtype=torch.float32)
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False}):  # probing takes many seconds
        got = outcome(compiled(net, "inductor"), tensors)
    assert_close(got, outcome(net, tensors))


def test_sizes_and_options_may_vary():
    function = compiled(net, dynamic=True)
    for batch, iterations in [(2, 3), (7, 2), (0, 2)]:
        x, weight, bias = leaves((batch, 3, 5), WEIGHT, BIAS)
        tensors = [x, weight.detach(), bias]
        got = outcome(lambda *xs, n=iterations: function(*xs, n), tensors)
        assert_close(got, outcome(lambda *xs, n=iterations: net(*xs, n), tensors))
        assert not got[1].requires_grad


def test_a_certain_input_and_an_unused_mean():
    def covariance(x, weight_mean, weight_var):
        hidden = ours.linear_moments(x, None, weight_mean, weight_var.exp(), full=True)
        return ours.relu_moments(*hidden)[1]

    tensors = leaves(MEAN, *MAP[:2])
    assert_close(outcome(compiled(covariance), tensors), outcome(covariance, tensors))


def test_autocast():
    def mixed(x, projection, weight):
        with torch.autocast("cpu"):
            return ours.dynamic_routing(x @ projection, weight)

    tensors = leaves(U, (3, 3), WEIGHT, dtype=torch.float32)
    got = outcome(compiled(mixed), tensors)
    assert got[0].dtype == torch.float32
    assert_close(got, outcome(mixed, tensors))


def test_a_disabled_kernel_runs_in_eager_mode_between_graphs():
    routing = torch.compiler.disable(ours.dynamic_routing)
    function = torch.compile(lambda u, weight: routing(u.sin(), weight), backend="aot_eager")
    assert "CapsnetKernel" in function(*leaves(U, WEIGHT)).grad_fn.name()


@pytest.mark.parametrize(
    ("backend", "message"), [("eager", "no second derivative"), ("aot_eager", "double backward")]
)
def test_a_second_derivative_is_refused(backend, message):
    (s,) = leaves(U)
    (gs,) = torch.autograd.grad(compiled(ours.squash, backend)(s).sum(), s, create_graph=True)
    with pytest.raises(RuntimeError, match=message):
        (gs.square().sum() + s.sum()).backward()


def test_bad_arguments_get_eager_modes_errors():
    function = torch.compile(ours.dynamic_routing, backend="aot_eager")
    u, weight = leaves(U, WEIGHT)
    with pytest.raises(ValueError, match=r"weight must have shape \(5, J, D, 3\), got \(3,\)"):
        function(u, weight[0, 0, 0].detach())
    with pytest.raises(TypeError, match=r"u is torch\.float32 but weight is torch\.float64"):
        function(u.detach().float(), weight)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace:DeprecationWarning")
def test_a_trace_records_the_kernel_and_not_its_result():
    x, weight, bias = leaves(X, WEIGHT, BIAS)
    traced = torch.jit.trace(net, (x, weight, bias))
    assert_close(traced(2 * x, weight, bias), net(2 * x, weight, bias))
