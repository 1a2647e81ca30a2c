"""Static libraries under QEMU. Their self-tests compare with this machine's plain kernels."""

import re

import numpy as np
import pytest

from bench.common import ROOT, call, carina
from bench.cortex_m import TICKS_PER_INSTRUCTION, run_firmware, runtime_code_bytes
from tests.carina_cli import run_compiled
from tests.oracle import assert_same, run_micro
from tests.tflite_model import Model

DIGITS = ROOT / "examples/digits/digits.tflite"


def pointwise(m, x, rng, channels):
    scales = rng.uniform(0.001, 0.002, channels)
    weights = m.constant(rng.integers(-127, 128, (channels, 1, 1, x.shape[3]), np.int8), scales)
    bias = m.constant(rng.integers(-999, 999, channels, np.int32), scales * x.scale)
    result = m.like(x, [*x.shape[:3], channels])
    return m.op("CONV_2D", [x, weights, bias], result, stride_h=1, stride_w=1)


def split_model():
    """Two convolutions for the NPU, with a float function between them."""
    rng = np.random.default_rng(1)
    m = Model()
    x = pointwise(m, m.input([1, 3, 4, 8], "int8", 0.05, 3), rng, 16)
    real = m.op("DEQUANTIZE", [x], m.tensor(x.shape, "float32"))
    summed = m.op("CUMSUM", [real, 3], m.like(real))
    return m.serialize([pointwise(m, m.op("QUANTIZE", [summed], m.like(x, scale=0.25)), rng, 5)])


@pytest.mark.parametrize(
    "target, variables",
    [
        ("cortex-m55", {}),
        ("cortex-m55", {"CORTEX_M": "cortex-m85"}),
        ("aarch64", {}),
        ("aarch64", {"AARCH64": "aarch64-neon", "AARCH64_CPU": "cortex-a53"}),
    ],
)
def test_on_the_cpu_alone(target, variables, tmp_path):
    assert "self-test passed" in run_firmware(target, DIGITS, tmp_path, **variables)


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u65-256"])
def test_split_between_npu_and_cpu(npu, tmp_path):
    (tmp_path / "m.tflite").write_bytes(split_model())
    printed = run_firmware("split", tmp_path / "m.tflite", tmp_path, NPU=npu)
    assert "self-test passed" in printed and printed.count(f"ticks  {npu}") == 2 and "CUMSUM" in printed
    assert runtime_code_bytes(tmp_path / "model.a") <= 4096
    needed = set(re.findall(r" U (\w+)", call("arm-none-eabi-nm", tmp_path / "model.a")))
    assert all(name.startswith(("model_kernel_", "ethosu_", "__aeabi_", "mem")) for name in needed), needed


def test_what_the_cortex_m_leaves_to_helper_functions(tmp_path):
    m = Model()
    x = m.input([40], "int16")
    real = m.op(
        "MUL", [m.op("CAST", [x], m.tensor([40], "float32")), np.float32([1e9])], m.tensor([40], "float32")
    )
    wide = m.op("CAST", [real], m.tensor([40], "int64"))
    quotient = m.op("FLOOR_DIV", [wide, np.arange(1, 41)], m.like(wide))
    back = m.op("CAST", [quotient], m.tensor([40], "float32"))
    (tmp_path / "m.tflite").write_bytes(m.serialize([quotient, back, m.op("SIN", [real], m.like(real))]))
    assert "self-test passed" in run_firmware("cortex-m55", tmp_path / "m.tflite", tmp_path)


def test_helium_reaches_four_macs_an_instruction(tmp_path):
    m = Model()
    y = pointwise(m, m.input([1, 25, 5, 64], "int8", 0.05, -128), np.random.default_rng(1), 64)
    (tmp_path / "m.tflite").write_bytes(m.serialize([y]))
    (ticks,) = re.findall(r"(\d+) ticks", run_firmware("cortex-m55", tmp_path / "m.tflite", tmp_path))
    assert 125 * 64 * 64 / (int(ticks) / TICKS_PER_INSTRUCTION) >= 4


@pytest.mark.parametrize(
    "host, instruction", [("x86-64", "vpmaddwd"), ("x86-64-avx512", "vpdpbusd"), ("aarch64", "sdot")]
)
def test_dot_product_instruction_is_used(host, instruction, tmp_path):
    carina("compile", DIGITS, "-o", tmp_path / "m.a", "--accelerator-config", "none", "--host", host)
    assert instruction in call(
        "llvm-objdump-22", "-d", "--mattr=+dotprod" if host == "aarch64" else "-C", tmp_path / "m.a"
    )


def test_two_models_link_together_and_a_self_test_can_fail(tmp_path):
    for name in ("first", "second"):
        carina("compile", DIGITS, "-o", tmp_path / f"{name}.a", "--accelerator-config", "none", "--self-test")
    (tmp_path / "main.cpp").write_text("""
        #include <cstdio>
        #include "first.h"
        #include "second.h"
        static char arena[FIRST_ARENA_BYTES] FIRST_ARENA_ATTRIBUTES;
        int main() {
          first_context a;
          second_context b;
          if (first_init(&a, arena, sizeof arena, nullptr, 0)) return 1;
          if (second_init(&b, arena, sizeof arena, nullptr, 0)) return 1;
          auto scribble = [](void*, const char*, int) { for (char& c : arena) c = 1; return 0; };
          second_set_hook(&b, scribble, nullptr);
          std::printf("%s; ", first_status_text(first_self_test(&a)));
          std::printf("%s", second_status_text(second_self_test(&b)));
        }""")
    archives = ["-Wl,--whole-archive", tmp_path / "first.a", tmp_path / "second.a", "-Wl,--no-whole-archive"]
    call("g++", "-Wall", "-Werror", tmp_path / "main.cpp", *archives, "-o", tmp_path / "main")
    assert call(tmp_path / "main") == "no error; the self-test's output differs from the expected one"


def test_a_package_of_the_first_format_still_runs(tmp_path):
    """format1.carina is split_model() for ethos-u55-128 and x86-64-sse4. It is never written again."""
    stored = tmp_path / "stored.carina"
    stored.write_bytes((ROOT / "tests/runtime/format1.carina").read_bytes())
    inputs = [np.arange(96, dtype=np.int8).reshape(1, 3, 4, 8)]
    assert_same(run_compiled(stored, inputs), run_micro(split_model(), [inputs])[0])
