"""`capsnet info`."""

import json
import shutil
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import click

from capsnet import __version__, api
from capsnet.cli._flags import examples, json_flag

_GROUPS = {"model": "The model", "training": "Training", "data": "Data"}
_WIDEST_DEFAULT = 16
_NARROWEST_HELP = 30


@click.command(epilog=examples("info", "info --json", "info --model vae"))
@click.option(
    "--model", metavar="NAME", help="List the settings of this model, or of module:Class."
)
@json_flag
def info(model: str | None, as_json: bool) -> None:
    """Show the kernels and GPUs in use, or a model's settings.

    With --model, this lists all that --set and --config take, with that model's defaults.
    """
    if model is None:
        facts, in_words = _installation(), _installation_lines
    else:
        facts, in_words = _settings(model), _settings_lines
    click.echo(json.dumps(facts) if as_json else "\n".join(in_words(facts)))


def _installation() -> dict[str, Any]:
    from capsnet._devices import probe_gpus
    from capsnet.kernels import _backend

    gpus, why_no_gpu = probe_gpus()
    return {
        "version": __version__,
        "cpu_kernels": _backend.cpu_kernels(),
        "why_not_native": _backend.why_not_native(),
        "threads": _backend.num_threads(),
        "gpus": gpus,
        "why_no_gpu": why_no_gpu,
    }


def _installation_lines(facts: Mapping[str, Any]) -> Iterator[str]:
    for label, value, reason in [
        ("version", facts["version"], None),
        ("CPU kernels", facts["cpu_kernels"], facts["why_not_native"]),
        ("threads", facts["threads"], None),
        ("GPUs", facts["gpus"] or "none", facts["why_no_gpu"]),
    ]:
        yield f"{label:<13}{value}" + f": {reason}" * bool(reason)


def _settings(model: str) -> dict[str, Any]:
    from capsnet.training._config._listing import list_settings

    name, model_class = api._choose_model(model)
    return list_settings(model_class, name, for_tables=name == api._FOR_TABLES)


def _settings_lines(facts: Mapping[str, Any]) -> Iterator[str]:
    settings = facts["settings"]
    name_width = max(map(len, settings)) + 2
    indent = 2 + name_width + _WIDEST_DEFAULT
    width = max(shutil.get_terminal_size((120, 0)).columns - indent, _NARROWEST_HELP)
    yield f"The settings of {facts['model']} and their defaults. Change one with --set KEY=VALUE."
    for group, title in _GROUPS.items():
        if names := [name for name in settings if settings[name]["group"] == group]:
            yield f"\n{title}:"
        for name in names:
            each = settings[name]
            default = f"{_as_typed(each['default'])}{' *' * each['follows_data']} "
            choices = f" [{'|'.join(map(str, each['choices']))}]" if each["choices"] else ""
            meaning = f"\n{' ' * indent}".join(textwrap.wrap(each["help"] + choices, width))
            yield f"  {name:<{name_width}}{default:<{_WIDEST_DEFAULT}}{meaning}".rstrip()
    if facts["defaults_for"]:
        yield f"\n* follows the data, and is shown for {facts['defaults_for']}."


def _as_typed(value: object) -> str:
    """The way that --set takes it."""
    if isinstance(value, tuple):
        return ",".join(map(_as_typed, value)) or '""'
    return str(value).lower() if isinstance(value, bool | None) else str(value)
