"""The MLPerf Tiny models on QEMU's Cortex-M55: instructions, which are not cycles, and the runtime's size."""

import math
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import tflite

from bench.common import DATA, ROOT, call, print_table

TICKS_PER_INSTRUCTION = 0.64  # 32 ns at 20 MHz; a loop of a million instructions counts 640,004
KINDS = ("pointwise", "3x3", "other", "depthwise")


def run_firmware(target: str, model: Path, folder: Path, **variables: object) -> str:
    """Builds and runs a target of examples/firmware, and gives what it prints."""
    settings = [f"{name}={value}" for name, value in (variables | {"MODEL": model, "OUT": folder}).items()]
    return call("make", "--silent", "-C", ROOT / "examples/firmware", target, *settings)


def convolutions(model: Path) -> dict[int, tuple[str, int]]:
    """The kind and the multiply-accumulates of each, by its index in the model."""
    file = tflite.Model.GetRootAs(model.read_bytes())
    graph = file.Subgraphs(0)
    found = {}
    for index in range(graph.OperatorsLength()):
        operator = graph.Operators(index)
        name = tflite.opcode2name(file.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if name not in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            continue
        weights = graph.Tensors(operator.Inputs(1)).ShapeAsNumpy().tolist()
        pixels = math.prod(graph.Tensors(operator.Outputs(0)).ShapeAsNumpy().tolist()[1:3])
        kind = {(1, 1): "pointwise", (3, 3): "3x3"}.get((weights[1], weights[2]), "other")
        found[index] = (kind if name == "CONV_2D" else "depthwise", pixels * math.prod(weights))
    return found


def runtime_code_bytes(archive: Path) -> int:
    """All code of the library that is no kernel, whether the firmware calls it or not."""
    member = call("arm-none-eabi-size", "-A", archive).split("Total")[0]
    return sum(map(int, re.findall(r"^\.text\S*\s+(\d+)", member, re.MULTILINE)))


def main() -> None:
    rows: list[list[object]] = []
    macs: dict[tuple[str, str], int] = defaultdict(int)
    spent: dict[tuple[str, str], float] = defaultdict(float)

    def rates(name: str) -> list[object]:
        return [macs[name, kind] / spent[name, kind] if macs[name, kind] else "" for kind in KINDS]

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for model in sorted(DATA.glob("models/tflite/mlperf_*_int8.tflite")):
            layers, total = convolutions(model), 0.0
            printed = run_firmware("cortex-m55", model, folder)
            for ticks, node in re.findall(r"(\d+) ticks .*?\(node (\d+)\)", printed):
                instructions = int(ticks) / TICKS_PER_INSTRUCTION
                total += instructions
                kind, count = layers.pop(int(node), ("", 0))
                for name in (model.stem, "All"):
                    macs[name, kind] += count
                    spent[name, kind] += instructions
            stack = re.findall(r"STACK_BYTES (\d+)", (folder / "model.h").read_text())[0]
            rows.append([model.stem, round(total), int(stack), *rates(model.stem)])
        if not rows:
            print("CARINA_TEST_DATA has no models")
            return
        rows.append(["All", "", "", *rates("All")])
        print_table(
            ["Model", "Instructions", "Stack bytes", *(f"MACs/instr., {kind}" for kind in KINDS)], rows
        )
        run_firmware("split", model, folder)
        size = runtime_code_bytes(folder / "model.a")
        print(f"The runtime, with the NPU and the self-test, has {size:,} bytes of code.")
