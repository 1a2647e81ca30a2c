"""Holds a model's accuracy, cycles and SRAM in CI, with no board: run it with pytest."""

from pathlib import Path

import carina
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

MODEL = Path(__file__).parent.parent / "digits/digits.tflite"


@pytest.fixture(scope="module")
def program() -> carina.Program:
    return carina.compile(MODEL, accelerator_config="ethos-u55-128")


def test_accuracy(program: carina.Program) -> None:
    digits = load_digits()
    _, images, _, labels = train_test_split(digits.images[..., None] / 16, digits.target, random_state=1)
    tensor = program.profiles[0]["input_tensors"][0]
    quantised = np.round(images / tensor["scale"] + tensor["zero_point"]).astype(np.int8)
    _, figures = program.evaluate(quantised, labels)
    assert figures["top1"] >= 0.95


def test_budget(program: carina.Program) -> None:
    assert program.summary["cpu_operators"] == []
    assert program.summary["npu_cycles"] <= 30_000
    assert program.summary["sram_bytes"] <= 16 * 1024


def test_outputs_are_the_models(program: carina.Program) -> None:
    assert carina.validate(MODEL, program)["ok"]
