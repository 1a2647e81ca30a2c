"""The weight coder on the models' own filters: size against entropy, the size estimate, and speed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import numpy.typing as npt

from bench.common import ROOT, call, integer_models, print_table
from tests.tflite_model import operator_name, parse, schema

Weights = npt.NDArray[np.int16]


def filters_of(path: Path) -> Iterator[tuple[bool, Weights]]:
    """Whether each layer is depthwise, and its weights as [O,KH,KW,C] without their zero point."""
    model = parse(path.read_bytes())
    graph = model.subgraphs[0]
    for operator in graph.operators:
        name = operator_name(model, operator)
        if name not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            continue
        tensor = graph.tensors[operator.inputs[1]]
        stored = model.buffers[tensor.buffer].data.view(
            np.int8 if tensor.type == schema.TensorType.INT8 else np.uint8
        )
        weights = stored.astype(np.int16) - np.int16(tensor.quantization.zeroPoint[0])
        if name == "DEPTHWISE_CONV_2D":
            yield True, weights.reshape(tensor.shape).transpose(3, 1, 2, 0)
        else:
            yield False, weights.reshape(tensor.shape if name == "CONV_2D" else (tensor.shape[0], 1, 1, -1))


def entropy_bytes(weights: Weights) -> float:
    counts = np.unique(weights, return_counts=True)[1]
    return float(-(counts * np.log2(counts / weights.size)).sum() / 8)


def main() -> None:
    rows, ratios, all_weights, all_seconds = [], [], 0, 0.0
    for path in integer_models():
        layers = list(filters_of(path))
        with tempfile.NamedTemporaryFile() as file:
            for depthwise, weights in layers:
                file.write(np.array([depthwise, *weights.shape], np.int16).tobytes() + weights.tobytes())
            file.flush()
            coded, total, estimate, seconds = map(
                float, call(ROOT / "build/bin/weight_probe", file.name).split()
            )
        count = sum(weights.size for _, weights in layers)
        ratios.append(coded / sum(entropy_bytes(weights) for _, weights in layers))
        all_weights, all_seconds = all_weights + count, all_seconds + seconds
        rows.append(
            [path.stem, count, int(coded), f"{ratios[-1]:.3f}", estimate / total, count / seconds / 1e6]
        )
    rows.append(
        ["all", all_weights, "", f"{geometric_mean(ratios):.3f}", "", all_weights / all_seconds / 1e6]
    )
    print_table(["Model", "Weights", "Bytes", "Over entropy", "Estimate over size", "Million/s"], rows)
