"""A tiny run of each model, as a release stored it, with its data and its answers.

`python -m tests.released.runs` adds those that this version lacks. None is ever made anew: later
releases must open them as they are.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import capsnet
from tests.small_models import SMALL, small_data

FIXTURES = Path(__file__).parents[1] / "fixtures" / "runs"
KEPT = ("config.json", "metrics.jsonl", "best.h5", "last.h5")


def answers(run, data):
    """The run's arrays for a data file's rows, and its figures on them."""
    inputs = data if data.suffix == ".csv" else np.load(data)["x"]
    figures = {k: v for k, v in run.evaluate(data).items() if isinstance(v, float)}
    return {**run.predict(inputs), "embedding": run.embed(inputs)} | {
        f"evaluate {name}": value for name, value in figures.items()
    }


def _write_data(model):
    """Images with named classes, or a table with a category and an empty cell."""
    x, y = small_data(model, 20)
    if model != "dvi":
        np.savez_compressed("data.npz", x=x, y=np.array(["cat", "dog", "éel"])[y])
        return Path("data.npz")
    rows = [f"{a:.1f},{b:.1f},{'NSE'[n % 3]},{y[n, 0]:.3f}" for n, (a, b, _) in enumerate(x)]
    rows[3] = "," + rows[3].partition(",")[2]
    Path("data.csv").write_text("\n".join(["area,age,side,price", *rows]) + "\n", "utf-8")
    return Path("data.csv")


def _store(model, archive):
    with TemporaryDirectory() as folder, chdir(folder):
        data = _write_data(model)
        settings = SMALL[model] | {"epochs": 2, "valid_fraction": 0.2, "device": "cpu"}
        settings |= {"target": "price"} if data.suffix == ".csv" else {}
        run = capsnet.train(model, str(data), "run", verbose=False, **settings)
        # Under another name it is evaluated whole, as it will be wherever it is unpacked.
        moved = data.rename(data.with_stem("rows"))
        np.savez_compressed("answers.npz", **answers(run, moved))
        for name in {path.name for path in Path("run").iterdir()} - set(KEPT):
            Path("run", name).unlink()
        shutil.make_archive(str(archive.with_suffix("")), "zip")


if __name__ == "__main__":
    for name in SMALL:
        if not (path := FIXTURES / capsnet.__version__ / f"{name}.zip").exists():
            _store(name, path)
