"""Small .tflite models that exercise the tool rather than the arithmetic."""

import numpy as np

from tests.tflite_model import Model


def conv(model, x, channels, seed, name=None, stride=1):
    rng = np.random.default_rng(seed)
    weights = model.constant(rng.integers(-127, 128, (channels, 3, 3, x.shape[3]), np.int8), 0.002)
    bias = model.constant(rng.integers(-500, 500, channels, np.int32), 0.002 * x.scale)
    shape = (x.shape[0], x.shape[1] // stride, x.shape[2] // stride, channels)
    y = model.tensor(shape, "int8", 0.1, -3, name=name)
    return model.op("CONV_2D", [x, weights, bias], y, padding="SAME", stride_h=stride, stride_w=stride)


def classifier(seed=0, name="scores"):
    """From int8[1,32,32,3] to int8[1,10], wide enough inside that a budget changes its schedule."""
    model = Model()
    x = model.input((1, 32, 32, 3), "int8", 0.1, 5, name="image")
    x = conv(model, conv(model, conv(model, x, 32, seed), 32, seed + 1), 4, seed + 2, stride=2)
    weights = model.constant(np.random.default_rng(seed).integers(-127, 128, (10, 1024), np.int8), 0.001)
    scores = model.tensor((1, 10), "int8", 0.2, name=name)
    return model.serialize([model.op("FULLY_CONNECTED", [x, weights, None], scores)])


def split_by_the_cpu(name="mixed"):
    """Two convolutions and a skip connection around a float product, which no table can replace."""
    model = Model()
    first = conv(model, model.input((1, 8, 8, 4), "int8", 0.1, name="image"), 8, 1)
    real = model.op("DEQUANTIZE", [first], model.tensor(first.shape, "float32"))
    gains = model.constant(np.linspace(0.5, 1.5, 512, dtype=np.float32).reshape(first.shape))
    real = model.op("MUL", [real, gains], model.tensor(first.shape, "float32", name=name))
    second = conv(model, model.op("QUANTIZE", [real], model.like(first)), 8, 2)
    return model.serialize([model.op("ADD", [first, second], model.like(first, scale=0.2))])


def many_tensors():
    """Six inputs and six outputs of odd sizes: more than TFLite Micro passes base pointers for."""
    model = Model()
    inputs = [model.input((1, 3, 7), "int8", 0.1 * (i + 1), i) for i in range(6)]
    sums = [model.op("ADD", [inputs[i - 1], x], model.like(x, scale=0.9)) for i, x in enumerate(inputs)]
    return model.serialize(sums)


def float_model():
    model = Model()
    weights = model.constant(np.random.default_rng(0).normal(size=(4, 16)).astype(np.float32))
    x = model.input((1, 16), "float32", name="x")
    return model.serialize([model.op("FULLY_CONNECTED", [x, weights, None], model.tensor((1, 4), "float32"))])


def accumulator():
    """Adds its input to a resource variable that starts at 3."""
    model = Model()
    x = model.input((1, 8), "int8", 1.0, name="step")

    def handle(graph):
        return graph.op("VAR_HANDLE", [], graph.tensor((), "resource"), shared_name="sum", container="")

    start = Model(model)
    start.op("ASSIGN_VARIABLE", [handle(start), start.constant(np.full((1, 8), 3, np.int8), 1.0)], [])
    model.op("CALL_ONCE", [], [], init_subgraph_index=start.returns([]))
    variable = handle(model)
    total = model.op("ADD", [x, model.op("READ_VARIABLE", [variable], model.like(x))], model.like(x))
    model.op("ASSIGN_VARIABLE", [variable, total], [])
    return model.serialize([total])
