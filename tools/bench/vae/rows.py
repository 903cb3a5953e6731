"""The autoencoders' rows and their targets."""

from tools.bench.rows import EAGER, INSTALLED, Against, Row, Work

_CHOICES = {
    "torch": {"layout": ("channels_last", "channels_first")},
    "jax": {"conv": ("patches", "native")},
}


def _convolutional(title: str, *sizes: int) -> Row:
    comparisons = Against((EAGER,), ratio=1), Against((INSTALLED,)), Against()
    return Row(title, Work("vae", "conv_vae_step", sizes, _CHOICES), comparisons)


ROWS = {
    "vae": Row(
        "vae training step",
        Work("vae", "vae_step", (128, 400, 20)),
        (Against((INSTALLED,), 1, memory_share=1 / 3), Against(ratio=1 / 1.15, memory_share=1 / 3)),
    ),
    "conv-vae": _convolutional("conv-vae training step, grey", 128, 1, 28, 32, 20),
    "conv-vae-colour": _convolutional("conv-vae training step, colour", 128, 3, 32, 32, 64),
}
