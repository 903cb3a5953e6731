import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.capsules import PrimaryMatrixCaps, SpreadLoss
from capsnet.capsules._em import PUBLISHED, QUICK, EMRouting
from tests.kernels import em_oracle


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


def pair_of(*shape, dim=4):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(*shape, dim)), rng.uniform(0.1, 1, shape)
    return [nd.array(array, dtype="float64") for array in arrays]


def ready(block):
    block.cast("float64")
    block.initialize()
    return block


def literal(block, poses, activations, constants=QUICK, **options):
    """Three iterations of the oracle, on a grid and with the block's parameters."""
    weight, *betas = (p.data().asnumpy() for p in (block.weight, block.beta_a, block.beta_u))
    weight = weight if weight.ndim == 6 else weight[None, None]
    sharpness = [constants.sharpness * (1 - 0.95**t) for t in (1, 2, 3)]
    options |= constants._asdict() | {"sharpness": sharpness}
    del options["beta_a"]
    return em_oracle.route(poses.asnumpy(), activations.asnumpy(), weight, *betas, **options)


def assert_all_close(got, wanted):
    for result, want in zip(got, wanted, strict=True):
        np.testing.assert_allclose(result.asnumpy(), want, 1e-8, 1e-12, False, strict=True)


@pytest.mark.parametrize("constants", [QUICK, PUBLISHED], ids=["quick", "published"])
def test_a_list_has_a_matrix_for_each_input(constants):
    block, u = ready(EMRouting(3, 4, 3, published=constants is PUBLISHED)), pair_of(2, 11)
    couplings = block.couplings(*u)
    assert block.weight.shape == (11, 3, 2, 2)
    grid, window = [each[:, None, None] for each in u], ((1, 1), (1, 1), (0, 0))
    wanted = literal(block, *grid, constants, window=window)
    assert_all_close([*block(*u), couplings], [each[:, 0, 0] for each in wanted])


@pytest.mark.parametrize("coordinates", [False, True])
def test_a_grid_shares_its_matrices_over_positions(coordinates):
    block, u = ready(EMRouting(3, 9, 3, coordinates=coordinates)), pair_of(2, 3, 4, 2, dim=9)
    got = [*block(*u), block.couplings(*u)]
    assert block.weight.shape == (2, 3, 3, 3)
    wanted = literal(block, *u, window=((3, 4), (1, 1), (0, 0)), coordinates=coordinates)
    assert_all_close(got, [each[:, 0, 0] for each in wanted])


def test_a_convolution_maps_a_grid_to_a_grid():
    window = {"kernel_size": (3, 2), "strides": (2, 1), "padding": (1, 0)}
    block, u = ready(EMRouting(3, 4, 3, **window)), pair_of(2, 5, 4, 2)
    with autograd.record():
        got = [*block(*u), block.couplings(*u)]
    assert got[2].shape == (2, 3, 3, 12, 3)
    assert got[2].asnumpy().sum() == pytest.approx(u[1].size)
    assert_all_close(got, literal(block, *u, window=window.values()))


def test_the_published_beta_starts_around_minus_1000():
    beta = ready(EMRouting(500, 4, 3, published=True)).beta_a.data().asnumpy()
    assert (beta.min(), beta.max()) == (-2000, 0)
    assert (beta.mean(), beta.std()) == pytest.approx((-1000, 480), rel=0.1)


def test_primary_capsules_are_linear_poses_and_sigmoid_activations():
    layer = ready(PrimaryMatrixCaps(3, 4, kernel_size=3, strides=2))
    x = nd.random.normal(shape=(2, 2, 7, 5), dtype="float64")
    poses, activations = layer(x)
    maps = layer.conv(x).asnumpy().transpose(0, 2, 3, 1)
    wanted = maps[..., :12].reshape(2, 3, 2, 3, 4), 1 / (1 + np.exp(-maps[..., 12:]))
    assert_all_close([poses, activations], wanted)


@pytest.mark.parametrize("iterations", [2, 3])
def test_three_stacked_layers_train_with_the_default_start(iterations):
    rng = np.random.default_rng(0)
    y = np.arange(24) % 3
    x = nd.array(rng.normal(size=(3, 4, 4, 4))[y] + 0.5 * rng.normal(size=(24, 4, 4, 4)))
    net = gluon.nn.Sequential()
    net.add(PrimaryMatrixCaps(4), EMRouting(6, 16, iterations, kernel_size=(2, 2)))
    net.add(EMRouting(8, 16, iterations), EMRouting(3, 16, iterations))
    net.initialize()
    primaries = net[0](x)  # held fixed, so that the routed layers do all the learning
    trainer = gluon.Trainer(net[1:].collect_params(), "adam", {"learning_rate": 0.02})
    for _ in range(40):
        with autograd.record():
            activations = net[3](*net[2](*net[1](*primaries)))[1]
            loss = SpreadLoss()(activations, nd.array(y))
        loss.backward()
        trainer.step(len(y))
    assert (activations.asnumpy().argmax(axis=1) == y).all()
    assert loss.asnumpy().mean() < 0.3


@pytest.mark.parametrize(
    ("options", "poses", "activations", "message"),
    [
        ({}, (2, 5, 9), (2, 5), "dim is 4 and the input's poses have 9"),
        ({}, (2, 5, 4), (2, 6), r"an activation for each pose, \(2, 5\)"),
        ({}, (2, 4), (2,), r"\(B, I, dim\) or \(B, H, W, types, dim\)"),
        ({"kernel_size": (2, 2)}, (2, 5, 4), (2, 5), r"shape \(B, H, W, types, dim\)"),
        ({"coordinates": True}, (2, 5, 4), (2, 5), r"shape \(B, H, W, types, dim\)"),
        ({"kernel_size": (3, 3)}, (2, 2, 4, 1, 4), (2, 2, 4, 1), "smaller window"),
        ({"in_capsules": 6}, (2, 5, 4), (2, 5), "matrices for 6 input capsules"),
    ],
)
def test_bad_inputs_are_refused(options, poses, activations, message):
    block = EMRouting(3, 4, 2, **options)
    block.initialize()
    with pytest.raises(ValueError, match=message):
        block(nd.ones(poses), nd.ones(activations))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EMRouting(3, 8, 2), "must be a square such as"),
        (lambda: EMRouting(3, 4, 0), "iterations must be an integer of 1 or more"),
        (lambda: PrimaryMatrixCaps(3, 0), "must be a square such as"),
        (lambda: PrimaryMatrixCaps(0), "types must be an integer of 1 or more"),
    ],
)
def test_bad_sizes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
