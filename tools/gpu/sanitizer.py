"""Each of compute-sanitizer's tools, on a small run of every kernel."""

import os
import re
import shutil

from tools.gpu.lab import Child, Lab, Outcome, Status

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
# CuPy and the CUDA runtime probe with calls that may fail. A real failure still raises in Python.
_OPTIONS = ("--error-exitcode", "9", "--report-api-errors", "no", "--print-limit", "10")
_SIZES = (11, 5, 10, 16, 8)  # ragged in the batch and in the inputs


def run(lab: Lab, deadline: float) -> list[Outcome]:
    toolkit = os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    program = shutil.which("compute-sanitizer") or shutil.which(f"{toolkit}/bin/compute-sanitizer")
    if not program:
        remedy = "compute-sanitizer comes with the CUDA toolkit. Put it on PATH."
        return [Outcome("sanitizer", Status.UNAVAILABLE, remedy)]
    children = {
        tool: Child(
            lab,
            launch_every_kernel,
            wrapper=[program, "--tool", tool, *_OPTIONS],
            simulated=lab.stand_in,
        )
        for tool in TOOLS
    }
    return [_verdict(f"sanitizer: {tool}", child, deadline) for tool, child in children.items()]


def _verdict(name: str, child: Child, deadline: float) -> Outcome:
    child.wait(deadline)
    log = child.log()
    found = re.search(r"(?:ERROR|RACECHECK) SUMMARY: ((\d+) .*)", log)
    if "Device not supported" in log:
        status, summary = Status.UNAVAILABLE, "it does not support this device"
    elif found and int(found[2]):
        status, summary = Status.FAILED, found[1]
    elif child.problem() or not found:
        status, summary = Status.FAILED, child.problem() or "it printed no summary"
    else:
        status, summary = Status.PASSED, found[1]
    return Outcome(name, status, summary, {"log": log})


def launch_every_kernel() -> None:
    import cupy
    import numpy as np
    from cupy.cuda import set_allocator

    from tests.cudasim.test_sources import every_kernel  # a test there holds it to its name

    set_allocator(None)  # an overrun or a stale value inside CuPy's pool would go unseen
    rng = np.random.default_rng(0)
    every_kernel(lambda shape: cupy.asarray(rng.random(shape, np.float32)), _SIZES)
    cupy.cuda.Device().synchronize()
