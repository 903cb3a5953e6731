"""The operators behind layers, as a part of the table in `ops`."""

from tools.mxnet_parity.harness import M, V, X

SIGNAL, IMAGE, VOLUME = (2, 2, 5), (1, 2, 3, 4), (2, 2, 3, 2, 2)
LENGTHS = [2, 1, 2]

OPERATORS = {
    "nd.Convolution(a, b, c, kernel=2, stride=2, dilate=2, pad=1, num_filter=3)": [
        SIGNAL,
        (3, 2, 2),
        V,
    ],
    "nd.Convolution(kernel=(2, 3), data=a, weight=b, pad=(0, 1), stride=(1, 2), num_filter=2, "
    "num_group=2, no_bias=True, layout='NCHW', name='fwd')": [IMAGE, (2, 1, 2, 3)],
    "nd.Convolution(a, b, c, (2, 1, 2), (2, 1, 1), (2, 1, 1), (1, 0, 0), 3)": [
        VOLUME,
        (3, 2, 2, 1, 2),
        V,
    ],
    "nd.Deconvolution(a, b, kernel=3, stride=2, pad=1, adj=1, num_filter=1)": [SIGNAL, (2, 1, 3)],
    "nd.Deconvolution(a, b, c, kernel=(2, 2), stride=(2, 1), pad=(1, 1), num_filter=2, "
    "num_group=2, no_bias=False)": [IMAGE, (2, 1, 2, 2), (2,)],
    "nd.UpSampling(a, scale=2, sample_type='nearest')": [(1, 2, 1, 2)],
    "nd.UpSampling(a, b, scale=2, sample_type='bilinear', num_filter=2)": [
        (1, 2, 1, 2),
        (2, 1, 4, 4),
    ],
    "nd.Pooling(a, kernel=2, stride=2, pooling_convention='full')": [SIGNAL],
    "nd.Pooling(a, kernel=3, pool_type='avg', stride=2, pad=1, count_include_pad=False)": [SIGNAL],
    "[nd.Pooling(a, (2, 3)), nd.Pooling(a, (2, 2), 'avg', stride=(2, 3), pad=(1, 1))]": [IMAGE],
    "nd.Pooling(a, kernel=(2, 1, 2), stride=(2, 1, 1), pooling_convention='full')": [VOLUME],
    "nd.Pooling(a, kernel=(2, 2, 1), pool_type='avg', stride=(2, 1, 1), pad=(1, 0, 0))": [VOLUME],
    "[nd.Pooling(a, global_pool=True), nd.Pooling(a, pool_type='avg', global_pool=True)]": [SIGNAL],
    "nd.FullyConnected(a, b, c, num_hidden=3)": [X, (3, 6), V],
    "nd.FullyConnected(a, b, num_hidden=1, no_bias=True, flatten=False)": [X, (1, 2)],
    "nd.Embedding(a, b, input_dim=3, output_dim=2)": [[[2, 0], [2, 9]], M],
    "nd.Dropout(a, p=0)": [V],
    **{
        f"nd.Activation(act_type='{name}', data=a)": [M]
        for name in ("relu", "sigmoid", "softrelu", "softsign", "tanh")
    },
    "nd.LeakyReLU(a)": [X],
    **{f"nd.LeakyReLU(a, act_type='{name}', slope=0.7)": [X] for name in ("elu", "gelu")},
    "nd.LeakyReLU(a, act_type='selu')": [[-2, -0.3, 0, 1.5]],  # MXNet's gradient is wrong below 0
    "nd.LeakyReLU(a, b, act_type='prelu') + nd.LeakyReLU(a, b[:1], act_type='prelu')": [X, V],
    "nd.BatchNorm(a, b, c, nd.zeros_like(b), nd.ones_like(b), fix_gamma=False)": [X, V, V],
    "nd.BatchNorm(a, b + 0, c, nd.zeros_like(b), nd.ones_like(b), axis=-1)": [X, (2,), (2,)],
    "nd.LayerNorm(a, b, c, axis=1)": [X, V, V],
    "nd.LayerNorm(a, b, c, eps=0.1)": [(2, 3), V, V],
    "nd.InstanceNorm(a, b, c)": [IMAGE, (2,), (2,)],
    **{f"nd.L2Normalization(a, mode='{mode}')": [X] for mode in ("instance", "channel", "spatial")},
    "nd.pad(a, 'constant', (0, 0, 0, 0, 1, 0, 0, 2), constant_value=3)": [(1, 1, 2, 2)],
    **{
        f"nd.pad(a, mode='{mode}', pad_width=(0, 0, 0, 0, 1, 0, 2, 1))": [(1, 1, 2, 3)]
        for mode in ("edge", "reflect")
    },
    "nd.Pad(a, 'edge', (0,) * 7 + (1,)) * a.pad('constant', (0,) * 7 + (1,))": [(1, 1, 1, 2)],
    "[nd.SequenceMask(a, b, True, -1), nd.SequenceMask(a)]": [X, LENGTHS],
    "nd.SequenceMask(a, b, use_sequence_length=True, axis=1)": [X, [0, 2]],
    "[nd.SequenceLast(a, b, True), nd.SequenceLast(a, b[:2], True, axis=1)]": [X, LENGTHS],
    "[nd.SequenceReverse(a, b, True), nd.SequenceReverse(a)]": [(3, 3, 1), LENGTHS],
}
