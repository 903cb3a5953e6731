import operator
from concurrent.futures import ThreadPoolExecutor

import pytest

from capsnet import autograd, nd


@pytest.fixture
def x():
    x = nd.array([1, 2])
    x.attach_grad()
    return x


def values(array):
    return array.asnumpy().tolist()


def test_scopes_belong_to_their_thread():
    with autograd.record(), ThreadPoolExecutor(1) as pool:
        assert not pool.submit(autograd.is_recording).result()
        assert not pool.submit(autograd.is_training).result()
        assert autograd.is_recording()


def test_an_error_restores_the_scope():
    with pytest.raises(KeyError), autograd.record():
        raise KeyError
    assert not autograd.is_recording()
    assert not autograd.is_training()


def test_a_second_pass_needs_retain_graph_and_fails_before_any_write(x):
    x.attach_grad("add")
    with autograd.record():
        y = x * x
        z = y + x
    y.backward(retain_graph=True)
    y.backward()
    for head in (y, z):
        with pytest.raises(RuntimeError, match="retain_graph=True"):
            head.backward()
    assert values(x.grad) == [4, 8]


def test_unrecorded_arrays_have_no_backward(x):
    with autograd.record(), autograd.pause():
        paused = x * 2
    for head in (x * 2, paused, x.detach()):
        assert head.grad is None
        with pytest.raises(RuntimeError, match="not in a recorded graph"):
            head.backward()


def test_a_head_gradient_must_match_its_head(x):
    with autograd.record():
        y = x * 2
    with pytest.raises(ValueError, match=r"shape \(2,\), got \(3,\)"):
        y.backward(nd.ones(3))
    with pytest.raises(ValueError, match="2 head gradients, got 1"):
        autograd.backward([y, y], [y])


def test_a_grad_buffer_may_be_the_head_gradient(x):
    other = nd.zeros(2)
    other.attach_grad()
    x.grad[:] = 1
    with autograd.record():
        y = other * 5 + x * 3
    y.backward(x.grad)
    assert (values(x.grad), values(other.grad)) == ([3, 3], [5, 5])


@pytest.mark.parametrize("write", [operator.iadd, lambda a, b: operator.setitem(a, 0, b)])
def test_recorded_arrays_cannot_be_overwritten(x, write):
    constant = nd.ones(2)
    with autograd.record():
        y = x * constant
        for array in (x, y, constant):
            with pytest.raises(RuntimeError, match="in place while recording"):
                write(array, 1)
    write(x, 5)
    with autograd.record():
        write(constant, 5)
    assert min(float(x[0]), float(constant[0])) >= 5


def test_writing_into_a_constant_never_loses_a_gradient(x):
    with autograd.record():
        total = nd.zeros(2)
        with pytest.raises(RuntimeError, match="lose the gradient"):
            total[:] = x
        total += x * 3
    total.backward()
    assert values(x.grad) == [3, 3]


def test_stop_gradient_writes_zeros_and_spares_the_graph_behind_it(x):
    x.grad[:] = 7
    with autograd.record():
        y = x * x
        stopped = nd.stop_gradient(y)
    stopped.backward()
    assert values(x.grad) == [0, 0]
    y.backward()
    assert values(x.grad) == [2, 4]
    with autograd.record():
        carried = nd.stop_gradient(y) * x
    carried.backward()
    assert values(x.grad) == [1, 4]


def test_grad_reaches_intermediates_and_returns_independent_arrays(x):
    with autograd.record():
        h = x + 1
        y = h * h
    gx, gh = autograd.grad(y, [x, h], retain_graph=True)
    gx[:] = 0
    assert values(gh) == values(autograd.grad(y, x)) == [4, 6]


def test_grad_refuses_what_it_cannot_give(x):
    unused = nd.ones(2)
    unused.attach_grad()
    with autograd.record():
        y = x * x
    with pytest.raises(NotImplementedError, match="second derivatives"):
        autograd.grad(y, x, create_graph=True)
    with pytest.raises(ValueError, match=r"positions \[1\]"):
        autograd.grad(y, [x, unused])


def test_mark_variables_fills_the_given_buffers():
    x, buffer = nd.array([1, 2]), nd.ones(2)
    autograd.mark_variables([x], [buffer], "add")
    with autograd.record():
        y = x * x
    y.backward()
    assert values(buffer) == [3, 5]


class SumAndProduct(autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(a, b)
        self.modes = [(autograd.is_recording(), autograd.is_training())]
        return a + b, a * b

    def backward(self, gsum, gproduct):
        a, b = self.saved_tensors
        self.modes.append((autograd.is_recording(), autograd.is_training()))
        ga = gsum + gproduct * b
        gproduct *= a  # the tape's own arrays must not see this
        return ga, gsum + gproduct


def test_function_with_several_inputs_and_results(x):
    function, b = SumAndProduct(), nd.array([10, 20])
    b.attach_grad()
    with autograd.record():
        _, product = function(x, b)
        y = b + product
    y.backward(train_mode=False)
    assert (values(x.grad), values(b.grad)) == ([10, 20], [2, 3])
    assert function.modes == [(False, True), (False, False)]
    with pytest.raises(RuntimeError, match="called before"):
        function(x, b)


@pytest.mark.parametrize(
    ("returned", "error", "message"),
    [
        (lambda g: (g, g), ValueError, "must return 1 gradients, got 2"),
        (lambda g: g.tile(2), ValueError, r"input 0: expected a gradient of shape \(2,\)"),
        (lambda g: g.asnumpy(), TypeError, "input 0: expected an NDArray"),
    ],
)
def test_function_gradients_are_checked(x, returned, error, message):
    class Wrong(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, g):
            return returned(g)

    with autograd.record():
        y = Wrong()(x)
    with pytest.raises(error, match=message):
        y.backward()


def test_a_result_of_a_finished_pass_is_a_constant_in_the_next(x):
    state = nd.ones(2)
    for _ in range(3):
        with autograd.record():
            state = state * x
        state.backward()
    assert values(x.grad) == [1, 4]  # x², where the whole history would give 3x²
