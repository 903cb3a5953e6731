"""Checks this checkout on a real GPU, with no install and no network. See docs/gpu.md."""

import runpy
from pathlib import Path

if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parent / "gpu/checkout/sitecustomize.py"))

    from tools.gpu.command import main

    raise SystemExit(main())
