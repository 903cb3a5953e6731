"""The cost of `capsnet embed` in time and memory. Run `python -m tools.bench.export`, on Linux."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import h5py
import numpy as np

import capsnet
from capsnet.data._batches import evaluation_batches
from capsnet.data._open import open_source
from capsnet.data._part import Part
from capsnet.training._feeding._runner import Stream
from capsnet.training._run import Run

TARGET = 1.3
DATA = "fashion-mnist"
COUNTS = (50_000, 500_000)
# The memory check allows for the vectors, so narrow ones make it strict.
CHEAP = {"model": "dvi", "hidden": (16,)}

# The smaller file would be read whole and the larger streamed, which would hide any growth. And
# a child's ru_maxrss starts at its parent's, where VmHWM does not.
_STREAMING_COMMAND = """
import sys
from capsnet.cli import main
from capsnet.data._arrays import array
assert array.MOST_BYTES_IN_MEMORY
array.MOST_BYTES_IN_MEMORY = 16 << 20
if main(sys.argv[1:], standalone_mode=False):
    sys.exit(1)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def briefly_trained(folder: Path, **settings: object) -> Run:
    """What the weights have learned has no bearing on the cost."""
    brief = {"data": "fashion-small", "per_class": 10, "epochs": 1, "device": "cpu"}
    capsnet.train(out=folder, verbose=False, report=False, tensorboard=False, **brief, **settings)
    return capsnet.load(folder, device="cpu", verbose=False)


def forward_passes(run: Run, rows: Part) -> None:
    """On rows that are in memory already. The outputs are dropped."""
    runner = run._runner
    for batch in evaluation_batches(rows, runner.settings.batch_size):
        with runner.scope(Stream.EVALUATION):
            runner.model.embed_and_predict(runner.upload(batch)[0])


def command(run: Run, data: object, program: tuple[str, str] = ("-m", "capsnet")) -> bytes:
    """What `capsnet embed` prints in a fresh process."""
    words = ["embed", str(run.path), "--data", str(data), "--device", "cpu"]
    return subprocess.check_output([sys.executable, *program, *words])


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report_time(title: str, run: Run, data: str, rows: Part, rounds: int) -> float:
    """Times the three by turns, and gives the export's median over that of the forward passes."""
    works = [
        lambda: forward_passes(run, rows),
        lambda: run.export_embeddings(data=data),
        lambda: command(run, data),
    ]
    forward_passes(run, rows.take(slice(200)))
    turns = [[seconds(work) for work in works] for _ in range(rounds)]
    forward, export, whole = map(statistics.median, zip(*turns, strict=True))
    click.echo(
        f"{title:<15}forward passes {forward:.2f} s; export {export:.2f} s, "
        f"{export / forward:.2f}×; the command from its start {whole:.2f} s, {whole / forward:.2f}×"
    )
    return export / forward


def repeated(path: Path, run: Run, rows: Part, count: int) -> Path:
    """An HDF5 file of `count` labelled images."""
    with h5py.File(path, "w") as file:
        x = file.create_dataset("x_test", (count, *rows.x.shape[1:]), rows.x.dtype)
        for start in range(0, count, len(rows)):
            x[start : start + len(rows)] = rows.x[: count - start]
        file["y_test"] = np.resize(rows.y, count)
        file["class_names"] = run.classes
    return path


def report_memory(run: Run, rows: Part) -> float:
    """Gives the growth of the peak in MB, apart from the vectors."""
    rest = []
    for count in COUNTS:
        data = repeated(run.path / "many.h5", run, rows, count)
        peak = int(command(run, data, ("-c", _STREAMING_COMMAND)).split()[-1]) * 1024 / 1e6
        with h5py.File(run.path / "embeddings/embeddings.h5") as file:
            vectors = file["vectors"].nbytes / 1e6
        rest.append(peak - vectors)
        click.echo(
            f"{count:>9,} rows: peak {peak:.1f} MB, or {rest[-1]:.1f} MB apart from "
            f"{vectors:.1f} MB of vectors"
        )
    return rest[1] - rest[0]


@click.command()
@click.option("--data", default=DATA, show_default=True, help="A set of Fashion-MNIST's shape.")
@click.option("--rounds", default=3, show_default=True, type=click.IntRange(1), help="Timings.")
def main(data: str, rounds: int) -> None:
    """The exit status is 1 if CapsNet's export misses its time, or if memory grows.

    An export is all of `Run.export_embeddings`, from opening the data to the last file. Its cost
    is the same for a cheap model, whose ratio is shown but not judged.
    """
    test = open_source(data).test.loaded()
    with tempfile.TemporaryDirectory() as scratch:
        capsules = briefly_trained(Path(scratch) / "capsules", model="capsnet")
        cheap = briefly_trained(Path(scratch) / "cheap", **CHEAP)
        click.echo(f"{len(test):,} test images of {data}, on the CPU; medians of {rounds}")
        ratio = report_time("capsnet", capsules, data, test, rounds)
        report_time("dvi, 16 units", cheap, data, test, rounds)
        growth = report_memory(cheap, test)
    verdicts = {True: "met", False: "MISSED"}
    click.echo(f"time: {ratio:.2f}× for capsnet, target {TARGET}×: {verdicts[ratio <= TARGET]}")
    click.echo(
        f"memory: {growth:+.1f} MB apart from the vectors, target 0: {verdicts[growth <= 0]}"
    )
    sys.exit(ratio > TARGET or growth > 0)


if __name__ == "__main__":
    main()
