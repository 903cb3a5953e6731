import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from capsnet.kernels import _threads
from capsnet.kernels._threads import cut, each


def blas_threads():
    return {blas.get_num_threads() for blas in _threads._blas().lib_controllers}


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return done.stdout.strip(), done.stderr


@pytest.fixture
def two_blas_threads():
    if not any(pool["user_api"] == "blas" for pool in threadpool_info()):
        pytest.skip("this NumPy's BLAS has no thread control")
    with threadpool_limits(2):
        yield


@pytest.mark.parametrize(
    ("length", "most", "multiple", "sizes"),
    [(0, 4, 1, []), (10, 4, 1, [3, 3, 4]), (3, 0, 1, [1, 1, 1]), (70, 32, 16, [16, 32, 22])],
)
def test_cut_covers_the_range_evenly(length, most, multiple, sizes):
    parts = [range(length)[part] for part in cut(length, most, multiple=multiple)]
    assert [len(part) for part in parts] == sizes
    assert [n for part in parts for n in part] == list(range(length))


@pytest.mark.parametrize("large", [False, True])
def test_every_item_runs_once_even_when_tasks_nest(large):
    seen = []
    each(lambda a: each(lambda b: seen.append((a, b)), range(5)), range(20), large=large)
    assert sorted(seen) == [(a, b) for a in range(20) for b in range(5)]


def test_blas_has_one_thread_in_tasks_only(two_blas_threads):
    inside = set()
    each(lambda _: inside.update(blas_threads()), range(4))
    assert (inside, blas_threads()) == ({1}, {2})


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", [0, 1, 7])
def test_an_error_reaches_the_caller_and_lifts_the_limit(two_blas_threads, error, failing):
    def task(n):
        if n == failing:
            raise error

    with pytest.raises(error):
        each(task, range(8))
    assert blas_threads() == {2}


def test_callers_on_many_threads_leave_no_limit_behind():
    code = """
import numpy, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from capsnet.kernels._products import matmul
blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
before, a = blas.info(), numpy.ones((300, 300))
with ThreadPoolExecutor(4) as callers:
    print(set(callers.map(lambda _: matmul(a, a).min().item(), range(60))), blas.info() == before)
"""
    assert run_python(code, CAPSNET_KERNELS="numpy") == ("{300.0} True", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
def test_a_child_forked_in_mid_task_has_a_pool_and_no_limit():
    code = """
import os, threading, numpy, threadpoolctl
from capsnet.kernels import _threads
_threads.num_threads = lambda: 2
before = threadpoolctl.threadpool_info()
def on_two_threads():
    meeting = threading.Barrier(2)
    _threads.each(lambda _: meeting.wait(30), range(2))
on_two_threads()
entered, may_leave = threading.Event(), threading.Event()
hold = lambda _: (entered.set(), may_leave.wait())
threading.Thread(target=_threads.each, args=(hold, [0, 1])).start()
entered.wait()
if os.fork() == 0:
    on_two_threads()
    print(threadpoolctl.threadpool_info() == before, flush=True)
    os._exit(0)
os.wait()
may_leave.set()
"""
    assert run_python(code)[0] == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
def test_cpp_passes_from_many_threads_and_in_a_forked_child():
    code = """
import os, numpy
from concurrent.futures import ThreadPoolExecutor
from capsnet.kernels import _backend, _threads
from capsnet.kernels._products import matmul
_backend.num_threads = _threads.num_threads = lambda: 3
square = lambda n: set(numpy.unique(matmul(*numpy.full((2, 200, 200), n, "f")))) == {200 * n * n}
with ThreadPoolExecutor(4) as callers:
    print(all(callers.map(square, range(60))), flush=True)
if os.fork() == 0:
    print(square(7), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(code)[0] == "True\nTrue"


def test_kernels_still_run_while_the_interpreter_shuts_down():
    code = """
import atexit
from capsnet.kernels._threads import each
each(abs, range(4))
atexit.register(each, print, [1, 1])
"""
    assert run_python(code) == ("1\n1", "")


def test_results_do_not_depend_on_the_thread_count():
    code = """
import hashlib, numpy as np
from capsnet.kernels import dynamic_routing
from capsnet.kernels._conv import convolution
draw = lambda *shape: np.random.default_rng(0).standard_normal(shape, np.float32)
for kernel, arrays in [
    (dynamic_routing, [draw(20, 500, 8), draw(500, 10, 16, 8)]),
    (convolution, [draw(64, 1, 28, 28), draw(128, 1, 9, 9)]),
    (convolution, [draw(48, 24, 9, 9), draw(40, 24, 2, 2)]),
    (convolution, [draw(32, 96, 12, 12), draw(96, 96, 5, 5)]),
]:
    y, pullback = kernel.vjp(*arrays)
    print([hashlib.sha256(a.tobytes()).hexdigest() for a in (y, *pullback(y))])
"""
    one, errors = run_python(code, CAPSNET_NUM_THREADS="1")
    assert (len(one.splitlines()), errors) == (4, "")
    assert run_python(code, CAPSNET_NUM_THREADS="4")[0] == one


@pytest.mark.parametrize(
    ("variable", "value", "output", "message"),
    [
        ("CAPSNET_NUM_THREADS", "1", "numpy 1", ""),
        ("CAPSNET_NUM_THREADS", "0", "", "Set it to 1 or more"),
        ("CAPSNET_KERNELS", "fast", "", "Set it to native or numpy"),
    ],
)
def test_the_environment_variables(variable, value, output, message):
    code = "from capsnet.kernels._backend import *; print(cpu_kernels(), num_threads())"
    printed, errors = run_python(code, **{"CAPSNET_KERNELS": "numpy", variable: value})
    assert printed == output
    assert message in errors


def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_kernel():
    code = """
import threading, numpy as np
from capsnet.kernels import squash
s, busy = np.ones((20_000, 8), "f"), threading.Event()
def work():
    while True:
        squash(s)
        busy.set()
threading.Thread(target=work, daemon=True).start()
print(busy.wait())
"""
    assert run_python(code, CAPSNET_NUM_THREADS="1") == ("True", "")
