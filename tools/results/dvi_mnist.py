"""`dvi-cnn` on MNIST: its accuracy, its calibration, and whether it notices other images."""

from pathlib import Path

import click
import numpy as np
from scipy.stats import mannwhitneyu

import capsnet
from capsnet.data._open import open_source
from tools.results.common import as_usage_errors, print_head, print_line, settings_in

ACCURACY, ECE = 0.985, 0.02


def auroc(familiar: np.ndarray, strange: np.ndarray) -> float:
    """The chance that a strange image scores above a familiar one. A tie counts half."""
    return float(mannwhitneyu(strange, familiar).statistic) / (len(familiar) * len(strange))


def held_out_images(data: str) -> np.ndarray:
    if (part := open_source(data).test) is None:
        raise click.UsageError(f"{data} has no test rows")
    return part.x


@click.command()
@click.option("--data", default="mnist", show_default=True, help="The images to learn.")
@click.option("--other", default="fashion-mnist", show_default=True, help="The strange ones.")
@click.option("--out", type=click.Path(path_type=Path), help="The new run's folder.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
def main(data: str, other: str, out: Path | None, changes: tuple[str, ...]) -> None:
    """Train dvi-cnn with its defaults, and print its test figures.

    CAPSNET_DATA may name the folder of the data sets. The exit status is 1 if a target is missed.
    """
    with as_usage_errors():
        images = held_out_images(data), held_out_images(other)
        settings = settings_in(changes)
        run = capsnet.train("dvi-cnn", data, out, **settings)
        result = run.evaluate()
        familiar, strange = map(run.predict, images)
    cells = {
        "Accuracy": f"{result['accuracy']:.2%}",
        "NLL": f"{result['nll']:.4f}",
        "ECE": f"{result['ece']:.4f}",
    }
    for name in ("entropy", "mutual_information"):
        cells[f"AUROC of {name}"] = f"{auroc(familiar[name], strange[name]):.3f}"
    print_head(cells)
    print_line(cells.values())
    met = result["accuracy"] >= ACCURACY and result["ece"] < ECE
    click.echo(f"\nAccuracy of {ACCURACY:.1%}, ECE under {ECE}: {'met' if met else 'MISSED'}")
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
