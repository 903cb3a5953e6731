"""The other end of `lab.Child`: runs one function, and leaves notes that outlive a crash."""

import faulthandler
import json
import signal
import sys
import traceback
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

_DISTRIBUTIONS = {"PIL": "pillow", "cupy": "cupy-cuda13x[ctk]"}


class Problem(Exception):
    """A finding, in words that need no traceback."""


def note(**facts: Any) -> None:
    with Path(sys.argv[1], "notes.jsonl").open("a") as file:
        file.write(json.dumps(facts) + "\n")


def pause() -> None:
    """Notes "ready", and waits for `Child.resume`."""
    note(ready=True)
    if not sys.stdin.readline():
        raise SystemExit("the check has ended")


def how_to_install(*modules: str) -> str:
    names = " ".join(f'"{_DISTRIBUTIONS.get(name, name)}"' for name in modules)
    return (
        f"missing {', '.join(modules)}. Run `pip install {names}`; without a network, bring the "
        "wheels and add `--no-index --find-links FOLDER`."
        + " With a CUDA 12 driver, take cupy-cuda12x."
        * ("cupy" in modules)
    )


def explain(error: Exception) -> str:
    """Logs the traceback, and gives one line."""
    traceback.print_exception(error)
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return how_to_install(error.name)
    text = " ".join(str(error).split())[:500]
    return text if isinstance(error, Problem) else f"{type(error).__name__}: {text}"


def main() -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    module, name, arguments, simulated = json.loads(Path(sys.argv[1], "order.json").read_text())
    try:
        with ExitStack() as stack:
            if simulated:
                stack.enter_context(import_module("tools.cudasim.standin").installed())
            getattr(import_module(module), name)(**arguments)
    except Exception as error:  # noqa: BLE001 (whatever it is, it goes into the report)
        note(error=explain(error))
        raise SystemExit(1) from None
    note(returned=True)


if __name__ == "__main__":
    import_module("tools.gpu.child").main()  # the copy whose `Problem` the parts raise
