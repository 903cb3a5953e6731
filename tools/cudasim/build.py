"""Compiles a kernel's text for the host, and links it to the simulator's runtime."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tools.cudasim.cache import cached_file

_NATIVE = Path(__file__).with_name("native")
_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", "-pipe")
_KERNEL_FLAGS = (
    *("-O1", "-fno-strict-aliasing", "-fno-exceptions", "-ffp-contract=off"),
    *("-gdwarf-4", "-g1"),  # addr2line misnames files in version 5
    "-fsanitize=thread,alignment,bounds,signed-integer-overflow,integer-divide-by-zero",
    "-nostdinc",  # NVRTC has no standard headers either
    "-nostdlib",  # keeps the sanitizers' libraries out: the runtime has the hooks
    "-Wl,--no-undefined",
)

_DYNAMIC_SHARED = re.compile(r"\bextern\s+__shared__\s+([^;]+?)\s+(\w+)\s*\[\s*\]\s*;")
_STATIC_SHARED = re.compile(r"\b__shared__\s+([^;\[]*?(\w+)\s*(?:\[[^;]*\])?)\s*;")
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__(\([^()]*\))([^{;]*\{)")


class CompileError(Exception):
    """The compiler refused the source. The message is its log."""


def why_unavailable() -> str | None:
    """What this machine lacks to run the simulator."""
    if sys.platform != "linux":
        return "the CUDA simulator needs Linux"
    return None if shutil.which("g++") else "the CUDA simulator needs g++"


def runtime_library() -> Path:
    """Set CUDASIM_PORTABLE=1 for the ucontext switch, which processors other than x86-64 get."""
    portable = ["-DCUDASIM_PORTABLE"] if os.environ.get("CUDASIM_PORTABLE") == "1" else []
    return _compile('#include "runtime.cpp"\n', ["-O2", *portable])


def kernel_library(runtime: Path, code: str, name: str, options: Sequence[str]) -> Path:
    """A library that runs one thread of the kernel `name`, which may be a template's instance."""
    text = "\n".join(
        [
            '#include "device.h"',
            '#line 1 "kernel.cu"',
            _for_host(code),
            f"#define CUDASIM_KERNEL {name}",
            '#include "entry.h"\n',
        ]
    )
    macros = [option for option in options if option.startswith("-D")]
    return _compile(text, [*_KERNEL_FLAGS, *macros], [str(runtime), "-lm", "-lc", "-lgcc"])


def source_lines(library: Path, offset: int) -> list[str]:
    """`file:line` of the code at `offset`, and of each call that it was inlined through."""
    if not shutil.which("addr2line"):
        return []
    found = _run(["addr2line", "--inlines", "--basenames", "-e", str(library), hex(offset)]).stdout
    places = re.findall(r"^\S+:\d+", found, re.MULTILINE)
    return [place for place in places if not place.startswith(("device.h", "entry.h"))]


def _for_host(code: str) -> str:
    """Rewrites the three constructs that a macro cannot express. Line numbers are kept."""
    code = _DYNAMIC_SHARED.sub(r"auto* \2 = static_cast<\1*>(cudasim::dynamic_shared());", code)
    code = _STATIC_SHARED.sub(
        r"struct Shared_\2 { \1; }; auto& \2 = cudasim::shared<Shared_\2>().\2;", code
    )
    return _LAUNCH_BOUNDS.sub(r"\2 cudasim::check_launch_bounds\1;", code)


def _compile(text: str, flags: Sequence[str], libraries: Sequence[str] = ()) -> Path:
    def make(path: Path) -> None:
        command = ["g++", *_FLAGS, *flags, f"-I{_NATIVE}", "-o", str(path), "-x", "c++", "-"]
        result = _run([*command, "-x", "none", *libraries], text)
        if result.returncode:
            raise CompileError(result.stderr)

    return cached_file([_toolchain(), text, *_FLAGS, *flags, *libraries], ".so", make)


@cache
def _toolchain() -> str:
    """What every build depends on."""
    sources = [path.read_text(encoding="utf-8") for path in sorted(_NATIVE.iterdir())]
    return "".join([_run(["g++", "-v"]).stderr, *sources])


def _run(command: Sequence[str], text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)
