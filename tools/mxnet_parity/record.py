"""Record what real MXNet gives for every case. It needs an environment of its own, on x86-64:

python3.11 -m venv mxnet-env && mxnet-env/bin/pip install mxnet==1.9.1 'numpy<1.24'
mxnet-env/bin/python -m tools.mxnet_parity.record
"""

import json
import os
from pathlib import Path

from tools.mxnet_parity import cases

VERSION = "1.9.1"
FIXTURE = Path(__file__).parents[2] / "tests" / "fixtures" / f"mxnet-{VERSION}.jsonl"


def main():
    # MXNet's own operators are the reference: its oneDNN pooling gives some wrong gradients.
    os.environ["MXNET_MKLDNN_ENABLED"] = "0"
    import mxnet

    if mxnet.__version__ != VERSION:
        raise SystemExit(f"expected MXNet {VERSION}, found {mxnet.__version__}")
    lines = []
    for name in cases.CASES:
        try:
            line = [name, cases.run(name, mxnet)]
        except Exception as error:
            error.add_note(f"in the case {name}")
            raise
        lines.append(json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n")
    FIXTURE.write_text("".join(lines), encoding="utf-8")
    print(f"recorded {len(lines)} cases in {FIXTURE}")


if __name__ == "__main__":
    main()
