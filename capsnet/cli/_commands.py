"""The commands, their flags and their exit statuses."""

import io
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import click

from capsnet import __version__, api
from capsnet.cli import _reports
from capsnet.cli._convert import convert
from capsnet.cli._embed import embed
from capsnet.cli._flags import examples, image_size_flag, load_run, model_flags, settings_of
from capsnet.errors import InputError, RunError

_MODELS = "\b\nModels:\n" + "\n".join(
    f"  {name:<14}{summary}"
    for name, summary in [
        *((name, model.summary) for name, model in api.MODELS.items()),
        ("module:Class", "your own subclass of capsnet.Model"),
    ]
)
_DATA = (
    "A folder or archive of pictures; HDF5, .npz, .npy, TFRecord, IDX or CIFAR files; a table "
    "(.csv, .tsv, .txt, .xlsx); or fashion-small (bundled), mnist, fashion-mnist, cifar10, "
    "multi-mnist, affine-mnist (in the style of affNIST), cluttered-mnist, cluttered-mnist-video, "
    "toy-regression."
)


class _Commands(click.Group):
    """Turns the failures that are not bugs into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if ctx.invoked_subcommand == "train" and _is_a_later_rank():
                ctx.exit(error.exit_code)
            raise
        except InputError as error:
            _fail(ctx, error, f"Error: {error}", 2)
        except RunError as error:
            _fail(ctx, error, f"Error: {error}", 1)
        except MemoryError as error:
            _fail(ctx, error, "Error: out of memory. Lower --batch-size, or shrink the model.", 1)
        except KeyboardInterrupt as interrupt:
            _fail(ctx, interrupt, str(interrupt) or "Interrupted.", 130)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _is_a_later_rank() -> bool:
    from capsnet import parallel

    with suppress(InputError):
        return parallel.world().rank > 0
    return False


def _fail(ctx: click.Context, error: BaseException, message: str, status: int) -> NoReturn:
    """Under MPI, rank 0 reports what all ranks met, and a rank that failed alone ends the job."""
    from capsnet.parallel._launch import joined_world

    world = joined_world()
    is_shared = error is world._shared_error
    if not (is_shared and world.rank):
        _last_words(f"Rank {world.rank}: " * (world.rank > 0) + message, err=True)
    if not is_shared:
        world._abort(status)
    ctx.exit(status)


def _last_words(text: str, err: bool = False) -> None:
    """A terminal or a pipe that has closed must not change the exit status."""
    with suppress(OSError):
        click.echo(text, err=err)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            # Python would try again as it exits, and end with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=f"{_MODELS}\n\n{examples('train', 'train --help')}",
)
@click.version_option(__version__, prog_name="capsnet", message="%(prog)s %(version)s")
def main() -> None:
    """Train capsule networks, Bayesian networks, VAEs and attention models, and use them."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class or a path may have letters that the console's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command(
    epilog=f"{_MODELS}\n\n"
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
@click.option("--epochs", type=int, metavar="N", help="Passes over the training rows.")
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
    run = api.train_with(settings, settings.pop("model", None), out, config, resume)
    if parallel.world().rank == 0:
        report = _reports.finished(run)
        _folder.log(run.path, report)
        _last_words(report)


@main.command(
    epilog=examples("evaluate runs/capsnet-1", "evaluate runs/capsnet-1 --data new.npz --json")
)
@click.argument("run")
@click.option("--data", metavar="NAME|PATH", help="Other data than the run's own.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@model_flags
def evaluate(run: str, data: str | None, as_json: bool, **flags: Any) -> None:
    """Measure a run on its test data, or on other data.

    RUN is a run's folder or one of its .h5 files. Without a test part, the validation part serves.
    """
    figures = load_run(run, flags).evaluate(data)
    click.echo(json.dumps(figures, allow_nan=False) if as_json else _reports.evaluation(figures))


@main.command(
    epilog=examples(
        "predict runs/capsnet-1 shoe.png",
        "predict runs/capsnet-1 photos/ --out answers.csv",
        "predict runs/dvi-1 new-houses.csv --level 0.95",
    )
)
@click.argument("run")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", metavar="FILE.csv", help="Write the table here, not to stdout.")
@click.option(
    "--level", type=float, metavar="P", help="The intervals' probability; by default 0.9."
)
@model_flags
def predict(run: str, inputs: tuple[str, ...], out: str | None, **flags: Any) -> None:
    """Predict for new inputs, as a CSV table.

    An INPUT is a table, an image file, a folder of images, or a NumPy, HDF5 or TFRecord file.
    """
    from capsnet.export import _predictions

    loaded = load_run(run, flags)
    if out:
        own = filter(None, (loaded.settings["data"], loaded.settings["test_data"]))
        _predictions.check_destination(Path(out), [*inputs, *own])
    names, outputs = loaded.predict_files(inputs)
    table = _predictions.as_csv(names, outputs, loaded.classes, loaded.targets)
    if out:
        _predictions.save_csv(Path(out), table)
        click.echo(out)
    else:
        click.echo(_reports.on_screen(table) if sys.stdout.isatty() else table, nl=False)


main.add_command(embed)


@main.command(
    epilog=examples("plot runs/capsnet-1", "plot runs/capsnet-1 confusion --out pictures")
)
@click.argument("run")
@click.argument("kinds", metavar="[KIND]...", nargs=-1)
@click.option("--out", metavar="DIR", help="Where the files go; by default the run's folder.")
@click.option("--data", metavar="NAME|PATH", help="Draw other data than the run's own.")
@model_flags
def plot(run: str, kinds: tuple[str, ...], out: str | None, data: str | None, **flags: Any) -> None:
    """Draw a run's figures, and write its report.html.

    A KIND is report, curves, confusion, mistakes, calibration, fit, predicted, or one of the
    model's own, such as reconstructions, perturbations, couplings, samples or glimpses. By default
    all.
    """
    for path in load_run(run, flags).plot(*kinds, out=out, data=data):
        click.echo(path)


main.add_command(convert)


@main.command(epilog=examples("info", "info --json"))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def info(as_json: bool) -> None:
    """Show the version, kernels, threads and GPUs."""
    from capsnet.context import probe_gpus
    from capsnet.kernels import _backend

    gpus, why_no_gpu = probe_gpus()
    facts = {
        "version": __version__,
        "cpu_kernels": _backend.cpu_kernels(),
        "why_not_native": _backend.why_not_native(),
        "threads": _backend.num_threads(),
        "gpus": gpus,
        "why_no_gpu": why_no_gpu,
    }
    click.echo(json.dumps(facts) if as_json else _reports.installation(facts))
