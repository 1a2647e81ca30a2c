"""Seeded random quantised graphs, each compiled for some NPU and held against the oracle.

python -m tests.exactness.random_graphs --first 1000 --count 20000
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np

from bench.common import CommandError
from tests.carina_cli import ACCELERATORS, compile_model, run_compiled
from tests.exactness.layers import LAYERS, DoesNotFit, RandomModel
from tests.oracle import assert_same, random_inputs, run_oracle


def add_layer(model, name, x):
    """The layer's result, or None if it does not fit `x`."""
    function, types, _ = LAYERS[name]
    operators, inputs = len(model.graph.operators), len(model.inputs)
    try:
        y = function(model, x) if x.dtype in types else None
    except DoesNotFit:
        del model.graph.operators[operators:], model.graph.inputs[inputs:], model.inputs[inputs:]
        return None
    if y is not None and y.scale is not None:
        model.activations.append(y)
    return y


def random_graph(seed, layers=None):
    """A .tflite model. Whatever nothing reads is an output, and so are a few tensors in between."""
    model = RandomModel(seed)
    model.new_input(model.pick(*["int8"] * 7, "int16", "int16", "uint8"))
    names = list(LAYERS)
    weights = np.array([weight for *_, weight in LAYERS.values()])
    wanted, results = model.between(2, 12), []
    while len(results) < min(wanted, layers or wanted):
        x = model.activations[-1] if model.chance(0.75) else model.pick(*model.activations)
        if y := add_layer(model, model.rng.choice(names, p=weights / weights.sum()), x):
            results.append(y)
    read = {index for operator in model.graph.operators for index in operator.inputs}
    computed = dict.fromkeys([*model.activations[1:], *results])
    return model.serialize([y for y in computed if y.index not in read or model.chance(0.1)])


def compile_with_some_budget(content, output, accelerator, rng):
    """Compiles for speed, for size, or for a limit just above the least that fits."""
    modes = ["Shared_Sram", "Sram_Only"] if "u55" in accelerator else ["Shared_Sram", "Dedicated_Sram"]
    options = ["--memory-mode", rng.choice(modes)]
    budget = rng.choice(["none", "least", "tight"])
    if budget == "least":
        options += ["--optimise", "Size"]
    if budget != "tight":
        return compile_model(content, output, accelerator, *options)
    least = compile_model(content, output, accelerator, *options, "--optimise", "Size")["sram_bytes"]
    limit = int(least * rng.uniform(1, 1.6)) + int(rng.integers(0, 4096))
    summary = compile_model(content, output, accelerator, *options, "--arena-cache-size", limit)
    assert summary["sram_bytes"] <= limit
    return summary


def check_seed(seed, folder, on_cpu=False, layers=None):
    content = random_graph(seed, layers)
    rng = np.random.default_rng(seed)
    inputs = random_inputs(content, rng)
    (expected,) = run_oracle(content, [inputs])
    accelerator = ACCELERATORS[seed % len(ACCELERATORS)]
    compiled = folder / "random.carina"
    compile_with_some_budget(content, compiled, accelerator, rng)
    assert_same(run_compiled(compiled, inputs), expected, f"seed {seed} on {accelerator}:")
    if on_cpu:
        compile_model(content, compiled, "none")
        assert_same(run_compiled(compiled, inputs), expected, f"seed {seed} on the CPU:")
