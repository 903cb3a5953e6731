"""What setup.cfg cannot say: the package list and the optional C++ extensions."""

import platform
from pathlib import Path

from setuptools import Extension, find_packages, setup

# Without errno and traps, loops that hold a square root or a comparison can be vectorised.
# Results stay IEEE: this is not -ffast-math.
FLAGS = ["-std=c++17", "-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fvisibility=hidden"]

# One build for each instruction set. The widest that the CPU runs is picked on import.
INSTRUCTION_SETS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"]


def extension(name: str, flags: list[str]) -> Extension:
    return Extension(
        f"capsnet.kernels._native_{name}",
        sources=["kernels/module.cpp"],
        depends=sorted(path.as_posix() for path in Path("kernels").glob("*/*.h")),
        define_macros=[("CAPSNET_MODULE", f"_native_{name}"), ("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=[*FLAGS, *flags],
        py_limited_api=True,
        optional=True,  # without a compiler the install succeeds, and the NumPy bodies run
    )


setup(
    packages=[*find_packages(include=["capsnet*"]), "capsnet.kernels.sources"],
    package_dir={"capsnet.kernels.sources": "kernels"},
    ext_modules=[extension(name, flags) for name, flags in INSTRUCTION_SETS.items()],
)
