"""Record what real MXNet gives for every case. It needs an environment of its own, on x86-64:

python3.11 -m venv mxnet-env && mxnet-env/bin/pip install mxnet==1.9.1 'numpy<1.24'
mxnet-env/bin/python -m tools.mxnet_parity.record [AREA]...
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

from tools.mxnet_parity.harness import run

VERSION = "1.9.1"
FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures" / f"mxnet-{VERSION}"
# Each is a module with a dict of CASES, and has a recording of the same name.
AREAS = [
    "arrays",
    "ops",
    "layers",
    "updates",
    "data",
]


def cases_of(area):
    return import_module(f"tools.mxnet_parity.{area}").CASES


def recording_of(area):
    lines = (FIXTURES / f"{area}.jsonl").read_text(encoding="utf-8").splitlines()
    return dict(map(json.loads, lines))


def record(area, mxnet):
    lines = []
    for name, case in cases_of(area).items():
        try:
            line = [name, run(case, mxnet)]
        except Exception as error:
            error.add_note(f"in the case {name}")
            raise
        lines.append(json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n")
    (FIXTURES / f"{area}.jsonl").write_text("".join(lines), encoding="utf-8")
    print(f"{area}: recorded {len(lines)} cases")


def real_mxnet():
    # MXNet's own operators are the reference: its oneDNN pooling gives some wrong gradients.
    os.environ["MXNET_MKLDNN_ENABLED"] = "0"
    os.environ["MXNET_USE_MKLDNN_RNN"] = "0"
    os.environ["MXNET_STORAGE_FALLBACK_LOG_VERBOSE"] = "0"  # or it says so for every operator
    import mxnet

    if mxnet.__version__ != VERSION:
        raise SystemExit(f"expected MXNet {VERSION}, found {mxnet.__version__}")
    return mxnet


def main():
    mxnet = real_mxnet()
    for area in sys.argv[1:] or AREAS:
        record(area, mxnet)


if __name__ == "__main__":
    main()
