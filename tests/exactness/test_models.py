"""Real models against the oracle. CARINA_ALL_CONFIGURATIONS=1 tries each on every NPU, in both modes."""

import functools
import os
import zlib

import numpy as np
import pytest

from bench.common import DATA, integer_models
from tests.carina_cli import ACCELERATORS, compile_model, run_compiled, run_consecutively
from tests.oracle import assert_same, model_path, needs_models, random_inputs, run_oracle
from tests.tflite_model import cut_at_logits

pytestmark = needs_models

MODELS = [path.stem for path in integer_models()]
STATEFUL = ("dtln_noise_suppression_int8", "micro_wake_word_okay_nabu_int8")
# Nothing of these stays on the CPU, but for conversions from and to float.
WHOLLY_ON_NPU = ("mlperf", "person_detect", "micro_speech", "ds_cnn", "mobilenet_v2", "mcunet", "yolo")


@functools.cache
def reference(name, logits):
    """The model, inputs for consecutive runs, and the oracle's outputs."""
    content = model_path(name).read_bytes()
    if logits and not (content := cut_at_logits(content)):
        pytest.skip("it does not end in a softmax or a sigmoid")
    rng = np.random.default_rng(0)
    runs = [
        random_inputs(content, rng) for _ in range(12 if name in STATEFUL else 1 if len(content) > 1e6 else 2)
    ]
    return content, runs, run_oracle(content, runs)


def configurations(name, variant):
    if os.environ.get("CARINA_ALL_CONFIGURATIONS"):
        return [(accelerator, mode) for accelerator in ACCELERATORS for mode in ("Performance", "Size")]
    choice = zlib.crc32(f"{name} {variant}".encode())
    return [(ACCELERATORS[choice % len(ACCELERATORS)], "Size" if choice % 3 == 0 else "Performance")]


@pytest.mark.parametrize("suffix", ["carina", "tflite"])
@pytest.mark.parametrize("logits", [False, True], ids=["outputs", "logits"])
@pytest.mark.parametrize("name", MODELS)
def test_model_is_bit_exact(name, logits, suffix, tmp_path):
    content, runs, expected = reference(name, logits)
    compiled = tmp_path / f"model.{suffix}"
    for accelerator, mode in configurations(name, (logits, suffix)):
        summary = compile_model(content, compiled, accelerator, "--optimise", mode)
        if name.startswith(WHOLLY_ON_NPU):
            left = [op["type"] for op in summary["cpu_operators"]]
            assert left in ([], ["QUANTIZE", "DEQUANTIZE"] * name.startswith("mcunet"))
        for actual, wanted in zip(run_consecutively(compiled, runs), expected, strict=True):
            assert_same(actual, wanted, f"{accelerator} {mode}")


@pytest.mark.parametrize("name", ["mlperf_ic01_resnet8_float", "keyword_transformer_kwt1"])
def test_float_model_matches_within_rounding(name, tmp_path):
    content, runs, expected = reference(name, False)
    compile_model(content, tmp_path / "model.carina", "none", "--effort", 0)
    assert_same(run_compiled(tmp_path / "model.carina", runs[0]), expected[0])


@pytest.mark.parametrize(
    ("name", "data", "offset", "accuracy"),
    [
        ("mlperf_ic01_resnet8_int8", "ic01_cifar10", 128, 0.882),
        ("mlperf_vww01_mobilenet_v1_int8", "vww01_coco", 128, 0.840),
        ("mlperf_kws01_dscnn_int8", "kws01_speech_commands", 0, 0.901),
    ],
)
def test_accuracy_is_the_reference_kernels(name, data, offset, accuracy, tmp_path):
    samples = np.load(DATA / "models" / "data" / f"{data}.npz")
    compile_model(model_path(name).read_bytes(), tmp_path / "model.carina", "ethos-u55-128")
    (scores,) = run_compiled(tmp_path / "model.carina", [np.int8(samples["x"].astype(int) - offset)])
    assert np.mean(scores.argmax(-1) == samples["y"]) == pytest.approx(accuracy)
