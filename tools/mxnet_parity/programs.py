"""The programs in examples/gluon, on either framework. Only their import lines are changed.

To record what they print, in the environment that `record` describes:
mxnet-env/bin/python -m tools.mxnet_parity.programs
"""

import contextlib
import io
import re
from pathlib import Path

from tools.mxnet_parity.record import FIXTURES, real_mxnet

PROGRAMS = sorted((Path(__file__).parents[2] / "examples" / "gluon").glob("*.py"))


def output_of(program, framework):
    source = program.read_text(encoding="utf-8")
    source = re.sub(r"^(import|from) capsnet\b", rf"\1 {framework}", source, flags=re.MULTILINE)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(source, program, "exec"), {"__name__": "__main__", "__file__": str(program)})
    return output.getvalue()


def recording_path(program):
    return FIXTURES / f"{program.stem}.txt"


def main():
    framework = real_mxnet().__name__
    for program in PROGRAMS:
        recording_path(program).write_text(output_of(program, framework), encoding="utf-8")
        print(f"{program.name}: recorded")


if __name__ == "__main__":
    main()
