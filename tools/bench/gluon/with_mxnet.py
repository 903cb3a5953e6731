"""The programs on real MXNet, which has an environment of its own."""

from functools import partial

import mxnet

from tools.bench.gluon import programs

convnet_step = partial(programs.convnet_step, mxnet)
raw_capsnet_step = partial(programs.raw_capsnet_step, mxnet)
