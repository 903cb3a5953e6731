"""Which of a record's features is the image, which the label, and which describe them."""

from collections.abc import Sequence
from dataclasses import dataclass

from capsnet.data._labels import listing
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from capsnet.formats._example import Example

# In order of preference. A key such as "image/class/label" counts by its last word too.
_IMAGES = (
    *("image_raw", "image", "encoded", "img_raw", "img", "raw_image", "image_bytes", "image_data"),
    *("images", "pixels", "x", "features", "data"),
)
_LABELS = ("label", "labels", "class", "class_id", "class_label", "target", "targets", "y")
_OTHERS = {
    "T": ("frames",),
    "H": ("height", "rows"),
    "W": ("width", "cols"),
    "C": ("depth", "channels"),
    "shape": ("shape", "image_shape"),
    "dtype": ("dtype",),
    "axes": ("axes",),
    "levels": ("levels",),
    "class_name": ("class_name", "image/class/text", "label_text", "label_name"),
    "class_names": ("class_names",),
    "id_column": ("id", "file_name", "filename", "image_name", "name"),
    "split": ("split",),
}
_SETTINGS = ("x_key", "y_key", "group", "id_column")
_CONVERTED = frozenset(["image_raw", "axes", "split", "id", "group"])
"""The features of a file that `convert` wrote with groups, which then apply unasked."""
_LEAST_IMAGE_VALUES = 64


@dataclass(frozen=True)
class Keys:
    """`others` maps the roles that the records fill, such as "H" or "split", to their keys."""

    x: str
    y: str | None
    others: dict[str, str]

    def integers(self, example: Example, role: str) -> list[int]:
        return [value for value in example.get(self.others.get(role)) if isinstance(value, int)]

    def texts(self, example: Example, role: str) -> list[str]:
        values = example.get(self.others.get(role))
        return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]

    def text(self, example: Example, role: str) -> str | None:
        return next(iter(self.texts(example, role)), None)


def find_keys(example: Example, reading: Reading, needs_labels: bool) -> Keys:
    """From the settings, or else from the usual names that the first record has."""
    present = example.keys()
    told: dict[str, str | None] = {name: getattr(reading, name) for name in _SETTINGS}
    if reading.like:
        # A run's settings describe its training files, and later ones may have other keys.
        told = {
            name: key if key in present or name in reading.told else None
            for name, key in told.items()
        }
    holds = f"It holds {listing(present) or 'no features'}"
    for setting, key in told.items():
        if key and key not in present and (needs_labels or setting != "y_key"):
            raise InputError(f"{example.name} has no {key!r}. {holds}. Correct {setting}.")
    others = {role: key for role, names in _OTHERS.items() if (key := _usual(present, names))}
    others |= {role: key for role in ("group", "id_column") if (key := told[role])}
    if _CONVERTED.issubset(present):
        others.setdefault("group", "group")
    x = told["x_key"] or _usual(present, _IMAGES) or _only_large(example)
    if x is None:
        raise InputError(
            f"cannot tell where the image is in {example.name}. {holds}. Name it with --set x_key."
        )
    usual = _usual(present, _LABELS) or others.get("class_name")
    if needs_labels and not (told["y_key"] or usual):
        raise InputError(
            f"cannot tell where the label is in {example.name}. {holds}. Name it with --set y_key, "
            "or train a model that needs no labels, such as conv-vae."
        )
    if told["y_key"] not in (None, usual):  # The names are those of the usual label.
        others = {role: key for role, key in others.items() if not role.startswith("class_name")}
    return Keys(x, told["y_key"] or usual, others)


def _usual(present: Sequence[str], names: Sequence[str]) -> str | None:
    for name in names:
        if found := [key for key in present if f"/{key.lower()}".endswith(f"/{name}")]:
            # Of "image/encoded" and "image/segmentation/class/encoded", the first is the image.
            return min(found, key=len)
    return None


def _only_large(example: Example) -> str | None:
    def size(key: str) -> int:
        return sum(len(value) if isinstance(value, bytes) else 1 for value in example.get(key))

    large = [key for key in example.keys() if size(key) >= _LEAST_IMAGE_VALUES]  # noqa: SIM118
    return large[0] if len(large) == 1 else None
