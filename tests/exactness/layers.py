"""Quantised operators with random parameters. A layer extends a graph from a tensor of four axes."""

import math

import numpy as np

from tests.oracle import random_array
from tests.tflite_model import Model

ALL = ("int8", "uint8", "int16")
SIGNED = ("int8", "int16")
MAX_ELEMENTS = 40_000

# name: (function, the types that it takes, its weight in random graphs)
LAYERS = {}


def layer(types=ALL, weight=1):
    def register(function):
        LAYERS[function.__name__] = (function, types, weight)
        return function

    return register


class DoesNotFit(Exception):
    """The layer cannot be applied to this tensor."""


def need(condition):
    if not condition:
        raise DoesNotFit


class RandomModel(Model):
    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.activations = []
        self.start = None

    def start_graph(self):
        """The subgraph that runs once, before anything else."""
        if self.start is None:
            self.start = Model(self)
            self.op("CALL_ONCE", [], [], init_subgraph_index=self.start.index)
            self.graph.operators.insert(0, self.graph.operators.pop())
        return self.start

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def channels(self):
        return self.pick(self.between(1, 8), self.between(1, 40), 8 * self.between(1, 8))

    def activation(self):
        return self.pick("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def quantization(self, dtype, scale):
        """Near `scale`. Powers of two provoke ties."""
        scale = min(max(scale * 2 ** self.rng.uniform(-0.7, 0.7), 1e-7), 1e3)
        scale = 2.0 ** round(math.log2(scale)) if self.chance(0.25) else float(np.float32(scale))
        least = int(np.iinfo(dtype).min)
        zero_point = least + self.pick(
            0, 128, self.between(64, 192), self.between(64, 192), self.between(0, 255)
        )
        return {"dtype": dtype, "scale": scale, "zero_point": 0 if dtype == "int16" else zero_point}

    def result(self, shape, dtype, scale):
        need(0 < math.prod(shape) <= MAX_ELEMENTS and min(shape) > 0)
        return self.tensor(shape, **self.quantization(dtype, scale))

    def moved(self, x, shape):
        need(0 < math.prod(shape) <= MAX_ELEMENTS and min(shape) > 0)
        return self.like(x, shape)

    def new_input(self, dtype, shape=None):
        side = self.pick(6, 14, 14, 36)
        batch = self.pick(*[1] * 9, self.between(2, 3))
        shape = shape or [batch, self.between(1, side), self.between(1, side), self.channels()]
        shape[3] = min(shape[3], MAX_ELEMENTS // math.prod(shape[:3]))
        self.activations.append(
            self.input(shape, **self.quantization(dtype, 8 / 256 ** np.dtype(dtype).itemsize))
        )
        return self.activations[-1]

    def operand(self, x):
        """Something that broadcasts to `x`: an earlier activation, a constant or a new input."""
        fitting = [
            other
            for other in self.activations
            if other.dtype == x.dtype and all(a in (1, b) for a, b in zip(other.shape, x.shape, strict=True))
        ]
        if len(fitting) > 1 and self.chance(0.7):
            return self.pick(*fitting)
        shape = self.pick(
            x.shape, x.shape, [1, 1, 1, x.shape[3]], [self.pick(1, size) for size in x.shape], [1] * 4
        )
        quantization = self.quantization(x.dtype, x.scale)
        if self.chance(0.4):
            return self.input(shape, **quantization)
        return self.constant(random_array(self.rng, shape, quantization.pop("dtype")), **quantization)

    def weights(self, x, shape, axis, taps, per_channel=True):
        """Weights, a bias or None, and a scale for the result."""
        count = shape[axis]
        values = self.rng.integers(-127, 128, shape)
        if self.chance(0.3):
            values = np.clip(self.rng.laplace(0, 20, shape), -127, 127).astype(int) * (
                self.rng.random(shape) < 0.5
            )
        scale = self.quantization("int8", 1 / (64 * math.sqrt(taps)))["scale"]
        scales = np.float32(scale * 2 ** self.rng.uniform(-1, 0, count))
        if x.dtype == "uint8" or not per_channel or self.chance(0.2):
            scales = np.float32([scale])
        elif self.chance(0.3):  # dead filters, as training leaves them
            scales[self.rng.random(count) < 0.4] *= 2.0**-14
        if x.dtype == "uint8":
            weights = self.constant(np.uint8(values + 128), scales, self.between(100, 156))
        else:
            weights = self.constant(np.int8(values), scales, axis=axis)
        spread = 2000 * math.sqrt(taps) * (256 if x.dtype == "int16" else 1)
        bias_type = self.pick(np.int64, np.int64, np.int32) if x.dtype == "int16" else np.int32
        if x.dtype == "int16" and (taps >= 200 or axis == 3):
            bias_type = np.int64
        bias = self.constant(bias_type(self.rng.normal(0, spread, count)), np.float32(x.scale) * scales)
        return weights, bias, x.scale * 1.5

    def window(self, x, largest=7, dilates=True):
        """Kernel size, the result's height and width, and the options."""
        kernel = [self.pick(1, 3, 3, self.between(1, 5), self.between(1, largest)) for _ in range(2)]
        stride = [self.pick(1, 1, 1, 1, 2, 2, 3, self.between(1, 5)) for _ in range(2)]
        dilation = [self.pick(1, 1, 1, 1, 1, 2, self.between(1, 4)) if dilates else 1 for _ in range(2)]
        extent = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
        valid = self.chance(0.5) and extent[0] <= x.shape[1] and extent[1] <= x.shape[2]
        size = [math.ceil((x.shape[i + 1] - (extent[i] - 1 if valid else 0)) / stride[i]) for i in range(2)]
        options = {"padding": "VALID" if valid else "SAME", "stride_h": stride[0], "stride_w": stride[1]}
        if dilates:
            options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
        return kernel, size, options | {"fused_activation_function": self.activation()}


@layer(weight=10)
def conv(m, x):
    kernel, size, options = m.window(x, 10)
    groups = m.pick(*[n for n in range(1, 5) if x.shape[3] % n == 0]) if m.chance(0.1) else 1
    channels, depth = math.ceil(m.channels() / groups) * groups, x.shape[3] // groups
    need(math.prod(kernel) * math.prod(size) * depth * channels < 4e6)
    weights, bias, scale = m.weights(x, [channels, *kernel, depth], 0, math.prod(kernel) * depth)
    return m.op(
        "CONV_2D", [x, weights, bias], m.result([x.shape[0], *size, channels], x.dtype, scale), **options
    )


@layer(weight=6)
def pointwise(m, x, channels=None):
    channels = channels or m.channels()
    weights, bias, scale = m.weights(x, [channels, 1, 1, x.shape[3]], 0, x.shape[3])
    y = m.result([*x.shape[:3], channels], x.dtype, scale)
    return m.op(
        "CONV_2D", [x, weights, bias], y, stride_h=1, stride_w=1, fused_activation_function=m.activation()
    )


@layer(weight=8)
def depthwise(m, x):
    kernel, size, options = m.window(x, 10)
    multiplier = m.pick(1, 1, 1, 1, 1, m.between(2, 4))
    channels = x.shape[3] * multiplier
    weights, bias, scale = m.weights(x, [1, *kernel, channels], 3, math.prod(kernel))
    y = m.result([x.shape[0], *size, channels], x.dtype, scale)
    return m.op("DEPTHWISE_CONV_2D", [x, weights, bias], y, depth_multiplier=multiplier, **options)


@layer(weight=2)
def transposed_conv(m, x):
    kernel, stride = [m.between(1, 5), m.between(1, 5)], [m.pick(1, 2, 2, 3), m.pick(1, 2, 2, 4)]
    padding, channels = m.pick("SAME", "VALID"), m.between(1, 20)
    size = [
        n * s - m.between(0, s - 1) * m.chance(0.2) if padding == "SAME" else (n - 1) * s + k
        for n, s, k in zip(x.shape[1:3], stride, kernel, strict=True)
    ]
    taps = math.ceil(math.prod(kernel) / math.prod(stride)) * x.shape[3]
    weights, bias, scale = m.weights(x, [channels, *kernel, x.shape[3]], 0, taps)
    y = m.result([x.shape[0], *size, channels], x.dtype, scale)
    biases = [bias] if m.chance(0.7) and (bias.dtype == "int64") == (x.dtype == "int16") else []
    options = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
    return m.op("TRANSPOSE_CONV", [y.shape, weights, x, *biases], y, **options)


@layer(weight=3)
def fully_connected(m, x):
    flat = m.chance(0.4) and math.prod(x.shape) < 3000
    depth, units = math.prod(x.shape[1:]) if flat else x.shape[3], m.channels()
    weights, bias, scale = m.weights(x, [units, depth], 0, depth, per_channel=m.chance(0.5))
    shape = [x.shape[0], 1, 1, units] if flat else [*x.shape[:3], units]
    y = m.result([shape[0], units] if flat else shape, x.dtype, scale)
    options = {"fused_activation_function": m.activation(), "keep_num_dims": not flat}
    m.op("FULLY_CONNECTED", [x, weights, bias if m.chance(0.8) else None], y, **options)
    return m.op("RESHAPE", [y, shape], m.like(y, shape)) if flat else y


@layer(SIGNED)
def batch_matmul(m, x):
    adj_x, adj_y = m.chance(0.3), m.chance(0.5)
    rows, depth = x.shape[2:][:: -1 if adj_x else 1]
    columns = m.channels()
    shape = [*m.pick(x.shape[:2], x.shape[:2], [1, 1]), *[depth, columns][:: -1 if adj_y else 1]]
    need(math.prod(shape) < MAX_ELEMENTS and (shape[1] == x.shape[1] or not adj_x))
    steps = 256 ** np.dtype(x.dtype).itemsize
    y = m.result([*x.shape[:2], rows, columns], x.dtype, x.scale * 1.5)
    quantization = m.quantization(x.dtype, 3 / (steps * math.sqrt(depth)))
    if m.chance(0.5):
        other = m.input(shape, **quantization)
    else:
        other = m.constant(random_array(m.rng, shape, quantization.pop("dtype")), **quantization)
    return m.op("BATCH_MATMUL", [x, other], y, adj_x=adj_x, adj_y=adj_y)


@layer(weight=5)
def pool(m, x):
    kernel, size, options = m.window(x, 12, dilates=False)
    y = m.moved(x, [x.shape[0], *size, x.shape[3]])
    op = m.pick("MAX_POOL_2D", "AVERAGE_POOL_2D")
    return m.op(op, [x], y, filter_height=kernel[0], filter_width=kernel[1], **options)


@layer(weight=8)
def add_or_subtract(m, x):
    other = m.operand(x)
    y = m.result(x.shape, x.dtype, 1.5 * max(x.scale, other.scale))
    op = m.pick("ADD", "ADD", "SUB")
    extra = {"pot_scale_int16": False, "fused_activation_function": m.activation()}
    return m.op(op, m.pick([x, other], [other, x]), y, **extra)


@layer(weight=3)
def multiply(m, x):
    other = m.operand(x)
    y = m.result(x.shape, x.dtype, x.scale * other.scale * 256 ** np.dtype(x.dtype).itemsize / 3)
    return m.op("MUL", m.pick([x, other], [other, x]), y, fused_activation_function=m.activation())


@layer()
def minimum_or_maximum(m, x):
    return m.op(m.pick("MINIMUM", "MAXIMUM"), [x, m.operand(x)], m.like(x))


@layer(SIGNED)
def squared_difference(m, x):
    other = m.operand(x)
    y = m.result(x.shape, x.dtype, max(x.scale, other.scale) ** 2 * 256 ** np.dtype(x.dtype).itemsize)
    return m.op("SQUARED_DIFFERENCE", [x, other], y)


@layer(["int8"], 0.3)
def divide(m, x):
    """With larger divisors the reference shifts by more than 31 bits, which is undefined."""
    shape = m.pick(x.shape, [1, 1, 1, x.shape[3]])
    values = m.rng.choice([*range(-15, 0), *range(1, 16)], shape)
    divisor = m.constant(np.int8(values + 3), m.quantization("int8", 1 / 8)["scale"], 3)
    y = m.result(x.shape, x.dtype, x.scale / 2)
    need(x.scale / (divisor.scale * y.scale) > 8.1)
    return m.op("DIV", [x, divisor], y)


@layer(["int8"], 0.3)
def add_n(m, x):
    others = [m.input(x.shape, x.dtype, x.scale, x.zero_point) for _ in range(m.between(1, 3))]
    return m.op("ADD_N", [x, *others], m.result(x.shape, x.dtype, 3 * x.scale))


@layer(["int8"])
def compare_and_select(m, x):
    other = m.operand(x)
    need(max(x.scale, other.scale) < 1)
    op = m.pick("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
    condition = m.op(op, [x, other], m.tensor(x.shape, "bool"))
    if m.chance(0.3):
        second = m.op("GREATER", [other, x], m.tensor(x.shape, "bool"))
        condition = m.op(m.pick("LOGICAL_AND", "LOGICAL_OR"), [condition, second], m.like(condition))
    otherwise = m.constant(random_array(m.rng, m.pick(x.shape, [1]), x.dtype), x.scale, x.zero_point)
    return m.op("SELECT_V2", [condition, x, otherwise], m.like(x))


@layer(weight=3)
def sigmoid_or_tanh(m, x):
    steps, least = 256 ** np.dtype(x.dtype).itemsize, int(np.iinfo(x.dtype).min)
    need(1e-3 < x.scale * steps < 400)
    if m.chance(0.5):
        return m.op("TANH", [x], m.like(x, scale=2 / steps, zero_point=least + steps // 2))
    y = (
        m.like(x, scale=2 / steps, zero_point=0)
        if x.dtype == "int16"
        else m.like(x, scale=1 / 256, zero_point=least)
    )
    return m.op("LOGISTIC", [x], y)


@layer(["int8", "uint8"], 2)
def hard_swish(m, x):
    need(1e-3 < x.scale < 1)
    return m.op("HARD_SWISH", [x], m.result(x.shape, x.dtype, x.scale))


@layer(weight=2)
def leaky_relu(m, x):
    return m.op(
        "LEAKY_RELU", [x], m.result(x.shape, x.dtype, x.scale), alpha=m.pick(0.1, 0.25, 0.01, 1.5, 0.0)
    )


@layer(weight=2)
def prelu(m, x):
    dtype = "uint8" if x.dtype == "uint8" else "int8"
    quantization = m.quantization(dtype, 1 / 128) | ({"zero_point": 0} if x.dtype == "int16" else {})
    shape = m.pick([1, 1, x.shape[3]], [1, 1, x.shape[3]], [1], x.shape[1:])
    alpha = m.constant(random_array(m.rng, shape, quantization.pop("dtype")), **quantization)
    return m.op("PRELU", [x, alpha], m.result(x.shape, x.dtype, x.scale))


@layer(SIGNED, 3)
def simple_activation(m, x):
    op = m.pick("RELU", "RELU6", "ABS", *["ELU"] * (x.dtype == "int8"))
    return m.op(op, [x], m.like(x) if op == "RELU6" or m.chance(0.3) else m.result(x.shape, x.dtype, x.scale))


@layer(["int8"], 0.5)
def rsqrt(m, x):
    positive = m.op("ABS", [x], m.like(x, zero_point=-128))
    return m.op("RSQRT", [positive], m.result(x.shape, x.dtype, 1 / (400 * math.sqrt(x.scale))))


@layer(weight=3)
def requantize(m, x):
    dtype = "uint8" if x.dtype == "uint8" else m.pick("int8", "int8", "int16")
    if x.dtype == "int8" and m.chance(0.2):
        unsigned = m.op("QUANTIZE", [x], m.like(x, dtype="uint8", zero_point=x.zero_point + 128))
        return m.op("QUANTIZE", [unsigned], m.like(x))
    ratio = 256.0 ** (np.dtype(x.dtype).itemsize - np.dtype(dtype).itemsize)
    return m.op("QUANTIZE", [x], m.result(x.shape, dtype, x.scale * ratio))


@layer(SIGNED, 0.5)
def through_float(m, x):
    real = m.op("DEQUANTIZE", [x], m.tensor(x.shape, "float32"))
    real = m.op(m.pick("NEG", "ABS", "FLOOR", "RELU"), [real], m.like(real))
    return m.op("QUANTIZE", [real], m.result(x.shape, x.dtype, x.scale))


@layer(weight=2)
def softmax(m, x):
    need(1e-5 < x.scale < 4 and x.shape[3] < 512)
    dtype = "int16" if x.dtype == "int8" and m.chance(0.2) else x.dtype
    least, steps = int(np.iinfo(dtype).min), 256 ** np.dtype(dtype).itemsize
    y = m.like(x, scale=1 / 32768) if x.dtype == "int16" else m.tensor(x.shape, dtype, 1 / steps, least)
    return m.op("SOFTMAX", [x], y, beta=m.pick(1.0, 1.0, 0.6, 2.0))


@layer(["int8"], 0.3)
def log_softmax(m, x):
    need(1e-4 < x.scale < 2)
    return m.op("LOG_SOFTMAX", [x], m.like(x, scale=1 / 16, zero_point=127))


@layer(["int8"], 0.3)
def l2_normalization(m, x):
    return m.op("L2_NORMALIZATION", [x], m.like(x, scale=1 / 128, zero_point=0))


@layer(SIGNED, 4)
def reduction(m, x):
    op = m.pick("MEAN", "MEAN", "SUM", *["REDUCE_MAX", "REDUCE_MIN"] * (x.dtype == "int8"))
    axes = m.pick([1, 2], [1, 2], [-1], [1], [2], sorted({m.between(0, 3) for _ in range(3)}))
    shape = [1 if axis in axes or axis - 4 in axes else size for axis, size in enumerate(x.shape)]
    gain = {"MEAN": 1, "SUM": math.prod(x.shape) / math.prod(shape)}.get(op)
    y = (
        m.result(shape, x.dtype, x.scale * gain)
        if gain and (op == "SUM" or m.chance(0.7))
        else m.like(x, shape)
    )
    return m.op(op, [x, axes], y, keep_dims=True)


@layer(["int8"], 0.3)
def cumulative_sum(m, x):
    axis = m.between(0, 3)
    need(x.shape[axis] < 15)
    y = m.result(x.shape, x.dtype, x.scale * x.shape[axis])
    return m.op("CUMSUM", [x, axis], y, exclusive=m.chance(0.5), reverse=m.chance(0.5))


@layer(["int8", "uint8"])
def arg_max(m, x):
    """Ends its branch."""
    axis = m.pick(3, 3, 3, m.between(0, 3))
    dtype = "int32" if x.dtype == "int8" else m.pick("int32", "int64")
    y = m.tensor(x.shape[:axis] + x.shape[axis + 1 :], dtype)
    return m.op(m.pick("ARG_MAX", "ARG_MAX", "ARG_MIN"), [x, axis], y, output_type=dtype.upper())


@layer(weight=4)
def pad(m, x):
    amounts = [[0, 0], *[[m.between(0, 2), m.between(0, 2)] for _ in range(2)], [0, 0]]
    if m.chance(0.25):
        amounts[m.pick(3, 3, 3, 0)] = [m.between(0, 2), m.between(0, 9)]
    y = m.moved(x, [size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)])
    if m.chance(0.75):
        return m.op("PAD", [x, amounts], y)
    fill = m.pick(random_array(m.rng, [], x.dtype), np.array(np.iinfo(x.dtype).min, x.dtype))
    return m.op("PADV2", [x, amounts, m.constant(fill, x.scale, x.zero_point)], y)


@layer(["int8"], 0.5)
def mirror_pad(m, x):
    amounts = [
        [m.between(0, min(size - 1, 3)) * (axis > 0) for _ in range(2)] for axis, size in enumerate(x.shape)
    ]
    y = m.moved(x, [size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)])
    return m.op("MIRROR_PAD", [x, amounts], y, mode=m.pick("REFLECT", "SYMMETRIC"))


@layer(weight=5)
def concatenate(m, x):
    axis = m.pick(3, 3, 3, 1, 2, m.between(0, 3))
    others = [
        other
        for other in m.activations
        if other.dtype == x.dtype and all(other.shape[i] == x.shape[i] for i in range(4) if i != axis)
    ]
    parts = [x, *[m.pick(*others) for _ in range(m.between(1, 2))]]
    y = m.moved(x, [sum(part.shape[i] for part in parts) if i == axis else x.shape[i] for i in range(4)])
    for index, part in enumerate(parts):
        if (part.scale, part.zero_point) != (x.scale, x.zero_point) and x.dtype != "uint8":
            need(1 / 256 < part.scale / x.scale < 256)
            parts[index] = m.op("QUANTIZE", [part], m.like(x, part.shape))
    m.rng.shuffle(parts)
    return m.op("CONCATENATION", parts, y, axis=axis)


@layer(weight=3)
def strided_slice(m, x):
    cuts = []
    for size in x.shape:
        begin, step = m.between(0, size - 1), m.pick(1, 1, 1, 1, 2, 3, -1, -2)
        end = m.between(begin + 1, size) if step > 0 else m.between(-1, begin - 1) - size
        cuts.append((begin, end, step) if m.chance(0.4) else (0, size, 1))
    y = m.moved(x, [len(range(size)[slice(*cut)]) for size, cut in zip(x.shape, cuts, strict=True)])
    begin, end, step = zip(*cuts, strict=True)
    if set(step) == {1} and m.chance(0.5):
        return m.op("SLICE", [x, begin, y.shape], y)
    return m.op("STRIDED_SLICE", [x, begin, end, step], y)


@layer(weight=2)
def split(m, x):
    axis = m.pick(3, 3, m.between(0, 3))
    need(x.shape[axis] > 1)
    first = m.between(1, x.shape[axis] - 1)
    sizes = [first, x.shape[axis] - first]
    parts = [m.like(x, [size if i == axis else x.shape[i] for i in range(4)]) for size in sizes]
    m.op("SPLIT_V", [x, sizes, axis], parts, num_splits=2)
    m.activations.append(parts[0])
    return parts[1]


@layer(weight=2)
def reshape(m, x):
    shape, left = [1], math.prod(x.shape)
    for _ in range(2):
        shape.append(m.pick(*[n for n in range(1, min(left, 64) + 1) if left % n == 0]))
        left //= shape[-1]
    need(left <= 300)
    return m.op("RESHAPE", [x, [*shape, left]], m.like(x, [*shape, left]))


@layer(weight=2)
def transpose(m, x):
    order = [0, *m.rng.permutation([1, 2, 3])] if m.chance(0.8) else m.rng.permutation(4).tolist()
    need(x.shape[order[0]] <= 4)
    return m.op("TRANSPOSE", [x, order], m.like(x, [x.shape[axis] for axis in order]))


@layer(weight=2)
def channel_shuffle(m, x, groups=None):
    groups = groups or m.pick(2, 2, 3, 4)
    need(x.shape[3] % groups == 0)
    rows, width = math.prod(x.shape[:3]), x.shape[3] // groups
    grouped = m.op("RESHAPE", [x, [rows, groups, width]], m.like(x, [rows, groups, width]))
    swapped = m.op("TRANSPOSE", [grouped, [0, 2, 1]], m.like(x, [rows, width, groups]))
    return m.op("RESHAPE", [swapped, x.shape], m.like(x))


@layer(["int8", "uint8"], 2)
def gather(m, x):
    axis = m.pick(3, 3, m.between(1, 3))
    indices = m.rng.integers(0, x.shape[axis], m.between(1, x.shape[axis] + 2)).tolist()
    indices = m.pick(indices, list(dict.fromkeys(indices)))
    y = m.moved(x, [len(indices) if i == axis else size for i, size in enumerate(x.shape)])
    return m.op("GATHER", [x, indices], y, axis=axis)


@layer(weight=3)
def resize(m, x):
    corners, centres = m.pick((False, False), (True, False), (False, True))
    factor = m.pick(2, 2, 2, 4, 3, None)
    size = [
        m.between(1, 2 * n + 1) if factor is None else (n - 1) * factor + 1 if corners else n * factor
        for n in x.shape[1:3]
    ]
    op = "RESIZE_BILINEAR" if x.dtype != "int16" and m.chance(0.5) else "RESIZE_NEAREST_NEIGHBOR"
    y = m.moved(x, [x.shape[0], *size, x.shape[3]])
    return m.op(op, [x, size], y, align_corners=corners, half_pixel_centers=centres)


@layer(["int8", "uint8"])
def space_and_depth(m, x):
    block = m.pick(2, 2, 3)
    batch, height, width, depth = x.shape
    if depth % block**2 == 0:
        y = m.like(x, [batch, height * block, width * block, depth // block**2])
        return m.op("DEPTH_TO_SPACE", [x], y, block_size=block)
    need(height % block == 0 and width % block == 0)
    y = m.like(x, [batch, height // block, width // block, depth * block**2])
    return m.op("SPACE_TO_DEPTH", [x], y, block_size=block)


@layer(["int8", "uint8"], 0.5)
def space_and_batch(m, x):
    """TFLite Micro leaves the value that it pads with unset, so the padding must not show."""
    block = [m.between(1, 2), m.between(1, 2)]
    pads = [[1, -(size + 1) % step] for size, step in zip(x.shape[1:3], block, strict=True)]
    size = [(n + sum(pair)) // step for n, pair, step in zip(x.shape[1:3], pads, block, strict=True)]
    blocks = m.moved(x, [x.shape[0] * math.prod(block), *size, x.shape[3]])
    m.op("SPACE_TO_BATCH_ND", [x, block, pads], blocks)
    turned = m.op("REVERSE_V2", [blocks, [3]], m.like(blocks))
    return m.op("BATCH_TO_SPACE_ND", [turned, block, pads], m.like(x))


@layer(SIGNED, 0.5)
def broadcast(m, x):
    need(1 in x.shape[1:])
    y = m.moved(x, [m.between(1, 5) if size == 1 and axis else size for axis, size in enumerate(x.shape)])
    return m.op("BROADCAST_TO", [x, y.shape], y)


@layer(weight=3)
def inverted_residual(m, x):
    wide = pointwise(m, x)
    weights, bias, scale = m.weights(wide, [1, 3, 3, wide.shape[3]], 3, 9)
    options = {"stride_h": 1, "stride_w": 1, "depth_multiplier": 1, "fused_activation_function": "RELU6"}
    wide = m.op("DEPTHWISE_CONV_2D", [wide, weights, bias], m.result(wide.shape, x.dtype, scale), **options)
    branch = pointwise(m, wide, x.shape[3])
    return m.op(
        "ADD", [x, branch], m.result(x.shape, x.dtype, max(x.scale, branch.scale)), pot_scale_int16=False
    )


@layer(["int8"])
def squeeze_and_excite(m, x):
    mean = m.op("MEAN", [x, [1, 2]], m.like(x, [x.shape[0], 1, 1, x.shape[3]]), keep_dims=True)
    gate = sigmoid_or_tanh(m, pointwise(m, pointwise(m, mean), x.shape[3]))
    return m.op("MUL", [x, gate], m.result(x.shape, x.dtype, x.scale / 2))


@layer(weight=2)
def shuffle_unit(m, x):
    """As in ShuffleNet: half of the channels pass, and are then interleaved with the other half's result."""
    need(x.shape[3] % 2 == 0)
    for _ in range(m.between(1, 3)):
        halves = [m.like(x, [*x.shape[:3], x.shape[3] // 2]) for _ in range(2)]
        passed, taken = m.op("SPLIT", [3, x], halves, num_splits=2)
        weights, bias, _ = m.weights(taken, [taken.shape[3], 1, 1, taken.shape[3]], 0, taken.shape[3])
        branch = m.op("CONV_2D", [taken, weights, bias], m.like(taken), stride_h=1, stride_w=1)
        x = channel_shuffle(m, m.op("CONCATENATION", [passed, branch], m.like(x), axis=3), 2)
    return x


@layer(["int8"])
def delay_line(m, x):
    """As in streaming models: rows of the run before come first."""
    rows = m.between(1, 5)
    name = f"line{len(m.graph.tensors)}"
    longer = m.moved(x, [x.shape[0], rows + x.shape[1], *x.shape[2:]])
    start = m.start_graph()
    line = m.op("VAR_HANDLE", [], m.tensor([], "resource"), container="", shared_name=name)
    before = m.like(x, [x.shape[0], rows, *x.shape[2:]])
    values = start.constant(random_array(m.rng, before.shape, "int8"), x.scale, x.zero_point)
    handle = start.op("VAR_HANDLE", [], start.tensor([], "resource"), container="", shared_name=name)
    start.op("ASSIGN_VARIABLE", [handle, values], [])
    m.op("CONCATENATION", [m.op("READ_VARIABLE", [line], before), x], longer, axis=1)
    m.op(
        "ASSIGN_VARIABLE",
        [line, m.op("SLICE", [longer, [0, x.shape[1], 0, 0], before.shape], m.like(before))],
        [],
    )
    return longer


@layer(SIGNED, 3)
def other_rank(m, x):
    """One operator on the same elements with one to five axes."""
    shape, left = [], math.prod(x.shape)
    for _ in range(m.between(0, 4)):
        shape.append(m.pick(*[n for n in range(1, min(left, 24) + 1) if left % n == 0]))
        left //= shape[-1]
    shape.insert(m.between(0, len(shape)), left)
    x, axis = m.op("RESHAPE", [x, shape], m.like(x, shape)), m.between(0, len(shape) - 1)
    op = m.pick("ADD", "MEAN", "TRANSPOSE", "CONCATENATION")
    if op == "ADD":
        values = random_array(m.rng, [m.pick(1, size) for size in shape[axis:]], x.dtype)
        y = m.op(
            op,
            [x, m.constant(values, x.scale * 0.7)],
            m.result(shape, x.dtype, x.scale),
            pot_scale_int16=False,
        )
    elif op == "MEAN":
        y = m.op(
            op,
            [x, [axis]],
            m.result([*shape[:axis], 1, *shape[axis + 1 :]], x.dtype, x.scale),
            keep_dims=True,
        )
    elif op == "TRANSPOSE":
        order = m.rng.permutation(len(shape)).tolist()
        y = m.op(op, [x, order], m.like(x, [shape[i] for i in order]))
    else:
        y = m.op(op, [x, x], m.moved(x, [*shape[:axis], 2 * shape[axis], *shape[axis + 1 :]]), axis=axis)
    return reshape(m, y)
