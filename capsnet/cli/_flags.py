"""What the commands share: flags, examples in the help, and opening a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from capsnet import api
from capsnet.errors import InputError

if TYPE_CHECKING:
    from capsnet.training._run import Run

_F = TypeVar("_F", bound=Callable[..., Any])

_SUMMARIES = {name: model.summary for name, model in api._MODELS.items()} | {
    "module:Class": "your own subclass of capsnet.Model"
}
MODELS_HELP = "\b\nModels:\n" + "\n".join(
    f"  {name:<19}{text}" for name, text in _SUMMARIES.items()
)

json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
image_size_flag = click.option(
    "--image-size", metavar="N|HxW", help="Bring the images to this size."
)


def examples(*commands: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  capsnet {command}" for command in commands)


def model_flags(command: _F) -> _F:
    """The flags of every command that runs a model."""
    flags = [
        click.option("--model", metavar="NAME", help="A built-in model, or module:Class."),
        click.option("--batch-size", type=int, metavar="N", help="Rows per batch."),
        click.option("--device", metavar="auto|cpu|gpu[:N]", help="auto takes a GPU if it can."),
        click.option(
            "--set",
            "pairs",
            metavar="KEY=VALUE",
            multiple=True,
            help="Any setting that `capsnet info --model NAME` lists. Repeatable.",
        ),
    ]
    for flag in reversed(flags):
        command = flag(command)
    return command


def settings_of(pairs: tuple[str, ...], **flags: object) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as --set shift=2; got {pair!r}")
        settings[key.strip()] = value
    return settings | {key: value for key, value in flags.items() if value not in (None, ())}


def load_run(run: str, flags: dict[str, Any]) -> "Run":
    settings = settings_of(**flags)
    loaded = api._load_with(settings, run, settings.pop("model", None))
    if not loaded.epoch:
        state = f"have had only {loaded.step:,} steps" if loaded.step else "are untrained"
        click.echo(f"Warning: {run} finished no epoch, so its weights {state}.", err=True)
    return loaded
