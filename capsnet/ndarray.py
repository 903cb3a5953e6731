"""MXNet's long name for `capsnet.nd`. Importing it gives that very module."""

import sys

from capsnet import nd
from capsnet.nd import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = nd
