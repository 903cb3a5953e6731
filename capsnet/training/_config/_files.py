"""Reading a settings file."""

import json
import tomllib
from pathlib import Path

from capsnet.errors import InputError


def read_config(path: Path) -> dict[str, object]:
    """The settings in a JSON or TOML file."""
    kind = path.suffix.lower()
    if kind not in (".json", ".toml"):
        raise InputError(f"the settings file {path} must be a .json or a .toml file")
    try:
        raw = path.read_bytes()
        if kind == ".json":
            values = json.loads(raw, object_pairs_hook=_without_repeats)
        else:
            values = tomllib.loads(raw.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid {kind[1:].upper()}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f'{path} must hold one object of settings, such as {{"epochs": 3}}')
    for key, value in values.items():
        if isinstance(value, dict):
            raise InputError(f"{path} has a section {key!r}. Put every setting at the top level.")
    return values


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    values: dict[str, object] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"{key!r} is given twice")
        values[key] = value
    return values
