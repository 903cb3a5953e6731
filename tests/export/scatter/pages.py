"""Pages to test, and their data read back without a browser."""

import base64
import json
import re

import numpy as np

from capsnet.export._scatter import write_page


class Written:
    def __init__(self, path, vectors, **options):
        for name in {"labels", "predictions", "confidence"} & options.keys():
            options[name] = np.asarray(options[name])
        write_page(path, np.asarray(vectors), **{"ids": range(len(vectors))} | options)
        self.path = path
        pattern = r'<script type="[^"]+" id="([^"]+)">(.*?)</script>'
        self._elements = dict(re.findall(pattern, path.read_text("utf-8")))
        self.data = json.loads(self._elements["data"])

    def block(self, name):
        return base64.b64decode(self._elements[name])

    def array(self, description):
        return np.frombuffer(self.block(description["block"]), description["type"])

    @property
    def places(self):
        return np.stack([self.array(self.data[axis]) for axis in "xy"], axis=1)

    @property
    def fields(self):
        return {field["name"]: self.array(field["values"]) for field in self.data["fields"]}


def clusters(count=90, width=12, classes=3):
    """Vectors and their labels. The clusters lie far apart."""
    rng = np.random.default_rng(0)
    labels = np.arange(count) % classes
    vectors = 6 * rng.normal(size=(classes, width))[labels] + rng.normal(size=(count, width))
    return vectors.astype(np.float32), labels


def exact_neighbours(vectors, point, count=12):
    distances = np.linalg.norm(vectors.astype(np.float64) - vectors[point], axis=1)
    distances[point] = np.inf
    nearest = np.argsort(distances, kind="stable")[:count]
    return nearest, distances[nearest]
