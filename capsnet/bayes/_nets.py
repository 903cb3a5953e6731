"""What is done to all the Bayesian layers of a net at once."""

from capsnet import gluon
from capsnet.bayes._likelihood import Likelihood
from capsnet.bayes._linear import Linear
from capsnet.bayes._weights import Weights, total_kl
from capsnet.nd import NDArray


def _layers_of(block: gluon.Block) -> list[Linear]:
    if not isinstance(block, gluon.Block):
        raise TypeError(f"expected a Block, got {type(block).__name__}")
    if layers := [each for _, each in block._tree() if isinstance(each, Linear)]:
        return layers
    raise ValueError(
        f"expected a block with a bayes.Dense or a bayes.Conv2D, got a {type(block).__name__} "
        "with neither"
    )


def tensors_of(block: gluon.Block) -> list[Weights]:
    """Each tensor of Gaussian weights once, however many layers share it."""
    found = {tensor.mean: tensor for layer in _layers_of(block) for tensor in layer._tensors}
    return list(found.values())


def kl(block: gluon.Block) -> NDArray:
    """KL(posterior ‖ prior) in nats, summed over all Gaussian weights in `block`: shape `(1,)`."""
    return total_kl(tensors_of(block))


def posterior_to_prior(block: gluon.Block) -> None:
    """Make each weight's present posterior its prior, so that the next task builds on this one.

    The new prior replaces the layer's own, and is saved and loaded with its parameters.
    """
    for tensor in tensors_of(block):
        tensor.posterior_to_prior()


def start_from(block: gluon.Block, trained: gluon.Block) -> None:
    """Copy an ordinary net's weights to the means of `block`, an initialised Bayesian one.

    Parameters are paired in the order in which their layers were added, and ordinary layers of
    `block` get theirs too. Variances and a likelihood's noise stay. If the nets do not match,
    nothing changes.
    """
    others = {each for tensor in tensors_of(block) for each in (tensor.log_std, tensor.stored)}
    likelihoods = [each for _, each in block._tree() if isinstance(each, Likelihood)]
    others |= {each for likelihood in likelihoods for each in likelihood.params.values()}
    targets = [each for each in block.collect_params().values() if each not in others]
    sources = [each.data() for each in trained.collect_params().values()]
    if len(targets) != len(sources) or not all(
        target._accepts(source.shape) for target, source in zip(targets, sources, strict=True)
    ):
        raise ValueError(
            f"expected a trained net with parameters of shapes {[each.shape for each in targets]} "
            f"(0 is any size), got {[each.shape for each in sources]}"
        )
    for target, source in zip(targets, sources, strict=True):
        target.set_data(source)
    for layer in _layers_of(block):
        layer._settle(layer.weight_mean.shape[1])
