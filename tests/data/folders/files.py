"""Small folders of pictures."""

import numpy as np
from PIL import Image

from capsnet.data._open import open_source
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._reading import Reading
from tests.formats.samples import saved


def encoded(array, kind="PNG", **options):
    return saved(Image.fromarray(array).save, kind, **options)


def shade(level, size=(4, 6)):
    """A picture that can be told by any of its pixels."""
    return encoded(np.full(size, level, np.uint8))


def shades(*names):
    return {name: shade(level) for level, name in enumerate(names, 1)}


def fill(folder, files):
    """Each of `files` is bytes, text, or an array to save as PNG."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            content = encoded(content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def opened(folder, files, needs_labels=True, **settings):
    return open_source(fill(folder, files), needs_labels=needs_labels, reading=Reading(**settings))


def labels_of(source):
    """For each part, the class of each file."""
    parts = {key: getattr(source, key) for key in ("train", "valid", "test")}
    return {
        key: {
            str(name): None if part.y is None else source.class_names[part.y[row]]
            for row, name in enumerate(part.ids)
        }
        for key, part in parts.items()
        if part
    }


def as_trained(source):
    """The training rows as a model sees them, and the run's preprocessing."""
    preprocessing = Preprocessing.fit(source.train)
    return preprocessing.scale(source.train.x[:]), preprocessing


def said(source, text):
    return any(text in note for note in source.notes)
