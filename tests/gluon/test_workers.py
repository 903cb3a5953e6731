"""A loader's threads, and the randomness that must not depend on them."""

import threading

import numpy as np
import pytest

from capsnet import nd, random
from capsnet.gluon.data import DataLoader, SimpleDataset
from capsnet.gluon.data.vision import transforms
from tests.formats.samples import pixels

PATIENCE = 20


def rows(count, read):
    return SimpleDataset(range(count)).transform(lambda row: read(row) or row)


def wait_for_the_workers_to_end():
    for thread in threading.enumerate():
        if thread.name == "capsnet-loader":
            thread.join(PATIENCE)
            assert not thread.is_alive()


def test_workers_change_no_batch():
    crop, jitter = transforms.RandomResizedCrop(3), transforms.RandomColorJitter(0.5, hue=0.2)
    dataset = SimpleDataset(nd.array(pixels(7, 6, 5, 3))).transform(
        lambda x: jitter(crop(x)) + nd.random.normal()
    )

    def two_passes(seed, **options):
        random.seed(seed)
        options |= {"batchify_fn": lambda samples: nd.stack(*samples) + nd.random.normal()}
        loader = DataLoader(dataset, 2, True, last_batch="rollover", **options)
        return [(x + nd.random.normal()).asnumpy().tolist() for _ in range(2) for x in loader]

    wanted = two_passes(0)
    assert two_passes(0, num_workers=3) == two_passes(0, num_workers=1, prefetch=0) == wanted
    assert two_passes(1) != wanted


@pytest.mark.parametrize("index", [int, str])
def test_each_reading_of_a_row_draws_anew(index):
    dataset = SimpleDataset({index(0): 0, index(1): 1}).transform(lambda _: nd.random.uniform())
    random.seed(0)
    loader = DataLoader(dataset, 2, sampler=[index(0), index(1), index(0)])
    assert len({float(x) for _ in range(2) for batch in loader for x in batch}) == 6


def test_a_rows_draws_depend_on_neither_its_place_nor_the_batch_size():
    def draws(batch_size, order):
        random.seed(0)
        dataset = SimpleDataset(range(3)).transform(lambda _: nd.random.uniform())
        return np.concatenate(list(DataLoader(dataset, batch_size, sampler=order))).tolist()

    assert draws(3, [0, 1, 2]) == draws(2, [2, 1, 0])[::-1]


def test_workers_run_side_by_side():
    meeting = threading.Barrier(3, timeout=PATIENCE)
    dataset = rows(6, lambda _: meeting.wait() * 0)
    assert [int(x) for x in DataLoader(dataset, 1, num_workers=3)] == list(range(6))
    wait_for_the_workers_to_end()


@pytest.mark.parametrize(("prefetch", "ahead"), [(None, 2), (5, 5)])
def test_workers_load_so_far_ahead_of_a_loop_that_waits(prefetch, ahead):
    read, asked = [threading.Event() for _ in range(9)], []
    sampler = (asked.append(row) or row for row in range(9))
    dataset = rows(9, lambda row: read[row].set())
    for _ in DataLoader(dataset, 1, sampler=sampler, num_workers=1, prefetch=prefetch):
        assert read[ahead].wait(PATIENCE)
        assert asked == list(range(ahead + 1))
        break


@pytest.mark.parametrize("error", [KeyError, TimeoutError, SystemExit])
def test_a_workers_exception_comes_in_its_turn(error):
    def read(row):
        if row == 2:
            raise error("row two")

    batches = iter(DataLoader(rows(9, read), 1, num_workers=2))
    assert [int(next(batches)), int(next(batches))] == [0, 1]
    with pytest.raises(error, match="row two") as caught:
        next(batches)
    assert caught.traceback[-1].name == "read"
    wait_for_the_workers_to_end()


def test_workers_stop_within_their_batch_when_the_loop_is_left():
    seen, reached, left = [], threading.Event(), threading.Event()

    def read(row):
        seen.append(row)
        if row == 3:
            reached.set()
            left.wait(PATIENCE)

    for _ in DataLoader(rows(30, read), 3, num_workers=1):
        assert reached.wait(PATIENCE)
        break
    left.set()
    wait_for_the_workers_to_end()
    assert seen == [0, 1, 2, 3]


def test_a_worker_that_hangs_times_out():
    released = threading.Event()
    loader = DataLoader(rows(2, lambda _: released.wait(PATIENCE)), 1, num_workers=1, timeout=0.01)
    with pytest.raises(TimeoutError, match=r"0\.01 s.*num_workers=0"):
        list(loader)
    released.set()
    wait_for_the_workers_to_end()
