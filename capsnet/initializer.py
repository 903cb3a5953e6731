"""MXNet's long name for `capsnet.init`. Importing it gives that very module."""

import sys

from capsnet import init
from capsnet.init import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = init
