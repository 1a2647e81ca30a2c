"""Shape inference beside its peers, and its time as graphs grow."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx
import onnx_ir
from onnx import helper
from onnx_shape_inference import infer_symbolic_shapes
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

from bench.common import DATA, ROOT, call, carina, print_table

Inference = Callable[[onnx.ModelProto], onnx.ModelProto]

PEERS: dict[str, Inference] = {
    "ONNX": lambda model: onnx.shape_inference.infer_shapes(model, data_prop=True),
    "ORT script": lambda model: SymbolicShapeInference.infer_shapes(model, auto_merge=True),
    "onnx-shape-inference": lambda model: onnx_ir.to_proto(infer_symbolic_shapes(onnx_ir.from_proto(model))),
}


def computed(model: onnx.ModelProto) -> set[str]:
    return {name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name}


def count_resolved(model: onnx.ModelProto) -> int:
    """The tensors whose every dimension is a number, or an expression over the inputs' dimensions."""
    symbols = [dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim]

    def is_resolved(value: onnx.ValueInfoProto) -> bool:
        tensor = value.type.tensor_type
        return tensor.HasField("shape") and all(
            dim.HasField("dim_value") or any(symbol and symbol in dim.dim_param for symbol in symbols)
            for dim in tensor.shape.dim
        )

    return len(
        computed(model) & {v.name for v in [*model.graph.value_info, *model.graph.output] if is_resolved(v)}
    )


def run_peer(infer: Inference, path: Path) -> tuple[object, float | None]:
    model = onnx.load(path)
    start = time.process_time()
    try:
        # The script prints, and leaves a file behind when it fails.
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            inferred = infer(model)
    except Exception:
        return "fails", None
    return count_resolved(inferred), 1e3 * (time.process_time() - start)


def carina_milliseconds(path: Path) -> list[float]:
    """The CPU time to import the file, to infer its shapes in a new process, and to infer them again."""
    return [float(word) for word in call(ROOT / "build/bin/time_shapes", path).split()]


def compare_with_peers() -> None:
    counts, times = [], []
    for infer in PEERS.values():  # so that what they set up once is not counted
        run_peer(infer, DATA.resolve() / "models/onnx/mnist_cnn.onnx")
    for path in sorted(DATA.glob("models/onnx/*.onnx")):
        tensors = computed(onnx.load(path))
        peers = [run_peer(infer, path.resolve()) for infer in PEERS.values()]
        _, first, ours = carina_milliseconds(path)
        script = peers[1][1]
        resolved = len(tensors - set(carina("shapes", path)["unresolved"]))
        counts.append([path.stem, len(tensors), resolved, *(count for count, _ in peers)])
        times.append(
            [path.stem, first, ours, *(ms or "-" for _, ms in peers), round(script / ours) if script else "-"]
        )
    print_table(["Tensors resolved", "All", "Carina", *PEERS], counts)
    print_table(["CPU ms", "Carina, first", "Carina", *PEERS, "ORT script / Carina"], times)


def chain(nodes: int) -> onnx.ModelProto:
    """Blocks of a convolution, a reshape through Shape, and a residual sum, with symbolic sizes."""
    body = []
    for i in range(nodes // 5):
        body += [
            helper.make_node("Conv", [f"x{i}", "w"], [f"conv{i}"], pads=[1, 1, 1, 1]),
            helper.make_node("Shape", [f"conv{i}"], [f"shape{i}"]),
            helper.make_node("Flatten", [f"conv{i}"], [f"flat{i}"]),
            helper.make_node("Reshape", [f"flat{i}", f"shape{i}"], [f"back{i}"]),
            helper.make_node("Add", [f"back{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    first = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, ["N", 1, "H", "W"])
    weights = helper.make_tensor("w", onnx.TensorProto.FLOAT, [1, 1, 3, 3], [0] * 9)
    last = onnx.ValueInfoProto(name=body[-1].output[0])
    return helper.make_model(helper.make_graph(body, "chain", [first], [last], [weights]))


def show_growth() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chain.onnx")
        for nodes in (1_000, 10_000, 100_000):
            onnx.save(chain(nodes), path)
            importing, inferring, _ = carina_milliseconds(path)
            rows.append([nodes, importing, inferring, 1e3 * inferring / nodes])
    print_table(["Nodes", "Import ms", "Inference ms", "Inference us per node"], rows)


def main() -> None:
    compare_with_peers()
    show_growth()
