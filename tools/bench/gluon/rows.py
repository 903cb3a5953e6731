"""The rows beside real MXNet. They have no targets."""

from tools.bench.gluon.programs import ROUTINGS
from tools.bench.rows import MXNET, Against, Row, Work

_MODES = {"mode": ("hybridized", "imperative")}
# MXNet's BatchNorm is good to 1e-4, which moves enough ReLUs to shift gradients by 0.7%.
_CONVNET = Work("gluon", "convnet_step", (128, 32), {"mxnet": _MODES}, {"mxnet": 0.01})
RAW_CAPSNET = Work(
    "gluon", "raw_capsnet_step", (100,), {"mxnet": {"routing": (*ROUTINGS,), **_MODES}}
)

ROWS = {
    "gluon-convnet": Row("Gluon convnet, unchanged", _CONVNET, (Against((MXNET,)),)),
    "gluon-capsnet": Row("Gluon CapsNet of raw ops, unchanged", RAW_CAPSNET, (Against((MXNET,)),)),
}
