"""Compiles a kernel for a real GPU as CuPy would. That needs NVRTC, but no driver."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cupy._core.core import assemble_cupy_compiler_options
from cupy_backends.cuda.libs import nvrtc

from tools.cudasim.build import CompileError
from tools.cudasim.cache import cached_file


@dataclass(frozen=True)
class Resources:
    """What ptxas reports of one kernel."""

    registers: int
    spilled_bytes: int
    stack_bytes: int  # local memory: spills, and arrays indexed at run time
    shared_bytes: int  # static only


def why_unavailable() -> str | None:
    """What this machine lacks to run NVRTC."""
    try:
        nvrtc.getVersion()
        _cupy_options()
    except (OSError, RuntimeError) as error:
        return f"NVRTC or the CUDA headers are missing ({error})"
    return None


def compile_kernel(code: str, name: str, architecture: str) -> Resources:
    """Compiles the kernel `name`, which may be a template's instance, to machine code."""
    options = (*_cupy_options(), f"-arch={architecture}", "--ptxas-options=-v")

    def make(path: Path) -> None:
        path.write_text(_report(code, name, options), encoding="utf-8")

    ingredients = [str(nvrtc.getVersion()), code, name, *options]
    report = cached_file(ingredients, ".txt", make).read_text(encoding="utf-8")
    shared = re.search(r"(\d+) bytes smem", report)
    return Resources(
        registers=int(re.findall(r"Used (\d+) registers", report)[0]),
        spilled_bytes=int(re.findall(r"(\d+) bytes spill stores", report)[0]),
        stack_bytes=int(re.findall(r"(\d+) bytes stack frame", report)[0]),
        shared_bytes=int(shared[1]) if shared else 0,
    )


@cache
def _cupy_options() -> tuple[str, ...]:
    """`cupy.cuda.compiler` adds the last two, but first asks the driver for the architecture."""
    added = ("-ftz=true", "--device-as-default-execution-space")
    return (*assemble_cupy_compiler_options(()), *added)


def _report(code: str, name: str, options: tuple[str, ...]) -> str:
    """The compiler's log, from where ptxas starts on this kernel."""
    program = nvrtc.createProgram(code, "kernel.cu", (), ())
    try:
        nvrtc.addNameExpression(program, name)
        nvrtc.compileProgram(program, options)
        log = nvrtc.getProgramLog(program)
        return log[log.index(f"entry function '{nvrtc.getLoweredName(program, name)}'") :]
    except nvrtc.NVRTCError:
        raise CompileError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)
