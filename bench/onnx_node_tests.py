"""Runs the node tests of the onnx package through `carina compile` and `carina run`."""

import argparse
import os
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench.common import CommandError, carina, print_table

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
NUMPY_TYPES = {
    getattr(onnx.TensorProto, name)
    for name in "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE".split()  # noqa: SIM905
}
# The inputs that decide a shape, by their names in the tests.
SHAPE_LIKE = re.compile(
    r"axes|axis|.*shape|size|sizes|scales|roi|starts|ends|steps|pads|split|repeats|depth|k|start|limit|delta"
    r"|.*_length|frame_step|num_mel_bins|trip_count"
)


@dataclass
class Outcome:
    name: str
    verdict: str  # passed, refused or wrong
    detail: str = ""


def is_numeric(name: str) -> bool:
    """Whether the test's inputs and outputs are all tensors of a numeric type that NumPy has."""
    graph = onnx.load(FOLDER / name / "model.onnx").graph
    return all(value.type.tensor_type.elem_type in NUMPY_TYPES for value in [*graph.input, *graph.output])


def names() -> list[str]:
    return [path.name for path in sorted(FOLDER.iterdir()) if is_numeric(path.name)]


def arrays(name: str, kind: str) -> list[np.ndarray]:
    paths = (FOLDER / name / "test_data_set_0").glob(f"{kind}_*.pb")
    return [
        numpy_helper.to_array(onnx.load_tensor(path))
        for path in sorted(paths, key=lambda path: int(path.stem.split("_")[1]))
    ]


def difference(actual: list[np.ndarray], expected: list[np.ndarray]) -> str:
    """With the tolerances of ONNX's own runner, or else one float32 step of the largest value."""
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"output {index} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        same = got == wanted
        if got.dtype.kind == "f":
            noise = 2.0**-23 * np.abs(wanted[np.isfinite(wanted)]).max(initial=0).astype(float)
            same = np.isclose(got, wanted, 1e-3, max(noise, 1e-7), equal_nan=True)
        if not same.all():
            return f"output {index} has {got[~same][:3]} for {wanted[~same][:3]}"
    return ""


def run(name: str, constant_shapes: bool) -> Outcome:
    model = onnx.load(FOLDER / name / "model.onnx")
    inputs = {
        value.name: array for value, array in zip(model.graph.input, arrays(name, "input"), strict=True)
    }
    for value in list(model.graph.input):
        if constant_shapes and SHAPE_LIKE.fullmatch(value.name) and inputs[value.name].ndim <= 1:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(value.name), value.name))
            model.graph.input.remove(value)
    with tempfile.TemporaryDirectory() as temporary:
        source, package, given, results = (
            Path(temporary, f) for f in ("m.onnx", "m.carina", "i.npz", "o.npz")
        )
        onnx.save(model, source)
        np.savez(given, *inputs.values())
        try:
            carina("compile", source, "-o", package, "--accelerator-config", "none", "--effort", 0)
            carina("run", package, "--output", results, *(["--input", given] if inputs else []))
        except CommandError as error:
            reason = error.stderr.strip().replace(f"{source}: ", "")
            return Outcome(name, "refused" if error.status == 1 and reason else "wrong", reason)
        with np.load(results) as outputs:
            wrong = difference([outputs[key] for key in outputs.files], arrays(name, "output"))
    return Outcome(name, "wrong" if wrong else "passed", wrong)


def has_shape_like_input(name: str) -> bool:
    return any(
        SHAPE_LIKE.fullmatch(value.name) for value in onnx.load(FOLDER / name / "model.onnx").graph.input
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the tests' names")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    chosen = [name for name in names() if re.search(options.only, name)]
    with ThreadPoolExecutor(options.jobs) as pool:
        given = list(pool.map(lambda name: run(name, False), chosen))
        constant = list(pool.map(lambda o: run(o.name, True) if has_shape_like_input(o.name) else o, given))
    rows = []
    for label, outcomes in (("as they stand", given), ("shape-like inputs constant", constant)):
        for outcome in outcomes:
            if outcome.verdict != "passed" and (outcomes is given or outcome not in given):
                print(f"{outcome.verdict} ({label}) {outcome.name}: {outcome.detail}")
        counts = Counter(outcome.verdict for outcome in outcomes)
        share = f"{counts['passed'] / len(chosen):.1%}"
        rows.append([label, len(chosen), counts["passed"], share, counts["refused"], counts["wrong"]])
    print()
    print_table(["Node tests", "All", "Passed", "Share", "Refused", "Wrong"], rows)
