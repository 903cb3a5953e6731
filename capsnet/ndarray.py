"""MXNet's long name for `capsnet.nd`. Importing it gives that very module."""

import sys

from capsnet import nd
from capsnet.nd import *  # noqa: F403 (for type checkers)

# In MXNet the class NDArray lives one level further down.
sys.modules[__name__] = sys.modules[f"{__name__}.ndarray"] = nd
