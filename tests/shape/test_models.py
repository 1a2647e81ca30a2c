"""Holds the inferred expressions of real models against the shapes that other runtimes compute."""

import numpy as np
import onnx
import onnxruntime
import pytest

from bench.common import DATA, carina

ONNX_MODELS = sorted(DATA.glob("models/onnx/*.onnx"))
TFLITE_MODELS = sorted(DATA.glob("models/tflite/*.tflite"))
# Values for a model's symbols, in the order in which its inputs have them. Some break its conditions.
SIZES = {
    "yunet_n_dynamic": [
        (1, 96, 160),
        (2, 32, 64),
        (1, 31, 95),
        (3, 64, 32),
        (1, 48, 64),
        (1, 64, 100),
        (1, 16, 32),
    ],
    "ppocr_v2_cls": [(1, 48, 192), (2, 48, 37), (1, 33, 3), (3, 65, 100)],
    "silero_vad_16k": [(1, 576), (3, 192), (2, 703), (1, 704), (1, 191)],
}


def session_with_every_tensor(path):
    model = onnx.load(path)
    declared = {value.name for value in model.graph.output}
    for node in model.graph.node:
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in node.output if n and n not in declared)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def evaluate(tensor, symbols):
    return tuple(eval(str(dim), {}, symbols) for dim in tensor["shape"])


@pytest.mark.parametrize("path", ONNX_MODELS, ids=lambda path: path.stem)
def test_expressions_and_conditions_agree_with_onnx_runtime(path):
    report = carina("shapes", path, "--strict")
    session = session_with_every_tensor(path)
    inputs = {value.name: report["tensors"][value.name] for value in session.get_inputs()}
    names = dict.fromkeys(
        dim for tensor in inputs.values() for dim in tensor["shape"] if isinstance(dim, str)
    )
    for sizes in SIZES.get(path.stem, [()]):
        symbols = dict(zip(names, sizes, strict=True))
        feed = {name: np.zeros(evaluate(tensor, symbols), tensor["dtype"]) for name, tensor in inputs.items()}
        if not all(eval(condition, {}, symbols) for condition in report["conditions"]):
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                session.run(None, feed)
            continue
        for value, actual in zip(session.get_outputs(), session.run(None, feed), strict=True):
            tensor = report["tensors"][value.name]
            assert (tensor["dtype"], evaluate(tensor, symbols)) == (actual.dtype.name, actual.shape), (
                value.name
            )


@pytest.mark.parametrize("path", TFLITE_MODELS, ids=lambda path: path.stem)
def test_every_tensor_of_a_tflite_model_is_resolved(path):
    report = carina("shapes", path, "--strict")
    assert report["unresolved"] == report["deferred_conflicts"] == report["diagnostics"] == []
