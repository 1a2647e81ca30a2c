"""Small ONNX models from text, and what ONNX Runtime computes for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from bench.common import carina


def network(inputs, body, opset=17, outputs="y"):
    """A model in ONNX's text syntax. Inputs named w... become weights, and v... positive ones."""
    declared = ", ".join(f"float {name}" for name in outputs.split())
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} net ({inputs}) => ({declared}) {{ {body.replace(';', ' ')} }}")
    rng = np.random.default_rng(0)
    for value in [value for value in model.graph.input if value.name[0] in "wv"]:
        shape = shape_of(value)
        weights = (
            rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
            if value.name[0] == "w"
            else rng.uniform(0.5, 2, shape)
        )
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), value.name))
        model.graph.input.remove(value)
    constants = {tensor.name for tensor in model.graph.initializer}
    for value in [value for value in model.graph.input if value.name in constants]:
        model.graph.input.remove(value)
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    return model


def shape_of(value):
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim]


def samples(model, count, seed=1):
    """For each input, `count` samples along a new first axis."""
    rng = np.random.default_rng(seed)
    return [rng.uniform(-2, 2, [count, *shape_of(value)]).astype(np.float32) for value in model.graph.input]


def run_runtime(model, runs):
    """The outputs of ONNX Runtime for each list of inputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Its fused 8-bit kernels saturate on some processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in session.get_inputs()]
    return [session.run(None, dict(zip(names, inputs, strict=True))) for inputs in runs]


def run_stacked(model, stacked):
    """The same for inputs and outputs that stack their samples."""
    return [np.stack(output) for output in zip(*run_runtime(model, zip(*stacked, strict=True)), strict=True)]


def compile_onnx(model, output, accelerator, *options):
    source = output.with_suffix(".onnx")
    onnx.save(model, source)
    return carina(
        "compile", source, "-o", output, "--accelerator-config", accelerator, "--effort", 0, *options
    )


def sqnr(actual, expected):
    """Signal over noise, in dB."""
    noise = np.sum((actual.astype(float).ravel() - expected.ravel()) ** 2)
    return 10 * np.log10(np.sum(expected.astype(float) ** 2) / max(noise, 1e-30))
