"""Whole models on one thread of this machine, beside LiteRT with XNNPACK and ONNX Runtime."""

import argparse
import os
import re
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import tflite
from ai_edge_litert.interpreter import Interpreter

from bench.common import DATA, CommandError, carina, print_table

INPUT_SHAPES = {
    "silero_vad_16k": "input:1,576;state:2,1,128",
    "yunet_n_dynamic": "input:1,3,96,160",
    "ppocr_v2_cls": "x:1,3,48,192",
}
ROUNDS = 7
ROUND_SECONDS = 0.03

Peer = Callable[[], object]


def models() -> list[Path]:
    return sorted(DATA.glob("models/tflite/*.tflite")) + sorted(DATA.glob("models/onnx/*.onnx"))


def compile_for_cpu(model: Path, output: Path, *options: object) -> None:
    shapes = ["--input-shape", INPUT_SHAPES[model.stem]] if model.stem in INPUT_SHAPES else []
    carina("compile", model, "-o", output, "--accelerator-config", "none", *shapes, *options)


def random_array(shape: list[int], dtype: np.dtype) -> np.ndarray:
    rng = np.random.default_rng(1)
    if dtype.kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    if dtype == np.int64:
        return np.full(shape, 16000, dtype)  # the only such input is a sample rate
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def onnx_session(model: Path) -> tuple[onnxruntime.InferenceSession, dict[str, np.ndarray]]:
    """With inputs for it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    given = dict(part.split(":") for part in INPUT_SHAPES.get(model.stem, "").split(";") if part)
    return session, {
        x.name: random_array(
            [int(size) for size in given[x.name].split(",")] if x.name in given else x.shape,
            np.dtype(np.float32 if x.type == "tensor(float)" else np.int64),
        )
        for x in session.get_inputs()
    }


def load_onnx_runtime(model: Path) -> tuple[Peer, list[np.ndarray]]:
    session, inputs = onnx_session(model)
    # Bound buffers leave out the conversions to and from NumPy, as Carina's figure does.
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return lambda: session.run_with_iobinding(binding), list(inputs.values())


def with_valid_bias_axes(model: Path) -> bytes:
    """LiteRT refuses person_detect, whose biases claim to be quantised along axis 3."""
    content = bytearray(model.read_bytes())
    graph = tflite.Model.GetRootAs(content).Subgraphs(0)
    for tensor in map(graph.Tensors, range(graph.TensorsLength())):
        if tensor.ShapeLength() == 1 and tensor.Quantization() and tensor.Quantization().QuantizedDimension():
            table = tensor.Quantization()._tab
            content[table.Pos + table.Offset(16)] = 0  # the seventh field
    return bytes(content)


def load_litert(model: Path) -> tuple[Peer, list[np.ndarray]]:
    interpreter = Interpreter(model_content=with_valid_bias_axes(model), num_threads=1)
    interpreter.allocate_tensors()
    inputs = [random_array(x["shape"], np.dtype(x["dtype"])) for x in interpreter.get_input_details()]
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    return interpreter.invoke, inputs


def median_seconds(run: Peer, repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(model: Path, folder: Path) -> tuple[float, float]:
    """The peer's seconds and Carina's: each the best of the medians of alternating rounds."""
    peer, inputs = (load_onnx_runtime if model.suffix == ".onnx" else load_litert)(model)
    package, given = folder / "model.carina", folder / "inputs.npz"
    compile_for_cpu(model, package)
    np.savez(given, *inputs)
    repeat = max(3, int(ROUND_SECONDS / median_seconds(peer, 3)))
    rounds = [
        (
            median_seconds(peer, repeat),
            carina("run", package, "--input", given, "--threads", 1, "--repeat", repeat)["seconds"],
        )
        for _ in range(ROUNDS)
    ]
    return min(theirs for theirs, _ in rounds), min(ours for _, ours in rounds)


def time_compilations(folder: Path) -> None:
    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    os.environ["CARINA_CACHE_DIR"] = str(folder / "cache")
    rows = []
    for label in ("cold", "cached"):
        start, cpu_start = time.perf_counter(), cpu_seconds()
        compile_for_cpu(DATA / "models/tflite/mobilenet_v2_100_224_int8.tflite", folder / "model.carina")
        rows.append([label, time.perf_counter() - start, cpu_seconds() - cpu_start])
    del os.environ["CARINA_CACHE_DIR"]
    print_table(["Compiling MobileNetV2", "Seconds", "CPU seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the models' names")
    only = parser.parse_args().only
    rows: list[list[object]] = []
    ratios = []
    with tempfile.TemporaryDirectory() as temporary:
        for model in [path for path in models() if re.search(only, path.name)]:
            try:
                theirs, ours = compare(model, Path(temporary))
            except (CommandError, RuntimeError, ValueError) as error:
                print(f"{model.name} is left out: {error}")
                continue
            ratios.append(theirs / ours)
            rows.append([model.name, theirs * 1e6, ours * 1e6, ratios[-1]])
        if ratios:
            rows += [
                ["Geometric mean", "", "", statistics.geometric_mean(ratios)],
                ["Worst", "", "", min(ratios)],
            ]
            print_table(["Model", "Peer, us", "Carina, us", "Speed-up"], rows)
        if ratios and not only:
            time_compilations(Path(temporary))
