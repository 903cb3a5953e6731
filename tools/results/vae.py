"""The likelihoods of docs/vae.md: `python -m tools.results.vae mnist fashion cifar mnist-best`."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import click

import capsnet
from tools.results.common import (
    Stopwatch,
    as_usage_errors,
    cifar_subset,
    print_head,
    print_line,
    settings_in,
    without_test_rows,
)


class Recipe(NamedTuple):
    settings: dict[str, Any]
    most_nll: float = math.inf
    most_loss: float = math.inf


_DENSE = {"model": "vae", "hidden": 400, "latents": 20, "epochs": 30, "binarize": "dynamic"}
RECIPES = {
    "mnist": Recipe({**_DENSE, "data": "mnist"}, most_nll=95, most_loss=100),
    "fashion": Recipe({**_DENSE, "data": "fashion-mnist"}),
    "cifar": Recipe({"model": "conv-vae", "latents": 128, "flip": True}),
    "mnist-best": Recipe(
        {
            "model": "conv-vae",
            "data": "mnist",
            "binarize": "dynamic",
            "latents": 32,
            "epochs": 60,
            "batch_size": 64,
            "kl_warmup_steps": 2500,
        },
        most_nll=87,
    ),
}
COLUMNS = [
    "Recipe",
    "Rows",
    "-ELBO",
    "NLL",
    "KL",
    "Active units",
    "Training",
    "NLL's time",
    "Target",
]


def measure(name: str, settings: dict[str, Any], out: Path) -> tuple[list[str], bool]:
    """A line of the table, and whether it meets the recipe's target."""
    recipe, watch = RECIPES[name], Stopwatch()
    run = capsnet.train(out=out, **settings)
    training, watch = str(watch), Stopwatch()
    figures = run.evaluate()
    met = figures["nll"] <= recipe.most_nll and figures["loss"] <= recipe.most_loss
    limits = {"NLL": recipe.most_nll, "-ELBO": recipe.most_loss}
    target = ", ".join(f"{key} ≤ {most}" for key, most in limits.items() if most < math.inf)
    cells = [
        name,
        f"{figures['count']:,} {figures['split']}",
        *(f"{figures[figure]:.2f}" for figure in ("loss", "nll", "kl")),
        f"{figures['active_units']:.0f} of {run.settings['latents']}",
        training,
        str(watch),
        target + ("" if met else " MISSED"),
    ]
    return cells, met


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(RECIPES)))
@click.option(
    "--out",
    default="runs/vae",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the runs, with their pictures.",
)
@click.option("--cifar", default="cifar10", show_default=True, help="CIFAR-10's name or folder.")
@click.option("--validate", is_flag=True, help="Measure on the validation rows instead.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change the recipe.")
def main(
    names: tuple[str, ...], out: Path, cifar: str, validate: bool, changes: tuple[str, ...]
) -> None:
    """Train each recipe and print its figures, in nats per image, and minutes of CPU (and clock).

    The exit status is 1 if a recipe misses its target.
    """
    print_head(COLUMNS)
    missed = False
    for name in names:
        with as_usage_errors():
            settings = RECIPES[name].settings | (cifar_subset(cifar) if name == "cifar" else {})
            settings |= settings_in(changes)
            settings = without_test_rows(settings) if validate else settings
            cells, met = measure(name, settings, out / name)
        print_line(cells)
        missed |= not met
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
