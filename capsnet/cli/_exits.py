"""How a command ends: its last message and its exit status."""

import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

import click

from capsnet.errors import InputError, RunError


class Commands(click.Group):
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
        last_words(f"Rank {world.rank}: " * (world.rank > 0) + message, err=True)
    if not is_shared:
        world._abort(status)
    ctx.exit(status)


def last_words(text: str, err: bool = False) -> None:
    """A terminal or a pipe that has closed must not change the exit status."""
    with suppress(OSError):
        click.echo(text, err=err)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            # Python would try again as it exits, and end with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
