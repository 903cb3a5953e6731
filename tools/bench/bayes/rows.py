"""The Bayesian rows and their targets."""

from tools.bench.rows import COMPILED, EAGER, INSTALLED, JAX, Against, Row, Work


def _relu_moments(width: int, ratio: float) -> Row:
    approximation = Work("bayes", "approximate_relu_moments", (256, width))
    comparisons = (
        Against(ratio=ratio, work=approximation, note="the paper's approximation"),
        Against(note="our formula"),
    )
    work = Work("bayes", "relu_moments", (256, width))
    return Row("Full-covariance ReLU moments", work, comparisons, 200)


_THREADS = {"threads": ("one thread", "all threads")}
_LAYOUT = {"layout": ("channels_last", "channels_first")}

ROWS = {
    "relu-moments": _relu_moments(50, 1.2),
    "relu-moments-wide": _relu_moments(128, 2),
    "dvi": Row(
        "dvi training step",
        Work("bayes", "dvi_step", (64, 6, 50), {"torch": _THREADS}),
        (Against((EAGER,), ratio=1.5), Against((COMPILED,)), Against((JAX,))),
    ),
    "dvi-cnn": Row(
        "dvi-cnn training step",
        Work("bayes", "dvi_cnn_step", (64, 16), {"torch": _LAYOUT}),
        (Against((INSTALLED,)), Against((EAGER, COMPILED))),
    ),
}
