"""Data sets, loaders, iterators, and what is done to pictures."""

import itertools
from functools import partial

import numpy as np

from tools.mxnet_parity.harness import Positive, differentiate, draw, evaluate


def batches(mx):
    data = mx.gluon.data
    dataset = data.ArrayDataset(np.arange(10, dtype="uint8").reshape(5, 2), mx.nd.arange(5))
    results = []
    for last_batch in ("keep", "discard", "rollover"):
        loader = data.DataLoader(dataset, 3, last_batch=last_batch)
        for _ in range(2):
            results += [len(loader), *(labels for _, labels in loader)]
    halved = dataset.transform_first(lambda x: x / 2)
    return [*results, *next(iter(loader)), *next(iter(data.DataLoader(halved, 2)))]


def subsets(mx):
    data = mx.gluon.data
    whole = data.dataset.SimpleDataset(list(range(10, 21)))
    parts = [
        *(whole.shard(4, index) for index in range(4)),
        *(whole.take(count) for count in (0, 3, 99, None)),
        whole.filter(lambda n: n % 3).shard(2, 1).transform(lambda n: -n).take(2),
        whole.sample(data.sampler.SequentialSampler(2, 5)),
    ]
    return [[part[i] for i in range(len(part))] for part in parts]


def samplers(mx):
    data = mx.gluon.data
    dataset = data.SimpleDataset([(n, n / 2, np.float32(n), mx.nd.full(2, n)) for n in range(7)])
    odd = data.FilterSampler(lambda sample: sample[0] % 2, dataset)
    rolling = data.BatchSampler(data.SequentialSampler(5, 2), 3, "rollover")
    loaders = [
        data.DataLoader(dataset, 2, sampler=odd),
        data.DataLoader(dataset, batch_sampler=[[6, 0], [3]], num_workers=2, thread_pool=True),
        *[data.dataloader.DataLoader(dataset, batch_sampler=rolling)] * 3,
    ]
    return [x for loader in loaders for x in (len(loader), *itertools.chain(*loader))]


def array_iterator(last_batch_handle, mx):
    results = []
    for rows, batch_size in [(5, 3), (4, 2)] + [(2, 5)] * (last_batch_handle == "pad"):
        x, y = np.arange(rows), mx.nd.arange(rows, dtype="int32")
        iterator = mx.io.NDArrayIter(x, y, batch_size, last_batch_handle=last_batch_handle)
        for rewind in (iterator.reset, iterator.reset, iterator.reset, iterator.hard_reset):
            rewind()
            for batch in iterator:
                results += [*batch.data, *batch.label, batch.pad, batch.index]
    return results


def iterator_descriptions(mx):
    x, y = np.ones((4, 2, 3)), mx.nd.ones(4, dtype="uint8")
    results = []
    for arguments in [(x, y), ([x, y], None), ({"b": x, "a": y}, [y]), (y, y, 2, True)]:
        iterator = mx.io.NDArrayIter(*arguments)
        for each in iterator.provide_data + iterator.provide_label:
            name, shape = each
            results.append(f"{name} {shape} {np.dtype(each.dtype)} {each.layout}")
        kinds = mx.io.DataIter, mx.io.MXDataIter
        results += [[isinstance(iterator, kind) for kind in kinds], len(iterator.next().label)]
    return results


# A 3 by 2 RGB picture.
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000030000000208020000001216f14d000000184944415478da63"
    "64e093d1d2d2d2d2d262aceb990561010020ca03c9210fe3e10000000049454e44ae426082"
)


def decoding(mx):
    as_array = mx.nd.array(np.frombuffer(PNG, "uint8"), dtype="uint8")
    return [mx.image.imdecode(PNG), mx.image.imdecode(as_array, to_rgb=False)]


def resizing(interp, mx):
    """Larger, smaller, both at once, halved and one pixel; uint8 is within 1 of the rounded."""
    pixels = np.rint(255 * np.random.RandomState(0).rand(6, 8, 1))
    results = []
    for w, h in [(11, 7), (3, 5), (5, 9), (13, 2), (4, 3), (1, 1)]:
        exact, coarse = (
            mx.image.imresize(mx.nd.array(pixels, dtype=dtype), w, h, interp=interp)
            for dtype in ("float32", "uint8")
        )
        error = np.abs(coarse.asnumpy() - np.rint(exact.asnumpy().clip(0, 255))).max()
        results += [1 + exact / 255, np.dtype(coarse.dtype).name, bool(error <= 1)]
    return results


def normalising(mx):
    x = mx.nd.array(draw((2, 3, 1, 2), 0))
    x.attach_grad()
    normalize = mx.gluon.data.vision.transforms.Normalize((0.1, 0.2, 0.3), (2, 3, 4))
    return differentiate(mx, lambda: [normalize(x)], [x])


# `a` is a colour picture (H, W, C), `b` a grey one of bytes, and `c` a batch (N, C, H, W).
PICTURES = [
    "[image.resize_short(a, 3), image.resize_short(a.swapaxes(0, 1), 2, 9)]",
    "[image.resize_short(a[:2, :3], 3, 9), image.fixed_crop(a, 0, 0, 2, 4, (3, 2), 9)]",
    "[image.fixed_crop(b, 1, 2, 3, 2), image.fixed_crop(a, 1, 2, 3, 2, (2, 3))]",
    "[x for s in [(3, 2), (2, 6), (9, 2)] for x, _ in [image.center_crop(a, s)]]",
    "[list(image.center_crop(b, s)[1]) for s in [(3, 2), (2, 6), (9, 2), (20, 9)]]",
    "list(image.random_crop(b, (7, 4))[0])",
    "image.color_normalize(a, nd.array([1, 2, 3]), nd.array([4, 5, 6])) + a",
    "image.imrotate(c, nd.array([30, -100]))",
    "[T.ToTensor()(a), T.ToTensor()(b), T.ToTensor()(c), T.Cast()(b), T.Cast('int32')(a * 9)]",
    "T.Compose([T.CenterCrop(3), T.ToTensor(), T.Normalize(0.13, 0.31)])(b)",
    "[T.Resize(3)(a), T.Resize((2, 3), True, 2)(a), T.Resize(3, True)(a), T.Resize(2)(c)]",
    "[T.CropResize(1, 0, 3, 2)(b), T.CropResize(0, 1, 3, 2, (2, 3), 1)(nd.stack(a, -a))]",
    "T.RandomResizedCrop((3, 2), (2, 3))(a)",
    "[T.Rotate(40)(c[0]), T.Rotate(-20, zoom_in=True)(c), T.Rotate(110, zoom_out=True)(c)]",
    "[T.RandomApply(T.Cast(), p)(b) for p in (0, 1)]",
]


def picture_case(expression, mx):
    a, c = mx.nd.array(draw(Positive((4, 7, 3)), 0)), mx.nd.array(draw(Positive((2, 1, 3, 5)), 1))
    b = mx.nd.array(np.arange(28).reshape(4, 7, 1) * 9, dtype="uint8")
    transforms = mx.gluon.data.vision.transforms
    return evaluate(expression, (a, b, c), nd=mx.nd, image=mx.image, T=transforms)


HOST_ONLY = {
    **{
        case.__name__: case
        for case in (subsets, samplers, normalising, iterator_descriptions, decoding)
    },
    **{f"NDArrayIter {h}": partial(array_iterator, h) for h in ("pad", "discard", "roll_over")},
    **{f"imresize {interp}": partial(resizing, interp) for interp in range(5)},
    **{expression: partial(picture_case, expression) for expression in PICTURES},
}
CASES = {"batches": batches, **HOST_ONLY}
