"""The simulator runs Vela's output as the oracle runs the model. `./dev bench simulator` tries all models."""

import functools

import numpy as np
import pytest

from bench.common import CARINA, call, carina
from tests.carina_cli import ACCELERATORS, U85, run_compiled, run_consecutively
from tests.oracle import assert_same, model_path, needs_models, random_array, random_inputs, run_oracle
from tests.simulator.vela import compile_with_vela
from tests.tflite_model import Model, cut_at_logits


class Operators(Model):
    """Single operators side by side. Scales are powers of two, which provoke ties, unless one is given."""

    def __init__(self, dtype):
        super().__init__()
        self.rng, self.dtype = np.random.default_rng(1), dtype
        self.step = 8 / 256 ** np.dtype(dtype).itemsize

    def quantization(self, gain=1):
        zero_point = 0 if self.dtype == "int16" else self.rng.integers(-28, 28)
        return self.dtype, self.step * gain, zero_point

    def x(self, *shape, gain=1):
        return self.input(shape, *self.quantization(gain))

    def y(self, *shape, gain=2):
        return self.tensor(shape, *self.quantization(gain))

    def filters(self, x, values, axis=0):
        count = values.shape[axis]
        scale = 1 / (np.sqrt(values.size / count) * np.abs(values).max())
        weights = self.constant(np.int8(values), scale * self.rng.uniform(0.5, 1, count), axis=axis)
        bias = self.rng.integers(-999, 999, count).astype("int64" if self.dtype == "int16" else "int32")
        return weights, self.constant(bias, np.float32(weights.scale) * np.float32(x.scale))

    def conv(self, x, shape, stride=1, dilation=1, change=lambda values: values, depthwise=False):
        operands = [x, *self.filters(x, change(self.rng.integers(-127, 128, shape)), 3 * depthwise)]
        y = self.y(1, -(-x.shape[1] // stride), -(-x.shape[2] // stride), shape[3 * depthwise])
        options = {
            "stride_h": stride,
            "stride_w": stride,
            "dilation_h_factor": dilation,
            "dilation_w_factor": dilation,
        }
        if depthwise:
            return self.op("DEPTHWISE_CONV_2D", operands, y, depth_multiplier=1, **options)
        return self.op("CONV_2D", operands, y, **options)

    def pool(self, name, size, stride, padding):
        x = self.x(1, 12, 12, 19)
        side = -(-(12 if padding == "SAME" else 13 - size) // stride)
        options = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride}
        return self.op(name, [x], self.like(x, [1, side, side, 19]), padding=padding, **options)

    def add(self, name, a, b, gain=2):
        return self.op(name, [a, b], self.y(*np.maximum(a.shape, b.shape), gain=gain), pot_scale_int16=False)

    def moved(self, name, x, operands, shape, **options):
        return self.op(name, [x, *operands], self.like(x, shape), **options)


def two_of_four(values):
    return values * np.resize([1, 0, 0, 1], values.shape)


def windows_and_arithmetic(m):
    x = m.x(1, 9, 11, 21)
    return [
        m.conv(m.x(1, 13, 12, 3), [7, 3, 3, 3], stride=2),
        m.conv(m.x(1, 12, 12, 5), [33, 10, 9, 5], change=lambda values: values * (values % 7 == 0)),
        m.conv(m.x(1, 5, 6, 192), [150, 1, 1, 192], change=lambda values: values // 64),
        m.conv(m.x(1, 9, 9, 64), [18, 5, 3, 64], dilation=2),
        m.conv(x, [1, 3, 3, 21], depthwise=True),
        m.conv(x, [1, 9, 5, 21], stride=3, depthwise=True),
        m.pool("MAX_POOL_2D", 3, 2, "SAME"),
        m.pool("AVERAGE_POOL_2D", 4, 1, "SAME"),
        m.pool("AVERAGE_POOL_2D", 10, 2, "VALID"),
        m.add("ADD", x, m.x(1, 9, 11, 21, gain=0.3), gain=1.7),
        m.add("SUB", m.x(1, 1, 11, 1, gain=4), x),
        m.op("MUL", [x, m.x(1, 1, 1, 21)], m.y(*x.shape, gain=4)),
        m.op("MINIMUM", [x, m.constant(random_array(m.rng, [1], m.dtype), x.scale, x.zero_point)], m.like(x)),
        m.moved("RESIZE_NEAREST_NEIGHBOR", x, [[18, 22]], [1, 18, 22, 21], half_pixel_centers=True),
        m.moved("PAD", x, [[[0, 0], [1, 2], [0, 1], [0, 0]]], [1, 12, 12, 21]),
    ]


def chains_and_curves(m):
    x, small = m.x(1, 8, 10, 24), m.x(1, 4, 5, 6)
    unit = {"scale": 2**-15} if m.dtype == "int16" else {"scale": 2**-7, "zero_point": 0}
    weights, bias = m.filters(small, m.rng.integers(-127, 128, [9, 3, 3, 6]))
    chain = m.op("MUL", [m.add("ADD", m.conv(x, [24, 1, 1, 24]), x), m.x(1, 1, 1, 24)], m.y(*x.shape, gain=8))
    return [
        chain,
        m.conv(m.x(1, 6, 6, 128), [64, 3, 3, 128], change=two_of_four),
        m.op(
            "TRANSPOSE_CONV", [[1, 8, 10, 9], weights, small, bias], m.y(1, 8, 10, 9), stride_h=2, stride_w=2
        ),
        m.op("TANH", [x], m.like(x, **unit)),
        m.op("ABS", [x], m.y(*x.shape)),
        m.op("LEAKY_RELU", [x], m.like(x), alpha=0.25),
        m.op("MEAN", [x, [1, 2]], m.y(1, 1, 1, 24, gain=0.25), keep_dims=True),
        m.moved("TRANSPOSE", x, [[0, 2, 1, 3]], [1, 10, 8, 24]),
        m.moved("TRANSPOSE", small, [[0, 3, 1, 2]], [1, 6, 4, 5]),
    ]


def for_int8(m):
    logits, x = m.x(30, 11, gain=3), m.x(1, 3, 4, 50)
    return [
        m.op("SOFTMAX", [logits], m.like(logits, scale=2**-8, zero_point=-128), beta=1.0),
        m.op("ARG_MAX", [x, 3], m.tensor([1, 3, 4], "int32"), output_type="INT32"),
        m.op("QUANTIZE", [x], m.like(x, dtype="int16", scale=x.scale / 100, zero_point=0)),
    ]


def for_int8_on_u85(m):
    x = m.x(1, 5, 7, 20)
    other = m.input(x.shape, "int8", x.scale, x.zero_point)
    rows = m.op(
        "MAXIMUM",
        [m.op("MINIMUM", [m.input([6], "int32"), 4], m.tensor([6], "int32")), 0],
        m.tensor([6], "int32"),
    )
    return [
        m.conv(m.x(1, 9, 9, 8), [12, 3, 3, 8], dilation=3),
        m.op("BATCH_MATMUL", [m.x(1, 9, 70), m.x(1, 70, 21, gain=1 / 16)], m.y(1, 9, 21)),
        m.moved("RESIZE_BILINEAR", x, [[20, 28]], [1, 20, 28, 20], half_pixel_centers=True),
        m.moved("REVERSE_V2", x, [[3]], x.shape),
        m.moved("REDUCE_MIN", x, [[2]], [1, 5, 1, 20], keep_dims=True),
        m.moved("GATHER", m.x(5, 20), [rows], [6, 20]),
        m.op("SELECT_V2", [m.op("GREATER", [x, other], m.tensor(x.shape, "bool")), x, other], m.like(x)),
    ]


@functools.cache
def single_operators(dtype, on_u85):
    m = Operators(dtype)
    groups = [windows_and_arithmetic, chains_and_curves, for_int8, for_int8_on_u85]
    count = 2 if dtype == "int16" else 3 + on_u85
    content = m.serialize([y for group in groups[:count] for y in group(m)])
    inputs = random_inputs(content, m.rng)
    return content, inputs, run_oracle(content, [inputs])[0]


U85_FEATURES = [
    "sparse=1",
    "storage=2",
    "transpose=",
    "reverse=",
    "weights_from_ifm2",
    "indexed=1",
    "RESIZE BILINEAR",
    "ARGMAX",
]


@pytest.mark.parametrize(
    ("accelerator", "dtype"),
    [(accelerator, "int8") for accelerator in ACCELERATORS]
    + [(accelerator, "int16") for accelerator in ACCELERATORS[1::2]],
)
def test_single_operators(accelerator, dtype, tmp_path):
    content, inputs, expected = single_operators(dtype, accelerator in U85)
    compiled = compile_with_vela(content, accelerator, tmp_path)
    assert carina("inspect", compiled)["cpu_operators"] == []
    if accelerator in U85 and dtype == "int8":
        commands = call(CARINA, "inspect", compiled, "--commands")
        assert [feature for feature in U85_FEATURES if feature not in commands] == []
    assert_same(run_compiled(compiled, inputs), expected)


@needs_models
@pytest.mark.parametrize(
    ("name", "accelerator", "optimise"),
    [
        ("mlperf_ic01_resnet8_int8", "ethos-u55-32", "Size"),
        ("mlperf_vww01_mobilenet_v1_int8", "ethos-u55-128", "Size"),
        ("ds_cnn_small_int16", "ethos-u55-256", "Performance"),
        ("yolo_fastest_192_face_int8", "ethos-u65-512", "Performance"),
        ("dtln_noise_suppression_int8", "ethos-u85-128", "Performance"),
        ("mlperf_kws01_dscnn_int8", "ethos-u85-512", "Performance"),
        ("fastestdet_shufflenet_v2_int8", "ethos-u85-2048", "Performance"),
    ],
)
def test_models_and_their_logits(name, accelerator, optimise, tmp_path):
    whole = model_path(name).read_bytes()
    for content in filter(None, [whole, cut_at_logits(whole)]):
        rng = np.random.default_rng(0)
        runs = [random_inputs(content, rng) for _ in range(2)]
        compiled = compile_with_vela(content, accelerator, tmp_path, "--optimise", optimise)
        for actual, expected in zip(
            run_consecutively(compiled, runs), run_oracle(content, runs), strict=True
        ):
            assert_same(actual, expected)
