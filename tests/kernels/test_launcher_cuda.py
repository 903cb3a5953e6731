"""The launcher makes arguments fit a kernel, or refuses them."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from capsnet import kernels
from capsnet._devices import gpu, to_context
from capsnet.kernels import _launcher

SUM_ROWS = _launcher.CudaKernel("common/sum_rows.cu", "sum_rows")
ROWS = np.arange(15.0, dtype=np.float32).reshape(3, 5)


def sum_rows(rows, total, blocks=1, threads=64, shared_bytes=512):
    SUM_ROWS.launch(
        blocks=blocks,
        threads=threads,
        inputs=(rows,),
        outputs=(total,),
        scalars=rows.shape,
        shared_bytes=shared_bytes,
    )
    return total.get()


@pytest.mark.cudasim
def test_each_include_is_pasted_in_once():
    code = _launcher.source_of("routing/finish.cu")
    assert not re.search(r'#include "|#pragma once', code)
    assert code.count("using Index =") == 1


def test_a_changed_header_changes_the_text_that_cupy_caches_by(tmp_path, monkeypatch):
    (tmp_path / "family").mkdir()
    (tmp_path / "family/k.cu").write_text('first\n#include "../common.h"\nthird\n')
    monkeypatch.setattr(_launcher, "files", lambda package: tmp_path)
    for header in ("before", "after"):
        (tmp_path / "common.h").write_text(header)
        assert _launcher.source_of.__wrapped__("family/k.cu") == (
            f'#line 1 "family/k.cu"\nfirst\n#line 1 "common.h"\n{header}\n'
            '#line 3 "family/k.cu"\nthird\n'
        )


@pytest.mark.parametrize(
    ("limit", "largest"), [("threads", 1024), ("shared_bytes", _launcher.MAX_SHARED_BYTES)]
)
def test_a_launch_may_reach_a_limit_but_not_pass_it(cupy, limit, largest):
    rows, total = cupy.asarray(ROWS), cupy.empty(5, np.float32)
    settings = {"shared_bytes": 4096, limit: largest}
    np.testing.assert_array_equal(sum_rows(rows, total, **settings), ROWS.sum(0))
    with pytest.raises(ValueError, match=f"to {largest} .*got {largest + 1}"):
        sum_rows(rows, total, **settings | {limit: largest + 1})


def test_the_grid_may_reach_its_limit_but_not_pass_it(standin):
    rows, total = standin.cupy.asarray(ROWS), standin.cupy.empty(5, np.float32)
    with standin.recording(last_blocks=1) as launches:
        sum_rows(rows, total, blocks=2**31 - 1)
        with pytest.raises(ValueError, match=f"blocks, got {2**31}"):
            sum_rows(rows, total, blocks=2**31)
    assert [launch.blocks for launch in launches] == [2**31 - 1]


def test_an_empty_grid_is_not_launched(cupy):
    assert sum_rows(cupy.empty((3, 0)), cupy.empty(0), blocks=0).shape == (0,)


def test_wrong_arrays_are_refused(cupy):
    rows, total = cupy.asarray(ROWS), cupy.empty(10, np.float32)
    with pytest.raises(TypeError, match="got float64, float32"):
        sum_rows(rows.astype(np.float64), total)
    with pytest.raises(TypeError, match="got int32, int32"):
        sum_rows(rows.astype(np.int32), total.astype(np.int32))
    with pytest.raises(TypeError, match="takes CuPy arrays, got ndarray"):
        sum_rows(ROWS, total)
    for view in (total[::2], total[1:6]):
        with pytest.raises(ValueError, match="writes only to C-contiguous, aligned"):
            sum_rows(rows, view)


def test_a_launch_goes_to_the_arrays_device_and_the_current_stream(standin):
    rows, total = (to_context(host, gpu(1)) for host in (ROWS.T, ROWS[:, 0]))
    with standin.recording() as launches, standin.cupy.cuda.Stream() as stream:
        np.testing.assert_array_equal(sum_rows(rows, total), ROWS.sum(1))
    assert [(launch.device, launch.stream) for launch in launches] == [(1, stream)]
    with pytest.raises(ValueError, match=r"gpu\(0\) and gpu\(1\)"):
        sum_rows(standin.cupy.asarray(ROWS), total)


def test_an_option_may_be_a_numpy_integer(cupy):
    def gradient(iterations):
        _launcher._instantiate.cache_clear()  # to the cache, NumPy's True is Python's
        capsules, pullback = kernels.route_votes.vjp(votes, iterations=iterations, detach=True)
        return pullback(capsules)[0].get()

    votes = cupy.asarray(np.random.default_rng(0).normal(size=(3, 5, 3, 5)))
    np.testing.assert_array_equal(gradient(np.int64(3)), gradient(3))


def test_threads_can_launch_at_once(cupy):
    def route(seed):
        votes = cupy.asarray(np.random.default_rng(seed).normal(size=(3, 5, 3, 5)))
        capsules, pullback = kernels.route_votes.vjp(votes)
        return pullback(capsules)[0].get().tobytes()

    _launcher._instantiate.cache_clear()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(route, range(8)))
    assert together == [route(seed) for seed in range(8)]
