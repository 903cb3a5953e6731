"""Times `import capsnet.kernels` beside `import numpy`. Run `python -m tools.bench.imports`."""

import os
import statistics
import subprocess
import sys
import tempfile

import click

TARGET = 1.5
MODULES = ("numpy", "capsnet.kernels")

# The importing thread's CPU time. The process's would add BLAS's threads, which spin as they start.
_PROBE = "from time import thread_time as now; start = now(); import {}; print(now() - start)"


def seconds_to_import(module: str, bytecode: str) -> float:
    """In a fresh process, which keeps its bytecode in the given folder."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", _PROBE.format(module)]
    return float(subprocess.check_output(command, env=environment))


@click.command()
@click.option(
    "--runs", default=21, show_default=True, type=click.IntRange(1), help="Imports of each module."
)
def main(runs: int) -> None:
    """Time both imports by turns. The exit status is 1 if their ratio misses the target."""
    with tempfile.TemporaryDirectory() as bytecode:
        turns = [[seconds_to_import(name, bytecode) for name in MODULES] for _ in range(runs + 1)]
    del turns[0]  # it compiled the bytecode
    for name, times in zip(MODULES, zip(*turns, strict=True), strict=True):
        median, least, most = (1000 * pick(times) for pick in (statistics.median, min, max))
        click.echo(f"import {name:<16}{median:6.1f} ms of CPU time ({least:.1f} to {most:.1f})")
    ratio = statistics.median(ours / numpy for numpy, ours in turns)
    click.echo(f"median ratio {ratio:.2f}, target under {TARGET}")
    sys.exit(ratio >= TARGET)


if __name__ == "__main__":
    main()
