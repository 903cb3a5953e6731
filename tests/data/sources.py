"""The files that the manual's pages speak of, made small."""

from pathlib import Path

import h5py
import numpy as np

from capsnet.data import convert
from capsnet.formats._tfrecord import write_examples
from tests.data.folders.files import encoded, fill
from tests.training.helpers import CLASSES, toy_images


def photos(folder, count=24):
    """A folder for each class, with `count` JPEG files in each of two sizes."""
    files = {}
    for size in [(30, 50), (70, 40)]:
        for row, (image, label) in enumerate(zip(*toy_images(count, size=size), strict=True)):
            files[f"{CLASSES[label]}/{size[0]} {row}.jpg"] = encoded(image, "JPEG")
    return fill(Path(folder), files)


def scans():
    """The same 30 images as scans.h5, scans.npz, and scans.npy with grades.txt."""
    x, y = toy_images(30)
    arrays = {"ct": x, "grade": y, "patient": np.arange(30) // 3}
    np.savez("scans.npz", **arrays)
    with h5py.File("scans.h5", "w") as file:
        file.update(x=x, y=y, **arrays | {"ct": x.transpose(0, 3, 2, 1)})
    np.save("scans.npy", x)
    np.savetxt("grades.txt", y, "%d")


def shards():
    """Records that describe themselves in shards/, and bare ones in raw/."""
    x, y = toy_images(12, size=(64, 48))
    convert((x[:9], y[:9]), "shards/train.tfrecord")
    convert((x[9:], y[9:]), "shards/test.tfrecord")
    Path("raw").mkdir()
    records = [{"frame": [a.tobytes()], "label": [int(b)]} for a, b in zip(x, y, strict=True)]
    write_examples(Path("raw/train-0"), records)


def houses():
    rng = np.random.default_rng(0)
    rows = [
        f"{area},{age},{town},{3000 * area - 900 * age}"
        for area, age, town in zip(
            rng.integers(30, 150, 40), rng.integers(60, size=40), ["Lyon", "Metz"] * 20, strict=True
        )
    ]
    Path("houses.csv").write_text("\n".join(["area,age,town,price", *rows]))
    Path("new-houses.csv").write_text("town,age,area\nLyon,12,80\nMetz,3,55\n")
