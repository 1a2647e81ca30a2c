"""Infers the shapes of the node tests in the onnx package, whose declared outputs are removed first."""

import re
from collections import defaultdict

import onnx
import pytest
from onnx import helper

from bench.common import carina
from bench.onnx_node_tests import FOLDER, SHAPE_LIKE

DEPENDS_ON_DATA = re.compile(
    r"test_(nonzero|unique|nonmaxsuppression|compress|strnorm|string_split|image_decoder)"
)


def is_tensor(value):
    return value.type.HasField("tensor_type")


def is_shape_like(name, tensor):
    holds_sizes = tensor.data_type in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
    return len(tensor.dims) <= 1 and (holds_sizes or name == "cond" or SHAPE_LIKE.fullmatch(name))


def with_prefix(graph, prefix):
    for named in [*graph.input, *graph.output, *graph.initializer, *graph.value_info]:
        named.name = prefix + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            with_prefix(attribute.g, prefix)
    return graph


class Case:
    def __init__(self, folder):
        self.name = folder.name
        self.model = onnx.load(folder / "model.onnx")
        graph = self.model.graph
        self.inputs = [
            onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb") for i in range(len(graph.input))
        ]
        self.outputs = [
            onnx.load_tensor(folder / f"test_data_set_0/output_{i}.pb") for i in range(len(graph.output))
        ]

    def graph(self, constant_shapes, symbols=None):
        """With `symbols`, each dimension of an input becomes one, and its size is stored there."""
        graph = onnx.GraphProto()
        graph.CopyFrom(self.model.graph)
        graph.ClearField("value_info")
        for output in graph.output:
            output.ClearField("type")
        for value, tensor in zip(list(graph.input), self.inputs, strict=True):
            if is_shape_like(value.name, tensor):
                if constant_shapes:
                    graph.initializer.add().CopyFrom(tensor)
                    graph.initializer[-1].name = value.name
                    graph.input.remove(value)
            elif symbols is not None:
                for dim, size in zip(value.type.tensor_type.shape.dim, tensor.dims, strict=True):
                    if size > 0:
                        dim.dim_param = f"s{len(symbols)}"
                        symbols[dim.dim_param] = size
        return with_prefix(graph, f"{self.name}/")


@pytest.fixture(scope="module")
def cases_by_opsets():
    groups = defaultdict(list)
    for folder in sorted(FOLDER.iterdir()):
        model = onnx.load(folder / "model.onnx")
        opsets = tuple((opset.domain, opset.version) for opset in model.opset_import)
        if {domain for domain, _ in opsets} == {""} and all(
            map(is_tensor, [*model.graph.input, *model.graph.output])
        ):
            groups[opsets].append(Case(folder))
    assert sum(map(len, groups.values())) > 1500
    return groups


def infer(cases_by_opsets, path, constant_shapes, symbols=None):
    """Yields each case and output with what is inferred for it. The cases of one opset share a model."""
    for opsets, cases in cases_by_opsets.items():
        joined = onnx.GraphProto()
        for case in cases:
            joined.MergeFrom(case.graph(constant_shapes, symbols))
        onnx.save(
            helper.make_model(joined, opset_imports=[helper.make_opsetid(*opset) for opset in opsets]), path
        )
        report = carina("shapes", path)
        for condition in report["conditions"] if symbols else []:
            assert "_d" in condition or eval(condition, {}, symbols), condition
        for case in cases:
            for value, expected in zip(case.model.graph.output, case.outputs, strict=True):
                yield case.name, expected, report["tensors"][f"{case.name}/{value.name}"]


def contradicts(inferred, expected, symbols):
    if inferred["dtype"] != helper.tensor_dtype_to_np_dtype(expected.data_type).name:
        return True
    if inferred["shape"] is None:
        return False
    sizes = [
        None if dim is None or "_d" in str(dim) else eval(str(dim), {}, symbols) for dim in inferred["shape"]
    ]
    return len(sizes) != len(expected.dims) or any(
        a not in (None, b) for a, b in zip(sizes, expected.dims, strict=True)
    )


def test_everything_that_does_not_depend_on_data_is_resolved(cases_by_opsets, tmp_path):
    faults = []
    for name, expected, inferred in infer(cases_by_opsets, tmp_path / "model.onnx", constant_shapes=True):
        complete = inferred["shape"] is not None and None not in inferred["shape"]
        exact = inferred["shape"] == list(expected.dims) or DEPENDS_ON_DATA.match(name)
        if contradicts(inferred, expected, {}) or not complete or not exact:
            faults.append(f"{name}: {inferred} for {list(expected.dims)}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("constant_shapes", "symbolic"), [(False, False), (True, True)])
def test_nothing_inferred_is_wrong(cases_by_opsets, tmp_path, constant_shapes, symbolic):
    symbols = {} if symbolic else None
    results = infer(cases_by_opsets, tmp_path / "model.onnx", constant_shapes, symbols)
    faults = [
        f"{name}: {inferred} for {list(expected.dims)}"
        for name, expected, inferred in results
        if contradicts(inferred, expected, symbols)
    ]
    assert not faults, "\n".join(faults)
