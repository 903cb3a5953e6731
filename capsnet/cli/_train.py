"""`capsnet train`."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from capsnet import api
from capsnet._text import as_argument, counted
from capsnet.cli._exits import last_words
from capsnet.cli._flags import MODELS_HELP, examples, image_size_flag, model_flags, settings_of

if TYPE_CHECKING:
    from capsnet.training._run import Run

_DATA = (
    "A data set's name; a folder or archive of pictures; HDF5, .npz, .npy, TFRecord, IDX or CIFAR "
    "files; or a table (.csv, .tsv, .txt, .xlsx)."
)
_DATA_SETS = """\b
Data sets:
  fashion-small (bundled), mnist, fashion-mnist, cifar10, multi-mnist,
  affine-mnist, toy-regression, cluttered-mnist, cluttered-fashion-mnist,
  cluttered-fashion-small, and the last three with -video at the end"""


@click.command(
    epilog=f"{MODELS_HELP}\n\n{_DATA_SETS}\n\n"
    + examples(
        "train",
        "train --data fashion-mnist --epochs 3",
        "train --data photos/ --image-size 48 --set crop=random --set flip=true",
        "train --data mine.npz --set channels=64 --set types=8 --out runs/small",
        "train --data houses.csv --target price",
        "train --resume runs/capsnet-1 --epochs 20",
    )
)
@click.option("--data", metavar="NAME|PATH", help=_DATA)
@click.option("--test-data", metavar="PATH", help="Test data, in place of the source's own.")
@click.option("--target", metavar="COLUMN", multiple=True, help="What to predict. Repeatable.")
@click.option("--out", metavar="RUN", help="The run's folder; by default runs/<model>-<n>.")
@click.option("--epochs", type=int, metavar="N", help="Rounds, each validated and saved.")
@click.option("--lr", type=float, metavar="X", help="The learning rate.")
@click.option("--seed", type=int, metavar="N", help="The same seed gives the same run.")
@click.option("--per-class", type=int, metavar="N", help="Train on N rows of each class.")
@image_size_flag
@click.option("--resume", metavar="RUN", help="Go on with a run; --epochs extends it.")
@click.option("--config", metavar="FILE", help="Settings in JSON or TOML. Flags override them.")
@model_flags
def train(out: str | None, config: str | None, resume: str | None, **flags: Any) -> None:
    """Train a model and test its best epoch.

    With no arguments, this trains the CapsNet on a bundled slice of Fashion-MNIST. Without
    --model, images get capsnet and tables dvi. Under mpiexec or srun, all ranks train one model.
    """
    from capsnet import parallel
    from capsnet.training._storage import _folder

    with parallel.world()._together():
        settings = settings_of(**flags)
    run = api._train_with(settings, settings.pop("model", None), out, config, resume)
    if parallel.world().rank == 0:
        report = _finished(run)
        _folder.log(run.path, report)
        last_words(report)


def _finished(run: "Run") -> str:
    """The result of training, its pictures, and commands to try next."""
    from capsnet.model import Model

    model, shape = run.settings["model"], run.model.spec.shape
    lines = [_result(run), *_files(run), "", "Next:"]
    where = as_argument(run.path)
    again = [] if model in api._MODELS else ["--model", model]
    example = {1: "your-table.csv", 3: "your-image.png", 4: "your-videos.npy"}[len(shape)]
    rows = [] if run._held_out else ["--data", "held-out-data"]
    commands = [["evaluate", where, *rows, *again], ["predict", where, example, *again]]
    if type(run.model).embed is not Model.embed:
        commands.append(["embed", where, *again])
    if run.settings["data"] == "fashion-small":
        named = [] if model == api._FOR_IMAGES else ["--model", model]
        commands.append(["train", "--data", "fashion-mnist", "--epochs", "3", *named])
    return "\n".join(lines + [f"  capsnet {shlex.join(command)}" for command in commands])


def _files(run: "Run") -> list[str]:
    return [f"{path.stem}: {path}" for path in (*run.pictures, run.report) if path]


def _result(run: "Run") -> str:
    from capsnet.export import _results

    if not run.result:
        untested = "the test rows left to evaluate"
        why = untested if run._held_out else "no rows held out to measure the result on"
        return f"trained for {counted(run.epoch, 'epoch')}, with {why}"
    figures = ", ".join(map(" ".join, _results.headlines(run.result).items()))
    why = "the best in validation" if "valid_loss" in run.history[0] else "the last"
    return (
        f"{run.result['split']} {figures} on {run.result['count']:,} rows, "
        f"with the weights of epoch {run.epoch}, {why}"
    )
