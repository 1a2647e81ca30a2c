"""Accuracy and cycles of quantised ONNX models and of --calibrate, on the simulator."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.common import DATA, carina, print_table

MODELS = DATA / "models"
U55 = ("--accelerator-config", "ethos-u55-128")
CONVERSIONS = {"QUANTIZE", "DEQUANTIZE"}


def other_cpu_operators(summary: dict[str, Any]) -> int:
    return sum(operator["type"] not in CONVERSIONS for operator in summary["cpu_operators"])


def classify(package: Path, inputs: np.ndarray) -> np.ndarray:
    given, results = package.with_suffix(".in.npz"), package.with_suffix(".out.npz")
    np.savez(given, inputs[:, None])
    carina("run", package, "--input", given, "--output", results)
    with np.load(results) as outputs:
        return outputs[outputs.files[0]].reshape(len(inputs), -1).argmax(1)


def stated(package: Path, name: str, inputs: np.ndarray) -> list[object]:
    path = MODELS / "onnx" / f"{name}.onnx"
    summary = carina("compile", path, "-o", package, *U55)
    session = onnxruntime.InferenceSession(path)
    expected = [session.run(None, {session.get_inputs()[0].name: x[None]})[0].argmax() for x in inputs]
    agreement = np.mean(classify(package, inputs) == expected)
    return [name, len(inputs), f"{agreement:.1%}", summary["npu_cycles"], other_cpu_operators(summary)]


def calibrated(
    package: Path, path: Path, images: np.ndarray, labels: np.ndarray, cycles: int
) -> list[object]:
    data = package.with_name("calibration.npz")
    np.savez(data, images[:100])
    carina("compile", path, "-o", package, "--accelerator-config", "none")
    before = np.mean(classify(package, images[100:]) == labels[100:])
    summary = carina("compile", path, "-o", package, *U55, "--calibrate", data)
    after = np.mean(classify(package, images[100:]) == labels[100:])
    ratio = f"{summary['npu_cycles'] / cycles:.3f}"
    return [path.name, f"{before:.2%}", f"{after:.2%}", summary["npu_cycles"], ratio]


def with_profiles(package: Path, name: str, samples: np.ndarray, shape: str, dims: str) -> list[object]:
    data = package.with_name("calibration.npz")
    np.savez(data, samples)
    options = ("--calibrate", data, "--input-shape", shape, "--dynamic-dims", dims)
    summary = carina("compile", MODELS / "onnx" / f"{name}.onnx", "-o", package, *U55, *options)
    worst = min(output["sqnr"] for output in summary["quantization"]["outputs"])
    return [name, dims, other_cpu_operators(summary), summary["constant_bytes"], worst]


def main() -> None:
    cifar, words = (
        np.load(MODELS / "data/ic01_cifar10.npz"),
        np.load(MODELS / "data/kws01_speech_commands.npz"),
    )
    images, labels = cifar["x"].astype(np.float32), cifar["y"]
    features = (words["x"].reshape(-1, 490).astype(np.float32) - 83) * np.float32(0.5847029)
    photos = np.load(MODELS / "data/vww01_coco.npz")["x"][:50].transpose(0, 3, 1, 2).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "m.carina")
        print_table(
            ["QDQ model", "Samples", "Same top-1 as ONNX Runtime", "NPU cycles", "Other CPU operators"],
            [
                stated(package, "mlperf_ic01_resnet8_qdq", images),
                stated(package, "mlperf_kws01_dscnn_qdq", features),
            ],
        )
        cycles = carina("compile", MODELS / "tflite/mlperf_ic01_resnet8_int8.tflite", "-o", package, *U55)[
            "npu_cycles"
        ]
        print_table(
            ["Calibrated on 100 images", "Float", "int8", "NPU cycles", "Over the int8 TFLite model's"],
            [
                calibrated(
                    package,
                    MODELS / "onnx/mlperf_ic01_resnet8_float.onnx",
                    images.transpose(0, 3, 1, 2),
                    labels,
                    cycles,
                ),
                calibrated(
                    package, MODELS / "tflite/mlperf_ic01_resnet8_float.tflite", images, labels, cycles
                ),
            ],
        )
        print_table(
            [
                "Calibrated with profiles",
                "Sizes",
                "Other CPU operators",
                "Constant bytes",
                "Worst output, dB",
            ],
            [
                with_profiles(package, "yunet_n_dynamic", photos, "input:1,3,-1,-1", "96,96;96,160;192,192"),
                with_profiles(
                    package, "ppocr_v2_cls", photos[:, :, :48] / 127.5 - 1, "x:1,3,48,-1", "96;144;192"
                ),
            ],
        )
