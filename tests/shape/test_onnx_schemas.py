"""Every version of every ai.onnx operator has a rule, which takes all its operands and attributes."""

import json
import subprocess

import onnx
import pytest
from onnx import AttributeProto, defs, helper

from bench.common import CARINA

VALUES = {
    AttributeProto.INT: 1,
    AttributeProto.INTS: [1],
    AttributeProto.FLOAT: 1.0,
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRING: "a",
    AttributeProto.STRINGS: ["a"],
    AttributeProto.TENSOR: helper.make_tensor("", onnx.TensorProto.FLOAT, [1], [1]),
    AttributeProto.GRAPH: onnx.GraphProto(),
    AttributeProto.TYPE_PROTO: helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [1]),
}
OPERATORS = {schema.name for schema in defs.get_all_schemas() if schema.domain == ""} - {"Constant"}


def node_of(schema, everything):
    def operands(formals):
        needed = [i + 1 for i, formal in enumerate(formals) if everything or formal.option.name != "Optional"]
        return range(max(needed, default=0))

    return helper.make_node(
        schema.name,
        ["x" for _ in operands(schema.inputs)],
        [f"{schema.name}{everything}{i}" for i in operands(schema.outputs) or [0]],
        **{name: VALUES[a.type.value] for name, a in schema.attributes.items() if everything or a.required},
    )


@pytest.mark.parametrize("opset", range(7, defs.onnx_opset_version() + 1))
def test_no_standard_node_is_malformed_or_without_a_rule(opset, tmp_path):
    schemas = [defs.get_schema(name, opset) for name in sorted(OPERATORS) if defs.has(name, opset)]
    nodes = [node_of(schema, everything) for schema in schemas for everything in (False, True)]
    graph = helper.make_graph(
        nodes, "g", [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])], []
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), tmp_path / "m.onnx")
    # The operands make no sense, so there are many errors; a malformed node would leave no report.
    report = json.loads(
        subprocess.run([CARINA, "shapes", tmp_path / "m.onnx", "--json"], capture_output=True).stdout
    )
    assert "error" not in report, report["error"]
    assert [text for text in report["diagnostics"] if "no shape rule" in text] == []
