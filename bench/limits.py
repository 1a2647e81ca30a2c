"""How long it takes to refuse a model that is past a limit, with 2 GiB of address space."""

import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import parser

from bench.common import CARINA, CommandError, call, print_table

OPSETS = 'opset_import: ["" : 18, "local" : 1]'


def model(inputs: str, body: str, functions: str = "") -> bytes:
    text = f"<ir_version: 10, {OPSETS}> g ({inputs}) => (float[?] y) {{ {body} }} {functions}"
    return parser.parse_model(text).SerializeToString()


def many_nodes() -> bytes:
    """Serialised messages merge when they are joined."""
    one_more = onnx.ModelProto(graph=onnx.GraphProto(node=[onnx.helper.make_node("Relu", ["x"], ["y"])]))
    return model("float[1] x", "y = Relu(x)") + one_more.SerializeToString() * 1_000_000


def doubling_functions() -> bytes:
    header = f'<domain: "local", {OPSETS}>'
    functions = (
        f"{header} F{i} (v) => (w) {{ u = local.F{i + 1}(v)  w = local.F{i + 1}(u) }}" for i in range(22)
    )
    return model("float[1] x", "y = local.F0(x)", " ".join(functions))


def nested_loops(depth: int) -> bytes:
    """Each doubles what it carries, and starts the next afresh."""
    body = f"w{depth} = Concat<axis = 0>(v{depth}, v{depth})"
    for i in range(depth, 0, -1):
        graph = f"b (int64 i{i}, bool c{i}, float[?] v{i}) => (bool c{i}, float[?] w{i}) {{ {body} }}"
        body = f"u{i} = Loop(n, c, x) <body = {graph}>  w{i - 1} = Concat<axis = 0>(v{i - 1}, u{i})"
    return model("float[1] x, int64 n, bool c", f"v0 = Relu(x)  {body}  y = Relu(w0)")


def growing_expression() -> bytes:
    steps = (
        f"c{i} = Concat<axis = 0>(v{i}, x)  s{i} = Shape(c{i})  v{i + 1} = Tile(c{i}, s{i})"
        for i in range(99)
    )
    return model("float[a] v0, float[b] x", " ".join(steps) + " y = Relu(v99)")


CASES: dict[str, Callable[[], bytes]] = {
    "file size": bytes,
    "nodes": many_nodes,
    "nodes, through functions": doubling_functions,
    "rank": lambda: model(f"float[{','.join('1' * 33)}] x", "y = Relu(x)"),
    "nesting": lambda: nested_loops(25),
    "visits of nodes": lambda: nested_loops(24),
    "tensor size": lambda: model("float[1000000000] x", "y = Relu(x)"),
    "expression size": growing_expression,
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def refuse(case: str, path: Path) -> list[object]:
    with path.open("wb") as file:
        file.truncate(file.write(CASES[case]()) or 3 << 30)
    compiling = ["compile", "-o", path.with_suffix(".carina"), "--accelerator-config", "none"]
    start = cpu_seconds()
    try:
        call(
            "prlimit", f"--as={2 << 30}", CARINA, *(compiling if case == "tensor size" else ["shapes"]), path
        )
    except CommandError as error:
        return [case, error.status, cpu_seconds() - start, error.stderr.splitlines()[0].rsplit(": ")[-1]]
    return [case, 0, cpu_seconds() - start, "not refused"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [refuse(case, Path(folder, "model.onnx")) for case in CASES]
    print_table(["Past the limit on", "Exit status", "CPU s", "Message"], rows)
