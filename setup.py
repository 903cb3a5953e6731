"""What setup.cfg cannot say: the package list and the optional C++ extensions."""

import copy
import platform
import shutil
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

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


class BuildSideBySide(build_ext):
    """Compiles the builds at once. They share a source, so each needs a folder for its object."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or len(INSTRUCTION_SETS)

    def build_extension(self, ext: Extension) -> None:
        if self.editable_mode and self._reuse(ext):
            return
        own = copy.copy(self)
        own.build_temp = str(Path(self.build_temp, ext.name))
        build_ext.build_extension(own, ext)

    def _reuse(self, ext: Extension) -> bool:
        """Takes a checkout's last build if nothing has changed, as pip starts in a new folder."""
        built = Path(self.get_ext_filename(ext.name))
        inputs = map(Path, [__file__, *ext.sources, *ext.depends])
        if not built.exists() or any(p.stat().st_mtime >= built.stat().st_mtime for p in inputs):
            return False
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(built, target)
        return True


setup(
    cmdclass={"build_ext": BuildSideBySide},
    packages=[*find_packages(include=["capsnet*"]), "capsnet.kernels.sources"],
    package_dir={"capsnet.kernels.sources": "kernels"},
    ext_modules=[extension(name, flags) for name, flags in INSTRUCTION_SETS.items()],
)
