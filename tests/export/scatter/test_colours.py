import re
from importlib.resources import files

import numpy as np
import pytest
from scipy.spatial.distance import pdist

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def seen(names, theme, vision):
    """The style sheet's colours in CIELAB."""
    sheet = (files("capsnet.export._scatter") / "colours.css").read_text("utf-8")
    pairs = re.findall(rf"--(?:{names}): light-dark\(#(\w{{6}}), #(\w{{6}})\)", sheet)
    rgb = np.array([list(bytes.fromhex(pair[theme == "dark"])) for pair in pairs]) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    xyz = (linear @ np.transpose(VISIONS[vision])).clip(0, 1) @ TO_XYZ.T / TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("vision", VISIONS)
def test_colours_stay_apart_for_the_colour_blind(theme, vision):
    classes = seen(r"paper|class-\d", theme, vision)
    assert len(classes) == 11
    assert pdist(classes).min() > 20
    assert pdist(seen("paper|neutral|mistake", theme, vision)).min() > 20
    assert np.diff(seen(r"ramp-\d", theme, vision)[:, 0]).min() > 5
