"""MXNet's short name for `capsnet.image`. Importing it gives that very module."""

import sys

from capsnet import image
from capsnet.image import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = image
