"""The operators that the random layers leave out. Each case adds to a model, and returns its outputs."""

import numpy as np

from tests.oracle import random_array
from tests.tflite_model import Model

F32, I32 = "float32", "int32"


def real(m, *shape):
    return m.input(shape, F32)


def weights(m, *shape):
    return m.constant(np.float32(m.rng.normal(0, 0.4, shape)))


def positive(m, *shape):
    x = real(m, *shape)
    return m.op("ADD", [m.op("ABS", [x], m.like(x)), np.float32(0.1)], m.like(x))


def float_unary(m):
    names = "ABS COS EXP FLOOR GELU HARD_SWISH LOGISTIC LOG_SOFTMAX L2_NORMALIZATION NEG RELU RELU6"
    names += " RELU_N1_TO_1 RELU_0_TO_1 SIGN SIN SQUARE TANH ZEROS_LIKE"
    x, above_zero = real(m, 2, 3, 5, 7), positive(m, 3, 11)
    return [
        *[m.op(name, [x], m.like(x)) for name in names.split()],
        *[m.op(name, [above_zero], m.like(above_zero)) for name in ("LOG", "RSQRT", "SQRT")],
        m.op("GELU", [x], m.like(x), approximate=True),
        m.op("LEAKY_RELU", [x], m.like(x), alpha=0.2),
        m.op("SOFTMAX", [x], m.like(x), beta=0.7),
        m.op("FAKE_QUANT", [x], m.like(x), min=-1.1, max=1.7, num_bits=4),
        # With a smaller radius the reference kernel, unlike TensorFlow, leaves out the last neighbour.
        m.op("LOCAL_RESPONSE_NORMALIZATION", [x], m.like(x), radius=7, bias=1.0, alpha=0.3, beta=0.75),
        m.op("CAST", [x], m.like(x, dtype=I32)),
    ]


def only_in_tflite_micro(m):
    x = real(m, 2, 3, 4)
    return [
        *[m.op(name, [x], m.like(x)) for name in ("CEIL", "ELU", "ROUND")],
        m.op("CUMSUM", [x, 1], m.like(x), exclusive=True, reverse=True),
    ]


def float_binary(m):
    names = "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE"
    a, b = real(m, 2, 3, 5), real(m, 3, 1)
    return [
        *[m.op(name, [a, b], m.like(a)) for name in names.split()],
        *[m.op(name, [a, b], m.like(a, dtype="bool")) for name in ("LESS", "GREATER_EQUAL", "NOT_EQUAL")],
        m.op("ADD_N", [a, a, real(m, 2, 3, 5)], m.like(a)),
        m.op("ATAN2", [a, real(m, 2, 3, 5)], m.like(a)),
        m.op("POW", [positive(m, 2, 3, 5), b], m.like(a)),
        m.op("POW", [a, np.float32(3)], m.like(a)),
        m.op("SELECT", [m.input([2], "bool"), a, real(m, 2, 3, 5)], m.like(a)),
    ]


def plain_integers(m):
    a, b = m.input([4, 6], I32), m.constant([[3, -7, 1, 12, -2, 5]] * 4)
    flags = m.input([4, 6], "bool")
    return [
        *[
            m.op(name, [a, b], m.like(a))
            for name in ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR"]
        ],
        *[m.op(name, [a], m.like(a)) for name in ("NEG", "SIGN", "ABS")],
        m.op("RIGHT_SHIFT", [a, [[0, 1, 2, 3, 40, -1]] * 4], m.like(a)),
        m.op("LOGICAL_NOT", [flags], m.like(flags)),
        *[m.op(name, [flags, [1]], m.like(flags, [4])) for name in ("REDUCE_ANY", "REDUCE_ALL")],
        m.op("RANK", [a], m.like(a, [])),
        m.op("SHAPE", [a], m.like(a, [2]), out_type="INT32"),
        m.op("RANGE", [2, 11, 3], m.like(a, [3])),
        m.op("BROADCAST_ARGS", [[4, 1], [3, 1, 6]], m.like(a, [3])),
    ]


def float_linear(m):
    x = real(m, 2, 7, 6, 4)
    same = {"stride_h": 2, "stride_w": 1, "fused_activation_function": "RELU6"}
    pool = same | {"filter_height": 3, "filter_width": 2}
    half = m.op("DEQUANTIZE", [np.float16(m.rng.normal(0, 1, (5, 4)))], m.tensor([5, 4], F32))
    return [
        m.op("CONV_2D", [x, weights(m, 6, 3, 2, 2), weights(m, 6)], m.like(x, [2, 4, 6, 6]), **same),
        m.op(
            "DEPTHWISE_CONV_2D",
            [x, weights(m, 1, 3, 3, 8), weights(m, 8)],
            m.like(x, [2, 4, 6, 8]),
            **same,
            depth_multiplier=2,
        ),
        m.op("TRANSPOSE_CONV", [[2, 14, 6, 3], weights(m, 3, 3, 3, 4), x], m.like(x, [2, 14, 6, 3]), **same),
        *[m.op(f"{kind}_POOL_2D", [x], m.like(x, [2, 4, 6, 4]), **pool) for kind in ("AVERAGE", "MAX", "L2")],
        m.op("FULLY_CONNECTED", [x, half, weights(m, 5)], m.like(x, [84, 5])),
        m.op("FULLY_CONNECTED", [x, real(m, 5, 8), None], m.like(x, [42, 5])),
        m.op("BATCH_MATMUL", [x, real(m, 7, 3, 4)], m.like(x, [2, 7, 6, 3]), adj_y=True),
        m.op(
            "CONV_3D",
            [real(m, 1, 5, 4, 4, 2), weights(m, 3, 2, 3, 2, 3), weights(m, 3)],
            m.like(x, [1, 3, 2, 4, 3]),
            **same,
            stride_d=2,
        ),
    ]


def rarer_operators(m):
    def state():
        return m.tensor([2, 5], F32, variable=True)

    def rnn():
        return [weights(m, 5, 4), weights(m, 5, 5), weights(m, 5), state()]

    def gates():
        return [
            *[weights(m, 5, size) for size in [4] * 4 + [5] * 4],
            *[None] * 3,
            *[weights(m, 5) for _ in range(4)],
            None,
            None,
        ]

    x, tanh = real(m, 2, 3, 4), {"fused_activation_function": "TANH", "time_major": False}
    lstms = [real(m, 3, 2, 4), *gates(), *gates(), *[state() for _ in range(4)], *[None] * 9]
    volume = [[1, 6, 4, 6, 3], weights(m, 3, 2, 3, 3, 2), real(m, 1, 3, 4, 3, 2), weights(m, 3)]
    return [
        *m.op(
            "BIDIRECTIONAL_SEQUENCE_RNN",
            [x, *rnn(), *rnn(), None, None, None],
            [m.like(x, [2, 3, 5]) for _ in "fb"],
            **tanh,
        ),
        m.op(
            "BIDIRECTIONAL_SEQUENCE_LSTM",
            lstms,
            m.like(x, [3, 2, 10]),
            merge_outputs=True,
            **tanh | {"time_major": True},
        ),
        m.op("CONV_3D_TRANSPOSE", volume, m.like(x, [1, 6, 4, 6, 3]), stride_d=2, stride_h=1, stride_w=2),
        m.op("BUCKETIZE", [x], m.like(x, dtype=I32), boundaries=[-1.0, 0.0, 0.5]),
        m.op("BITCAST", [m.input([5], "int8")], m.tensor([5], "uint8")),
    ]


def growing_loop(m):
    """As Keras converts a GRU: each step puts its row between two slices that the counter sizes."""

    def varying(graph):
        rows = graph.tensor([1, 3], F32)
        graph.graph.tensors[rows.index].shapeSignature = [-1, 3]
        return rows

    condition, body = Model(m), Model(m)
    step, _ = condition.input([1], I32), real(condition, 4, 3)
    condition.returns([condition.op("LESS", [step, 3], condition.tensor([1], "bool"))])
    step, rows = body.input([1], I32), real(body, 4, 3)
    after = body.op("ADD", [step, 1], body.like(step))
    size, rest = (
        body.op("CONCATENATION", parts, body.tensor([2], I32)) for parts in ([step, [3]], [after, [0]])
    )
    row = body.op("SIN", [body.op("GATHER", [rows, after], body.like(rows, [1, 3]))], body.like(rows, [1, 3]))
    parts = [
        body.op("SLICE", [rows, [0, 0], size], varying(body)),
        row,
        body.op("SLICE", [rows, rest, [-1, -1]], varying(body)),
    ]
    body.returns([after, body.op("CONCATENATION", parts, body.like(rows))])
    x = real(m, 4, 3)
    return m.op(
        "WHILE",
        [[0], x],
        [m.tensor([1], I32), m.like(x)],
        cond_subgraph_index=condition.index,
        body_subgraph_index=body.index,
    )


def float_reductions(m):
    x, rows = real(m, 2, 3, 4), real(m, 5, 2)
    unsorted = [f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")]
    return [
        *[
            m.op(name, [x, [0, -1]], m.like(x, [3]))
            for name in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]
        ],
        *[
            m.op(name, [x, 1], m.tensor([2, 4], "int64"), output_type="INT64")
            for name in ("ARG_MAX", "ARG_MIN")
        ],
        *[m.op(name, [rows, [2, 0, -1, 2, 0], 4], m.like(x, [4, 2])) for name in unsorted],
    ]


def shapes_and_slices(m):
    x = real(m, 4, 5, 6)
    masks = {"ellipsis_mask": 2, "new_axis_mask": 4, "shrink_axis_mask": 1, "end_mask": 8}
    begin = m.op("FLOOR_MOD", [m.input([3], I32), 3], m.tensor([3], I32))
    return [
        m.op("STRIDED_SLICE", [x, [-1, 0, 0, 4], [0, 0, 0, 0], [1, 1, 1, -2]], m.like(x, [5, 1, 3]), **masks),
        m.op("STRIDED_SLICE", [x, [1, 2, 0], [2, 2, 5], [1, 1, 2]], m.like(x, [2, 2, 3]), offset=True),
        m.op("SLICE", [x, [1, 0, 2], [2, -1, 3]], m.like(x, [2, 5, 3])),
        m.op("SLICE", [x, begin, [2, 2, 3]], m.like(x, [2, 2, 3])),
        m.op("DYNAMIC_UPDATE_SLICE", [x, real(m, 3, 5, 2), begin], m.like(x)),
        *m.op("SPLIT", [2, x], [m.like(x, [4, 5, 3]) for _ in range(2)], num_splits=2),
        *m.op("UNPACK", [x], [m.like(x, [5, 6]) for _ in range(4)], num=4, axis=0),
        m.op("PACK", [x, real(m, 4, 5, 6)], m.like(x, [4, 2, 5, 6]), values_count=2, axis=1),
        m.op("SQUEEZE", [m.op("EXPAND_DIMS", [x, 1], m.like(x, [4, 1, 5, 6]))], m.like(x)),
        m.op("TILE", [x, [2, 1, 3]], m.like(x, [8, 5, 18])),
        m.op("FILL", [[2, 3], real(m)], m.like(x, [2, 3])),
        m.op("PADV2", [x, [[1, 0], [0, 0], [2, 1]], real(m)], m.like(x, [5, 5, 9])),
    ]


def selections(m):
    x = real(m, 4, 5, 6)
    indices = m.op("FLOOR_MOD", [m.input([4, 2], I32), 4], m.tensor([4, 2], I32))
    return [
        m.op("GATHER", [x, indices], m.like(x, [4, 5, 2]), axis=2, batch_dims=1),
        m.op("GATHER", [x, indices], m.like(x, [4, 4, 2, 6]), axis=1),
        m.op("GATHER_ND", [x, indices], m.like(x, [4, 6])),
        m.op("EMBEDDING_LOOKUP", [[3, 0], x], m.like(x, [2, 5, 6])),
        m.op("SCATTER_ND", [indices, real(m, 4, 3), [4, 4, 3]], m.like(x, [4, 4, 3])),
        m.op("SPARSE_TO_DENSE", [[[0, 1], [2, 0]], [3, 2], real(m, 2), real(m)], m.like(x, [3, 2])),
        m.op("ONE_HOT", [indices, 3, np.float32(2), np.float32(-1)], m.like(x, [4, 3, 2]), axis=1),
        m.op("MATRIX_DIAG", [x], m.like(x, [4, 5, 6, 6])),
        m.op("MATRIX_SET_DIAG", [x, real(m, 4, 5)], m.like(x)),
        m.op("REVERSE_SEQUENCE", [x, [4, 1, 0, 3, 2]], m.like(x), seq_dim=0, batch_dim=1),
    ]


def every_value(m, dtype, scale, zero_point=0):
    """An input, to which the tests give each of its type's values."""
    return m.input(
        [1, 256 ** np.dtype(dtype).itemsize // 16, 16], dtype, scale, zero_point, name=f"all{len(m.inputs)}"
    )


def curves16(m):
    operands = [every_value(m, "int16", scale) for scale in (2**-12, 2**-11, 2**-15, 1.7e-4, 3e-3)]
    return [
        *[m.op(name, [x], m.like(x, scale=2**-15)) for x in operands for name in ("TANH", "LOGISTIC")],
        *[m.op("LEAKY_RELU", [x], m.like(x, scale=2e-4), alpha=-0.3) for x in operands[2:4]],
    ]


def tabulated(m):
    x, wide = every_value(m, "int8", 0.013, 5), every_value(m, "int16", 1e-4)
    return [
        *[m.op(name, [x], m.like(x, scale=0.01)) for name in ("EXP", "GELU", "RELU_N1_TO_1", "RELU_0_TO_1")],
        m.op("GELU", [x], m.like(x), approximate=True),
        m.op("EXP", [wide], m.like(wide, scale=7e-4)),
    ]


def near_ties(m, dtype):
    """Scales that put results next to a half, where it shows whether a factor was worked out in float."""
    zero = 128 * (dtype == "uint8")
    outputs = []
    for _ in range(8):
        a, b = np.float32(m.rng.uniform(0.01, 0.03, 2))
        x = m.input([1, 16, 16, 1], dtype, a, zero, name=f"all{len(m.inputs)}")
        one = m.constant(np.full([1, 1, 1, 1], zero + 1, dtype), b, zero)
        weights = m.constant(np.full([1, 1, 1, 1], zero + 1, "uint8" if zero else "int8"), b, zero)
        bias = m.constant(np.zeros(1, np.int32), a * b)
        ratio = (m.between(1, 4) + 0.5) / m.pick(1, 3, 5)

        def result(scale, x=x, ratio=ratio):
            return m.like(x, scale=np.float32(scale / ratio))

        nothing = m.constant(np.full([1], zero, dtype), b, zero)
        outputs += [
            *[m.op(name, [x], result(a)) for name in ["RELU", "QUANTIZE", *["ABS"] * (not zero)]],
            *[m.op(name, [x, nothing], result(a), pot_scale_int16=False) for name in ("ADD", "SUB")],
            m.op("LEAKY_RELU", [x], result(a), alpha=0.6),
            m.op("PRELU", [x, weights], result(m.pick(a, a * b))),
            m.op("MUL", [x, one], result(a * b)),
            m.op("CONV_2D", [x, weights, bias], result(a * b), stride_h=1, stride_w=1),
            m.op(
                "FULLY_CONNECTED",
                [x, m.constant(np.full([1, 1], zero + 1, weights.dtype), b, zero), bias],
                result(a * b),
                keep_num_dims=True,
            ),
        ]
        if not zero:
            outputs += [
                m.op("BATCH_MATMUL", [x, one], result(a * b)),
                m.op("SUM", [x, [3]], result(a), keep_dims=True),
            ]
    return outputs


def near_ties_int8(m):
    return near_ties(m, "int8")


def near_ties_uint8(m):
    return near_ties(m, "uint8")


def near_ties_int16(m):
    return near_ties(m, "int16")


def softmax_extremes(m):
    cases = [(400, 2, 0.0146), (400, 2, 0.3), (50, 1, 0.1), (3, 1001, 0.12), (400, 3, 1.0), (200, 4, 1e-4)]
    operands = [m.input([rows, depth], "int8", scale, 7) for rows, depth, scale in cases]
    results = [("int8", 2**-8, -128), ("int16", 2**-16, -32768)]
    return [
        m.op("SOFTMAX", [x], m.tensor(x.shape, *result), beta=1.0) for x in operands for result in results
    ]


def beyond_the_npus_limits(m):
    def small(*shape, dtype="int8"):
        return m.input(shape, dtype, 0.05, 3 * (dtype == "int8"))

    def weighted(name, x, shape, result, **options):
        axis = 3 * (name == "DEPTHWISE_CONV_2D")
        filters, bias, scale = m.weights(x, shape, axis, np.prod(shape) // shape[axis])
        return m.op(name, [x, filters, bias], m.like(x, result, scale=scale), **options)

    long, image, row = small(1, 1, 70_000, 2), small(1, 300, 290, 2), small(2, 70_000)
    deep, wide = small(1, 3, 5, 700), small(1, 90, 60, 3, dtype="int16")
    unit = {"stride_h": 1, "stride_w": 1}
    pool = {"filter_height": 280, "filter_width": 270, "stride_h": 100, "stride_w": 130}
    return [
        m.op("ADD", [long, long], m.like(long, scale=0.08)),
        m.op("MEAN", [image, [1, 2]], m.like(image, [1, 2], scale=4e-4, zero_point=0)),
        m.op("MEAN", [row, [1]], m.like(row, [2], scale=4e-3)),
        m.op("SUM", [wide, [1, 2]], m.like(wide, [1, 3], scale=5.0)),
        m.op("REDUCE_MAX", [deep, [3]], m.like(deep, [1, 3, 5])),
        *[m.op("ARG_MAX", [x, 3], m.tensor(x.shape[:3], I32), output_type="INT32") for x in (deep, long)],
        *[
            m.op(f"{kind}_POOL_2D", [image], m.like(image, [1, 3, 3, 2]), **pool)
            for kind in ("AVERAGE", "MAX")
        ],
        m.op(
            "SOFTMAX", [m.input([2, 3000], "int8", 0.2)], m.tensor([2, 3000], "int8", 2**-8, -128), beta=1.0
        ),
        weighted("FULLY_CONNECTED", row, [3, 70_000], [2, 3]),
        weighted("CONV_2D", long, [2, 1, 3, 2], [1, 1, 70_000, 2], **unit),
        weighted("CONV_2D", image, [2, 70, 66, 2], [1, 8, 5, 2], stride_h=40, stride_w=70),
        weighted(
            "CONV_2D", wide, [2, 3, 3, 3], [1, 90, 60, 2], dilation_h_factor=40, dilation_w_factor=9, **unit
        ),
        weighted(
            "DEPTHWISE_CONV_2D",
            image,
            [1, 290, 1, 2],
            [1, 43, 58, 2],
            stride_h=7,
            stride_w=5,
            depth_multiplier=1,
        ),
    ]


def lstm(m, name, x, shape, make, state_types, skip=(), **options):
    """`make` gives the operand of an index and a shape."""
    batch, units, depth = shape
    width = 3 if 16 not in skip else units
    shapes = [(units, depth)] * 4 + [(units, width)] * 4 + [(units,)] * 7 + [(width, units), (width,)]
    operands = [None if index in skip else make(index, size) for index, size in enumerate(shapes, 1)]
    hidden = m.tensor([batch, width], *state_types[0], variable=True)
    cell = m.tensor([batch, units], *state_types[1], variable=True)
    norms = [None if index in skip else make(index, (units,)) for index in range(20, 24)]
    y = m.like(hidden, [*x.shape[:-1], width])
    return m.op(name, [x, *operands, hidden, cell, *norms], y, fused_activation_function="TANH", **options)


PLAIN_LSTM = (9, 10, 11, 16, 17, 20, 21, 22, 23)


def integer_lstms(m):
    outputs = []
    for dtype, cell_scale, time_major, clip in [
        ("int8", 2**-11, False, 0),
        ("int8", 2**-15, True, 0.6),
        ("int16", 2**-12, False, 5),
    ]:
        step, zero_point = 2 / 256 ** np.dtype(dtype).itemsize, 5 * (dtype == "int8")

        def make(index, shape, dtype=dtype, step=step):
            if index < 12:
                return m.constant(random_array(m.rng, shape, "int8"), m.rng.uniform(0.002, 0.006))
            return m.constant(
                (np.int32 if dtype == "int8" else np.int64)(m.rng.normal(0, 100 / step, shape)), step / 256
            )

        x = m.input([3, 2, 9] if time_major else [2, 3, 9], dtype, 2 * step, -zero_point)
        states = [(dtype, step, zero_point), ("int16", cell_scale)]
        outputs.append(
            lstm(
                m,
                "UNIDIRECTIONAL_SEQUENCE_LSTM",
                x,
                (2, 20, 9),
                make,
                states,
                PLAIN_LSTM,
                time_major=time_major,
                cell_clip=clip,
            )
        )
    return outputs


def float_recurrences(m):
    def make(_, shape):
        return weights(m, *shape)

    def state(*shape):
        return m.tensor(shape, F32, variable=True)

    sequence, states = real(m, 2, 3, 4), [(F32,), (F32,)]
    rnn = [weights(m, 5, 4), weights(m, 5, 5), weights(m, 5)]
    svdf = [real(m, 2, 4), weights(m, 6, 4), weights(m, 6, 3), weights(m, 3), state(2, 18)]
    return [
        lstm(m, "UNIDIRECTIONAL_SEQUENCE_LSTM", sequence, (2, 5, 4), make, states, PLAIN_LSTM),
        lstm(
            m, "UNIDIRECTIONAL_SEQUENCE_LSTM", sequence, (2, 5, 4), make, states, cell_clip=0.8, proj_clip=0.3
        ),
        lstm(m, "LSTM", real(m, 2, 4), (2, 5, 4), make, states, (1, 5, 9, 12, 20, 21, 22, 23)),
        m.op(
            "RNN", [real(m, 2, 4), *rnn, state(2, 5)], m.tensor([2, 5], F32), fused_activation_function="TANH"
        ),
        m.op(
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            [sequence, *rnn, state(2, 5)],
            m.tensor([2, 3, 5], F32),
            fused_activation_function="RELU",
        ),
        m.op("SVDF", svdf, m.tensor([2, 3], F32), rank=2, fused_activation_function="RELU"),
    ]


def integer_svdfs(m):
    outputs = []
    for dtype, scale, zero_point, rank in [("int16", 2e-3, 0, 2), ("int8", 0.1, 0, 1), ("int8", 0.2, 4, 3)]:
        operands = [
            m.input([2, 10], "int8", 0.02, 3),
            m.constant(random_array(m.rng, [6 * rank, 10], "int8"), 0.01),
            m.constant(random_array(m.rng, [6 * rank, 4], dtype), 256.0 ** -np.dtype(dtype).itemsize),
            m.constant(random_array(m.rng, [6], I32), scale * 256.0 ** -np.dtype(dtype).itemsize),
            m.tensor([2, 24 * rank], dtype, scale, zero_point, variable=True),
        ]
        outputs.append(
            m.op(
                "SVDF",
                operands,
                m.tensor([2, 6], "int8", 0.05, -3),
                rank=rank,
                fused_activation_function="RELU",
            )
        )
    return outputs


def resource_variables(m):
    """A delay line of four rows, which starts from a constant, and is read again after it is assigned."""

    def handle(graph):
        return graph.op("VAR_HANDLE", [], graph.tensor([], "resource"), container="", shared_name="line")

    start = m.start_graph()
    start.op(
        "ASSIGN_VARIABLE",
        [handle(start), start.constant(random_array(m.rng, [1, 4, 1, 5], "int8"), 0.1, 2)],
        [],
    )
    x, line = m.input([1, 1, 1, 5], "int8", 0.1, 2), handle(m)
    before = m.op("READ_VARIABLE", [line], m.like(x, [1, 4, 1, 5]))
    longer = m.op("CONCATENATION", [before, x], m.like(x, [1, 5, 1, 5]), axis=1)
    m.op("ASSIGN_VARIABLE", [line, m.op("SLICE", [longer, [0, 1, 0, 0], [1, 4, 1, 5]], m.like(before))], [])
    after = m.op("READ_VARIABLE", [line], m.like(before))
    return [m.op("SUB", [after, before], m.like(before, scale=0.2))]


def control_flow(m):
    def branch(name):
        graph = Model(m)
        x = real(graph, 2, 3)
        return graph.returns([graph.op(name, [x], graph.like(x))])

    condition, body = Model(m), Model(m)
    count, _ = condition.input([], I32), real(condition, 2, 3)
    condition.returns([condition.op("LESS", [count, 3], condition.tensor([], "bool"))])
    count, x = body.input([], I32), real(body, 2, 3)
    body.returns([body.op("ADD", [count, 1], body.like(count)), body.op("SIN", [x], body.like(x))])
    x = real(m, 2, 3)
    return [
        m.op(
            "IF",
            [m.input([1], "bool"), x],
            m.like(x),
            then_subgraph_index=branch("COS"),
            else_subgraph_index=branch("ABS"),
        ),
        *m.op(
            "WHILE",
            [0, x],
            [m.tensor([], I32), m.like(x)],
            cond_subgraph_index=condition.index,
            body_subgraph_index=body.index,
        ),
    ]


CPU_CASES = [
    float_unary,
    only_in_tflite_micro,
    float_binary,
    plain_integers,
    float_linear,
    float_reductions,
    shapes_and_slices,
    selections,
    float_recurrences,
    control_flow,
    rarer_operators,
]
NPU_CASES = [
    near_ties_int8,
    near_ties_uint8,
    near_ties_int16,
    curves16,
    tabulated,
    softmax_extremes,
    beyond_the_npus_limits,
    integer_lstms,
    integer_svdfs,
    resource_variables,
]
