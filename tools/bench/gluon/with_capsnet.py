"""The programs on capsnet."""

from functools import partial

import capsnet
from tools.bench.gluon import programs

convnet_step = partial(programs.convnet_step, capsnet)
raw_capsnet_step = partial(programs.raw_capsnet_step, capsnet)
