"""The simulator on Vela's output: exactness on all NPUs, and speed beside LiteRT's reference kernels."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.common import CARINA, CommandError, integer_models, print_table
from bench.vela import timed
from tests.carina_cli import ACCELERATORS, run_consecutively
from tests.oracle import random_inputs, run_oracle
from tests.simulator.vela import compile_with_vela
from tests.tflite_model import cut_at_logits, parse, serialize


def exactness(content: bytes, accelerator: str, runs: list, expected: list, folder: Path) -> str:
    try:
        actual = run_consecutively(compile_with_vela(content, accelerator, folder), runs)
    except CommandError as error:
        return f"{accelerator}: {error.stderr.strip()[-200:]}"
    difference = max(
        np.abs(np.float64(got).ravel() - np.float64(wanted).ravel()).max()
        for run, wanted_run in zip(actual, expected, strict=True)
        for got, wanted in zip(run, wanted_run, strict=True)
    )
    return f"{accelerator}: off by {difference:g}" if difference else ""


def print_exactness(models: list[Path], accelerators: list[str], folder: Path) -> None:
    rows, faults = [], []
    for model in models:
        row: list[object] = [model.stem]
        for content in (model.read_bytes(), cut_at_logits(model.read_bytes())):
            if content is None:
                row.append("")
                continue
            rng = np.random.default_rng(0)
            runs = [random_inputs(content, rng) for _ in range(2 if len(content) > 500_000 else 8)]
            expected = run_oracle(content, runs)
            results = [
                exactness(content, accelerator, runs, expected, folder) for accelerator in accelerators
            ]
            faults += [f"{model.stem}, {result}" for result in results if result]
            row.append(f"{results.count('')} of {len(results)}")
        rows.append(row)
    print("## NPUs on which Vela's output equals the oracle\n")
    print_table(["Model", "Outputs", "Logits"], rows)
    print(*faults, sep="\n")


def reference_seconds(content: bytes) -> float:
    model = parse(content)
    for tensor in model.subgraphs[0].tensors:
        if tensor.quantization and np.size(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0  # LiteRT refuses what older converters wrote here
    interpreter = Interpreter(
        model_content=serialize(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for details, array in zip(
        interpreter.get_input_details(), random_inputs(content, np.random.default_rng(0)), strict=True
    ):
        interpreter.set_tensor(details["index"], array)
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.1:
        start = time.thread_time()
        interpreter.invoke()
        times.append(time.thread_time() - start)
    return statistics.median(times)


def print_speed(models: list[Path], accelerator: str, folder: Path) -> None:
    rows = []
    for model in models:
        compiled = compile_with_vela(model.read_bytes(), accelerator, folder)
        reference = reference_seconds(model.read_bytes())
        repeats = 3 + int(1.5 / reference)
        (_, whole), (_, longer) = (
            timed(CARINA, "run", compiled, "--threads", 1, "--repeat", n) for n in (1, 1 + repeats)
        )
        ours = (longer - whole) / repeats
        rows.append([model.stem, f"{1000 * ours:.3f}", f"{1000 * reference:.3f}", reference / ours, whole])
    print(f"## CPU time on one thread, {accelerator}\n")
    print_table(["Model", "Simulator ms", "LiteRT reference ms", "ratio", "carina run, CPU s"], rows)
    print("The last column is the whole process: loading, checking, timing and one inference.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[""], metavar="TEXT", help="parts of names")
    parser.add_argument("--accelerators", nargs="+", default=ACCELERATORS, choices=ACCELERATORS)
    parser.add_argument("--parts", nargs="+", default=["exactness", "speed"], choices=["exactness", "speed"])
    args = parser.parse_args()
    models = [model for model in integer_models() if any(text in model.stem for text in args.models)]
    if not models:
        print("Skipped: no such models; see CARINA_TEST_DATA.")
        return
    with tempfile.TemporaryDirectory() as folder:
        if "exactness" in args.parts:
            print_exactness(models, args.accelerators, Path(folder))
        if "speed" in args.parts:
            print_speed(models, "ethos-u85-256", Path(folder))


if __name__ == "__main__":
    main()
