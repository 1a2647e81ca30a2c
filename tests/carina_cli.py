"""Compiles and runs models with build/bin/carina."""

import numpy as np

from bench.common import carina

U55_U65 = [f"ethos-u55-{macs}" for macs in (32, 64, 128, 256)] + ["ethos-u65-256", "ethos-u65-512"]
U85 = [f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048)]
ACCELERATORS = U55_U65 + U85


def compile_model(content, output, accelerator, *options):
    """Compiles a .tflite model's bytes to the path `output`, and returns the summary."""
    model = output.with_name(f"{output.stem}_source.tflite")
    model.write_bytes(content)
    return carina("compile", model, "-o", output, "--accelerator-config", accelerator, *options)


def run_compiled(compiled, inputs, *options):
    """The outputs for a list of arrays, both in the model's order."""
    input_file, output_file = compiled.with_suffix(".in.npz"), compiled.with_suffix(".out.npz")
    np.savez(input_file, *inputs)
    carina("run", compiled, "--input", input_file, "--output", output_file, *options)
    with np.load(output_file) as outputs:
        return [outputs[name] for name in outputs.files]


def run_consecutively(compiled, runs, *options):
    """The outputs of each run, with state kept between them."""
    outputs = run_compiled(compiled, [np.stack(arrays) for arrays in zip(*runs, strict=True)], *options)
    return [list(run) for run in zip(*[array.reshape(len(runs), -1) for array in outputs], strict=True)]
