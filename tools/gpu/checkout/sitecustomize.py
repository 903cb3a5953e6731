"""Makes this checkout importable as if it were installed, ahead of any package of the same name.

Python runs this file at start-up when its folder is on PYTHONPATH, so it reaches every subprocess.
"""

import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
HOMES = {
    "capsnet": ROOT / "capsnet",
    "capsnet.kernels.sources": ROOT / "kernels",
    "tests": ROOT / "tests",
    "tools": ROOT / "tools",
}


class CheckoutFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in HOMES:
            return None
        if (init := HOMES[name] / "__init__.py").exists():
            return spec_from_file_location(name, init)
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = [str(HOMES[name])]
        return spec


sys.meta_path.insert(0, CheckoutFinder)

if __name__ == "sitecustomize":  # then it hides the system's own
    elsewhere = [folder for folder in sys.path if Path(folder).resolve() != HERE]
    if hidden := PathFinder.find_spec(__name__, elsewhere):
        runpy.run_path(hidden.origin)
