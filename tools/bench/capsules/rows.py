"""The capsule rows and their targets."""

from tools.bench.capsules.formulas import ROUTINGS
from tools.bench.gluon.rows import RAW_CAPSNET
from tools.bench.rows import MXNET, Against, Row, Work

_ROUTING = {"routing": (*reversed(ROUTINGS),)}
_STEP = Work(
    "capsules",
    "capsnet_step",
    (100,),
    {
        "torch": {"conv": ("channels_last", "channels_first", "patches"), **_ROUTING},
        "jax": {"conv": ("patches", "all_patches", "native"), **_ROUTING},
    },
)


def _layer(*sizes: int) -> Work:
    return Work("capsules", "capsule_layer", sizes, {"torch": _ROUTING, "jax": _ROUTING})


ROWS = {
    "step": Row(
        "CapsNet training step",
        _STEP,
        (Against(ratio=3.5), Against((MXNET,), work=RAW_CAPSNET)),
        600,
    ),
    "step-numpy": Row(
        "The same with CAPSNET_KERNELS=numpy",
        _STEP,
        (Against(ratio=2),),
        environment={"CAPSNET_KERNELS": "numpy"},
    ),
    "capsules": Row("Capsule layer", _layer(100, 1152, 10, 16, 8), (Against(ratio=3),), 200),
    "capsules-wide": Row("Capsule layer, wide", _layer(32, 2048, 43, 16, 8), (Against(ratio=2),)),
    "capsules-small": Row("Capsule layer, small", _layer(64, 288, 5, 12, 4), (Against(ratio=2),)),
}
